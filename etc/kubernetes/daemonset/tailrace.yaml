state_dir: /var/lib/tailrace
http: 0.0.0.0:2047
log_format: json

sinks:
  events:
    type: kafka
    brokers: ${KAFKA_BROKERS:-kafka:9092}
    topic: logs
    encoding: json

streams:
  pods:
    paths: /var/log/pods/*/*/*.log
    format: cri
    kubernetes:
      root: /var/log/pods
    sinks: events
