kafka:
  group: billing
routes:
  - name: orders
    topics: [orders]
    handler:
      batch: {size: 500}
    pool: {max: 4}
  - name: refunds
    topics: [refunds]
    rate_limit: 50
