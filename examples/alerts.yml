# Alert rules for Prometheus, which is to scrape /metrics of every node as the job "covey".
# Figures from the store are the same on each node, so those rules take their maximum.
groups:
  - name: covey
    rules:
      - alert: CoveyNodeDown
        expr: up{job="covey"} == 0 or covey_ready == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} takes no work"
      - alert: CoveyWarns
        expr: covey_warnings > 0
        for: 10m
        annotations:
          summary: "covey status shows a warning on {{ $labels.instance }}"
      - alert: CoveyInstancesHalted
        expr: max by (process) (covey_process_instances{state=~"halted|interrupted"}) > 0
        for: 5m
        annotations:
          summary: "{{ $value }} instances of {{ $labels.process }} wait for an operator"
      - alert: CoveyOrderKeyHeld
        expr: max(covey_order_keys_held) > 0
        for: 5m
        annotations:
          summary: "Halted instances hold back {{ $value }} order keys; see covey process held"
      - alert: CoveyWorkWaitsLong
        expr: max by (process, waits_for) (covey_process_oldest_waiting_seconds{waits_for!="event"}) > 900
        annotations:
          summary: "An instance of {{ $labels.process }} has waited over 15 minutes ({{ $labels.waits_for }})"
      - alert: CoveyStepsFail
        expr: sum by (process) (increase(covey_process_step_failures_total[15m])) > 20
        annotations:
          summary: "Steps of {{ $labels.process }} keep failing"
      - alert: CoveyProcessSlow
        expr: histogram_quantile(0.95, sum by (process, le) (rate(covey_process_duration_seconds_bucket[30m]))) > 3600
        for: 30m
        annotations:
          summary: "One in twenty instances of {{ $labels.process }} takes over an hour"
