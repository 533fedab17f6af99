# For `promtool test rules`.
rule_files: [../../deploy/alerts.yaml]
tests:
  - name: a service that dies raises an alert, whether or not it stays a target
    interval: 1m
    input_series:
      - {series: 'up{job="sembus", instance="retrieval-0"}', values: 1 1 0x10}
      - {series: 'up{job="other", instance="x"}', values: 0x12}
      - {series: 'sembus_service_info{name="router"}', values: 1 1 stale}
      - {series: 'sembus_service_info{name="retrieval"}', values: 1x12}
      - {series: 'sembus_service_info{name="consensus"}', values: 1x12}
      - {series: 'sembus_service_info{name="gateway"}', values: 1x12}
    alert_rule_test:
      - {eval_time: 1m, alertname: SembusDown}
      - {eval_time: 1m, alertname: SembusServiceMissing}
      - eval_time: 5m
        alertname: SembusDown
        exp_alerts:
          - exp_labels: {severity: critical, job: sembus, instance: retrieval-0}
            exp_annotations: {summary: retrieval-0 does not answer; see its log}
      - eval_time: 5m
        alertname: SembusServiceMissing
        exp_alerts:
          - exp_labels: {severity: critical, name: router}
            exp_annotations: {summary: No router is running}
