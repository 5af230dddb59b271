# The other end of tailrace.conf: tailrace run -c tailrace.yaml -w 2
sinks:
  search: {type: elasticsearch, servers: ["http://localhost:9200"], index_prefix: syslog}

streams:
  syslog:
    beanstalk: {server: "localhost:11300", tube: syslog}
    trim_message: true  # rsyslog leaves a space before it
    chunkers:
      login:
        regex: '^Accepted (?<method>\S+) for (?<user>\S+) from (?<client>\S+) port (?<port>\d+)'
        types: {port: int}
        programs: sshd
    sinks: [search]
