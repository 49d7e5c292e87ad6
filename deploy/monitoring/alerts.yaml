groups:
  - name: hyperspan
    rules:
      - alert: HyperspanStalled
        expr: hyperspan_stalled_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} makes no progress. Its log names what it waits for."
      - alert: HyperspanGone
        expr: count by (job) (last_over_time(hyperspan_info[1h])) unless count by (job) (hyperspan_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.job }} runs. Ignore this if it scales to zero."
      - alert: HyperspanFallingBehind
        expr: |
          sum by (job, topic) (hyperspan_lag_records) > 100000
          and sum by (job, topic) (hyperspan_lag_records) > sum by (job, topic) (hyperspan_lag_records offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The lag on {{ $labels.topic }} is large and grows. Add cores or instances."
      - alert: HyperspanDeadLetters
        expr: sum by (job, reason) (increase(hyperspan_rejections_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} rejects records as {{ $labels.reason }}."
      - alert: HyperspanCommitsFail
        expr: rate(hyperspan_commits_total{outcome="failed"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits of {{ $labels.instance }} keep failing."
      - alert: HyperspanRebalancing
        expr: increase(hyperspan_rebalances_total{event="revoked"}[30m]) > 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing partitions."
