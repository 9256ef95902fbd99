# kubectl create secret generic kafka --from-file=ca.crt --from-file=password
existingSecret: kafka
config:
  kafka:
    brokers: [kafka:9093]
    group: billing
    tls:
      enabled: true
      ca_file: /etc/sluice/secret/ca.crt
    sasl:
      mechanism: SCRAM-SHA-512
      username: billing
      password_file: /etc/sluice/secret/password
  topics: [orders]
  handler:
    http:
      url: http://billing:8080/orders
