state_dir: /var/lib/tailrace/state  # the volume itself belongs to root
http: 0.0.0.0:2047
log_format: json
drain_on_stop: true
shutdown_timeout: 25s

sinks:
  events:
    type: kafka
    brokers: ${KAFKA_BROKERS:-kafka:9092}
    topic: logs
    encoding: json

streams:
  app:
    paths: /var/log/app/*.log
    fields:
      kubernetes:
        namespace: ${POD_NAMESPACE:-unknown}
        pod: ${POD_NAME:-unknown}
    sinks: events
