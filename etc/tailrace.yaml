# A starting point for /etc/tailrace/tailrace.yaml. docs/configuration.md lists every key.
# More sinks and streams can go in conf.d/*.yaml, beside this file.
# Try a change with: tailrace check --connect -c /etc/tailrace/tailrace.yaml

state_dir: /var/lib/tailrace # watermarks, spool and dead letters
http: 127.0.0.1:2047 # /metrics, /healthz and /readyz

sinks:
  # A sink's name keys its watermarks, so change its address freely but keep its name.
  local:
    type: file
    path: /var/log/tailrace/events.jsonl
    encoding: json

  # events:
  #   type: kafka
  #   brokers: [localhost:9092]
  #   topic: logs
  #   compression: zstd

  # search:
  #   type: elasticsearch
  #   servers: [https://localhost:9200]
  #   index_prefix: logs
  #   api_key: ${SEARCH_API_KEY}

streams:
  app:
    # Name only the live files. Rotated and compressed generations are followed.
    paths: [/var/log/app/*.log]
    # A record starts with a date, so a stack trace stays with its first line.
    # multiline: {start: '^\d{4}-\d\d-\d\d'}
    chunkers:
      # The first regex that matches makes the fields. Other records ship as they are.
      login:
        regex: 'user=(?<user>\S+) took (?<ms>\d+)'
        types: {ms: int}
        examples: # `tailrace check` runs these
          - message: 'login user=ada took 12'
            fields: {user: ada, ms: 12}
    sinks: [local]
