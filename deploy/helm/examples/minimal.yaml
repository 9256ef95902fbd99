# The handler is a Service of its own. deploy/kubernetes is rendered from these values.
config:
  kafka:
    brokers: [kafka:9092]
    group: billing
  topics: [orders]
  handler:
    http:
      url: http://billing:8080/orders
