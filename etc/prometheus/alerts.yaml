# Alerts for Tailrace. They expect the scrape job to be named `tailrace`.
groups:
  - name: tailrace
    rules:
      - alert: TailraceLostData
        # The second half is for a loss found at the start, whose counter is never seen at 0.
        expr: >-
          increase(tailrace_lost_bytes_total[15m]) > 0
          or (tailrace_lost_bytes_total > 0 and on (job, instance) time() - tailrace_start_time_seconds < 900)
        labels: {severity: critical}
        annotations: {summary: "Stream {{ $labels.stream }} lost data ({{ $labels.cause }})"}
      - alert: TailraceDown
        expr: up{job="tailrace"} == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The agent cannot be scraped"}
      - alert: TailraceFarBehind
        expr: tailrace_lag_seconds > 900 and tailrace_paused == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Sink {{ $labels.sink }} is over 15 minutes behind stream {{ $labels.stream }}"}
      - alert: TailraceCannotSaveState
        expr: tailrace_state_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Watermarks cannot be saved"}
      - alert: TailraceSinkFailing
        expr: tailrace_sink_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Sink {{ $labels.sink }} keeps failing"}
      - alert: TailraceUnreadableInput
        expr: tailrace_unreadable_inputs > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Stream {{ $labels.stream }} cannot read some of its input"}
      - alert: TailraceDeadLetters
        expr: increase(tailrace_dead_lettered_records_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Stream {{ $labels.stream }} has new dead letters for sink {{ $labels.sink }}"}
      - alert: TailraceSpooling
        expr: tailrace_spool_bytes > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Deleted files wait in the spool, and data is lost once it is full"}
      - alert: TailracePinnedDisk
        expr: tailrace_pinned_bytes > 2^30
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Stream {{ $labels.stream }} holds over 1 GiB of deleted files open"}
      - alert: TailraceLeftPaused
        expr: tailrace_paused == 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Stream {{ $labels.stream }} has been paused for sink {{ $labels.sink }} for an hour"}
      - alert: TailracePolling
        expr: tailrace_polling == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "File events cannot be had, so files are polled"}
