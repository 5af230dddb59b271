# Run with: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tailrace_lost_bytes_total{stream="app",cause="truncated"}', values: 0x5 100x30}
    alert_rule_test:
      - {alertname: TailraceLostData, eval_time: 4m}
      - alertname: TailraceLostData
        eval_time: 10m
        exp_alerts:
          - exp_labels: {stream: app, cause: truncated, severity: critical}
            exp_annotations: {summary: "Stream app lost data (truncated)"}
  - interval: 1m
    input_series:
      - {series: 'tailrace_lost_bytes_total{stream="app",cause="truncated"}', values: 100x30}
      - {series: 'tailrace_start_time_seconds', values: 0x30}
    alert_rule_test:
      - {alertname: TailraceLostData, eval_time: 20m}
      - alertname: TailraceLostData
        eval_time: 2m
        exp_alerts:
          - exp_labels: {stream: app, cause: truncated, severity: critical}
            exp_annotations: {summary: "Stream app lost data (truncated)"}
  - interval: 1m
    input_series:
      - {series: 'up{job="tailrace"}', values: 1x5 0x30}
    alert_rule_test:
      - {alertname: TailraceDown, eval_time: 9m}
      - alertname: TailraceDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: tailrace, severity: critical}
            exp_annotations: {summary: "The agent cannot be scraped"}
  - interval: 1m
    input_series:
      - {series: 'tailrace_lag_seconds{stream="app",sink="out"}', values: 0+60x30}
      - {series: 'tailrace_paused{stream="app",sink="out"}', values: 0x30}
    alert_rule_test:
      - {alertname: TailraceFarBehind, eval_time: 19m}
      - alertname: TailraceFarBehind
        eval_time: 22m
        exp_alerts:
          - exp_labels: {stream: app, sink: out, severity: critical}
            exp_annotations: {summary: "Sink out is over 15 minutes behind stream app"}
  - interval: 1m
    input_series:
      - {series: 'tailrace_state_failing', values: 0x5 1x30}
    alert_rule_test:
      - {alertname: TailraceCannotSaveState, eval_time: 6m}
      - alertname: TailraceCannotSaveState
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Watermarks cannot be saved"}
  - interval: 1m
    input_series:
      - {series: 'tailrace_sink_failing{sink="out"}', values: 0x5 1x30}
    alert_rule_test:
      - {alertname: TailraceSinkFailing, eval_time: 9m}
      - alertname: TailraceSinkFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {sink: out, severity: warning}
            exp_annotations: {summary: "Sink out keeps failing"}
  - interval: 1m
    input_series:
      - {series: 'tailrace_unreadable_inputs{stream="app"}', values: 0x5 2x30}
    alert_rule_test:
      - {alertname: TailraceUnreadableInput, eval_time: 9m}
      - alertname: TailraceUnreadableInput
        eval_time: 12m
        exp_alerts:
          - exp_labels: {stream: app, severity: warning}
            exp_annotations: {summary: "Stream app cannot read some of its input"}
  - interval: 1m
    input_series:
      - {series: 'tailrace_dead_lettered_records_total{stream="app",sink="out"}', values: 0x5 3x30}
    alert_rule_test:
      - {alertname: TailraceDeadLetters, eval_time: 4m}
      - alertname: TailraceDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: {stream: app, sink: out, severity: warning}
            exp_annotations: {summary: "Stream app has new dead letters for sink out"}
  - interval: 1m
    input_series:
      - {series: 'tailrace_spool_bytes', values: 0x5 4096x30}
    alert_rule_test:
      - {alertname: TailraceSpooling, eval_time: 19m}
      - alertname: TailraceSpooling
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Deleted files wait in the spool, and data is lost once it is full"}
  - interval: 1m
    input_series:
      - {series: 'tailrace_pinned_bytes{stream="app"}', values: 0x5 2000000000x30}
    alert_rule_test:
      - {alertname: TailracePinnedDisk, eval_time: 19m}
      - alertname: TailracePinnedDisk
        eval_time: 22m
        exp_alerts:
          - exp_labels: {stream: app, severity: warning}
            exp_annotations: {summary: "Stream app holds over 1 GiB of deleted files open"}
  - interval: 1m
    input_series:
      - {series: 'tailrace_paused{stream="app",sink="out"}', values: 0x5 1x90}
    alert_rule_test:
      - {alertname: TailraceLeftPaused, eval_time: 64m}
      - alertname: TailraceLeftPaused
        eval_time: 67m
        exp_alerts:
          - exp_labels: {stream: app, sink: out, severity: warning}
            exp_annotations: {summary: "Stream app has been paused for sink out for an hour"}
  - interval: 1m
    input_series:
      - {series: 'tailrace_polling', values: 0x5 1x30}
    alert_rule_test:
      - {alertname: TailracePolling, eval_time: 19m}
      - alertname: TailracePolling
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "File events cannot be had, so files are polled"}
