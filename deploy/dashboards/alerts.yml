# Prometheus alert rules for warmpod. docs/operating.md says what to do about each.
# Every cache replica reports the same gauges, hence `max`.
groups:
  - name: warmpod
    rules:
      - alert: WarmpodServiceDown
        expr: |
          max by (component) (warmpod_ready) == 0
          or absent(warmpod_ready{component="cache"})
          or absent(warmpod_ready{component="watcher"})
          or absent(warmpod_ready{component="prober"})
          or absent(warmpod_ready{component="evictor"})
          or absent(warmpod_ready{component="provisioner"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of the {{ $labels.component }} is ready.

      # Grants stop at --max-staleness, 2 minutes by default. A quiet watch is refreshed about once a minute.
      - alert: WarmpodViewStale
        expr: max(warmpod_view_age_seconds) > 100
        labels: {severity: critical}
        annotations:
          summary: The view of Kubernetes is {{ $value | humanizeDuration }} old; grants stop at --max-staleness.

      - alert: WarmpodAcquiresRefused
        expr: |
          sum by (reason) (rate(warmpod_acquire_refusals_total{reason=~"POOL_(AT_MAX|STARTING|UNHEALTHY|INVALID)|QUEUE_FULL|VIEW_STALE|.*_UNAVAILABLE|INTERNAL"}[5m]))
          / on () group_left ()
          (sum(rate(warmpod_acquire_refusals_total[5m])) + sum(rate(warmpod_acquire_duration_seconds_count[5m])))
          > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of acquires are refused with {{ $labels.reason }}."

      - alert: WarmpodWarmAcquiresSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(warmpod_acquire_duration_seconds_bucket{start="warm"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One warm acquire in a hundred takes over {{ $value | humanizeDuration }}.

      - alert: WarmpodPoolEmpty
        expr: |
          max by (pool_namespace, pool) (warmpod_pods{state="ready"}) == 0
          and max by (pool_namespace, pool) (warmpod_pool_warm) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool_namespace }}/{{ $labels.pool }} has had no ready pod for 10 minutes.

      - alert: WarmpodPoolAtMax
        expr: |
          max by (pool_namespace, pool) (warmpod_waiters) > 0
          and sum by (pool_namespace, pool) (max by (pool_namespace, pool, state) (warmpod_pods))
            >= max by (pool_namespace, pool) (warmpod_pool_max)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool_namespace }}/{{ $labels.pool }} is at its max, with {{ $value }} waiting.

      - alert: WarmpodPodsRejected
        expr: sum by (reason) (increase(warmpod_pod_rejections_total[15m])) > 2
        labels: {severity: warning}
        annotations:
          summary: Kubelets keep rejecting pods with {{ $labels.reason }}.

      - alert: WarmpodPodCreatesFailing
        expr: sum(increase(warmpod_pod_creates_total{result!="created"}[15m])) > 2
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing new pods, or does not answer.

      - alert: WarmpodPodsEvicted
        expr: sum by (reason) (increase(warmpod_pod_evictions_total[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Pods keep being evicted with {{ $labels.reason }}.

      - alert: WarmpodProbesFailing
        expr: sum(rate(warmpod_probes_total{result!="answered"}[5m])) / sum(rate(warmpod_probes_total[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of probes get no good answer."

      - alert: WarmpodOutboxLagging
        expr: max(warmpod_outbox_lag_seconds) > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Changes have waited {{ $value | humanizeDuration }} to be published to NATS.

      - alert: WarmpodBusLagging
        expr: |
          histogram_quantile(0.9, sum by (component, le) (
            rate(warmpod_bus_lag_seconds_bucket[5m])
            * on (job, instance) group_left (component) group by (job, instance, component) (warmpod_ready)
          )) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.component }} handles messages {{ $value | humanizeDuration }} late.

      - alert: WarmpodE2bKeysUnreadable
        expr: max(warmpod_e2b_keys_file_broken) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The E2B adapter cannot read its keys file, so a key that was removed from it still works.
