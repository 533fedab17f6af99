# Prometheus rules. Scrape /metrics on every service's HTTP port, in jobs whose names start with "sembus".
groups:
  - name: sembus
    rules:
      - alert: SembusDown
        expr: up{job=~"sembus.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer; see its log"}
      # Under service discovery a dead replica is no target at all, so each service needs a series of its own.
      - alert: SembusServiceMissing
        expr: >-
          absent(sembus_service_info{name="router"}) or absent(sembus_service_info{name="retrieval"})
          or absent(sembus_service_info{name="consensus"}) or absent(sembus_service_info{name="gateway"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No {{ $labels.name }} is running"}
      - alert: SembusStoreFull
        expr: sembus_store_full == 1
        labels: {severity: critical}
        annotations: {summary: "The store refuses publishes; give the NATS server more room, or forget artifacts"}
      - alert: SembusNotReady
        expr: sembus_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} is not ready; its /readyz says why"}
      - alert: SembusLagging
        expr: sembus_lag_records > 10000 or sembus_index_vector_lag_records > 10000
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is {{ $value }} records behind; add an embedder"}
      - alert: SembusDeadLetters
        expr: increase(sembus_queued_total{queue=~"dead|rejected"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Messages were set aside; see `sembus tail {{ $labels.queue }}`"}
      - alert: SembusDegraded
        expr: sembus_waiting_for_embedder == 1 or increase(sembus_deliveries_total{degraded="true"}[5m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Routing has no embedder, so subscriptions wait or match without meaning"}
      - alert: SembusUnreadableRecords
        expr: sembus_unreadable_records > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} passes over records; see `sembus status`, and upgrade it"}
      - alert: SembusVectorsMissing
        expr: sembus_index_failed > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} artifacts can be found by word only; see `sembus index-status`"}
