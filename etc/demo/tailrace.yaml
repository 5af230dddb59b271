# What `make demo` runs. Paths are relative to the working directory: the root of the checkout.
state_dir: demo-output/state

sinks:
  local: {type: file, path: demo-output/events.jsonl}

streams:
  web:
    paths: [etc/demo/access.log]
    chunkers:
      # Each named group becomes a field. A line that does not match ships all the same.
      access:
        regex: '^(?<client>\S+) \S+ (?<user>\S+) \[[^\]]+\] "(?<method>\S+) (?<path>\S+) [^"]*" (?<status>\d+) (?<bytes>\d+)'
    sinks: [local]
