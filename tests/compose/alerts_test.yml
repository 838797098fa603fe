# For `promtool test rules`. Each alert is seen quiet, close to its condition, and then firing.
rule_files: [../../deploy/dashboards/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a service is down only when its last replica is
    interval: 1m
    input_series:
      - {series: 'warmpod_ready{component="cache"}', values: 1x20}
      - {series: 'warmpod_ready{component="watcher"}', values: 1x10 stale}
      - {series: 'warmpod_ready{component="evictor"}', values: 1x20}
      - {series: 'warmpod_ready{component="provisioner"}', values: 1x20}
      - {series: 'warmpod_ready{component="prober", instance="a"}', values: 0x20}
      - {series: 'warmpod_ready{component="prober", instance="b"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: WarmpodServiceDown}
      - eval_time: 14m
        alertname: WarmpodServiceDown
        exp_alerts:
          - exp_labels: {severity: critical, component: prober}
            exp_annotations: {summary: No replica of the prober is ready.}
          - exp_labels: {severity: critical, component: watcher}
            exp_annotations: {summary: No replica of the watcher is ready.}

  - name: a view of a minute is normal
    interval: 1m
    input_series:
      - {series: warmpod_view_age_seconds, values: 5 65 125}
    alert_rule_test:
      - {eval_time: 1m, alertname: WarmpodViewStale}
      - eval_time: 2m
        alertname: WarmpodViewStale
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: The view of Kubernetes is 2m 5s old; grants stop at --max-staleness.}

  - name: a caller's own mistakes are not refusals to wake up for
    interval: 1m
    input_series:
      - {series: 'warmpod_acquire_duration_seconds_count{start="warm"}', values: 0+60x30}
      - {series: 'warmpod_acquire_refusals_total{reason="POOL_NOT_FOUND"}', values: 0+30x30}
      - {series: 'warmpod_acquire_refusals_total{reason="POOL_AT_MAX"}', values: 0+1x15 45+30x14}
    alert_rule_test:
      - {eval_time: 15m, alertname: WarmpodAcquiresRefused}
      - eval_time: 28m
        alertname: WarmpodAcquiresRefused
        exp_alerts:
          - exp_labels: {severity: critical, reason: POOL_AT_MAX}
            exp_annotations: {summary: 25% of acquires are refused with POOL_AT_MAX.}

  - name: cold acquires may be slow
    interval: 1m
    input_series:
      - {series: 'warmpod_acquire_duration_seconds_bucket{start="cold", le="0.25"}', values: 0x40}
      - {series: 'warmpod_acquire_duration_seconds_bucket{start="cold", le="+Inf"}', values: 0+60x40}
      - {series: 'warmpod_acquire_duration_seconds_bucket{start="warm", le="0.25"}', values: 0+60x20 1200x19}
      - {series: 'warmpod_acquire_duration_seconds_bucket{start="warm", le="1.0"}', values: 0+60x20 1200x19}
      - {series: 'warmpod_acquire_duration_seconds_bucket{start="warm", le="+Inf"}', values: 0+60x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: WarmpodWarmAcquiresSlow}
      - eval_time: 35m
        alertname: WarmpodWarmAcquiresSlow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: One warm acquire in a hundred takes over 1s.}

  - name: an on-demand pool may be empty
    interval: 1m
    input_series:
      - {series: 'warmpod_pool_warm{pool_namespace="a", pool="lazy"}', values: 0x30}
      - {series: 'warmpod_pods{pool_namespace="a", pool="lazy", state="ready"}', values: 0x30}
      - {series: 'warmpod_pool_warm{pool_namespace="a", pool="p"}', values: 2x30}
      - {series: 'warmpod_pods{pool_namespace="a", pool="p", state="ready"}', values: 1x15 0x14}
    alert_rule_test:
      - {eval_time: 20m, alertname: WarmpodPoolEmpty}
      - eval_time: 27m
        alertname: WarmpodPoolEmpty
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: a, pool: p}
            exp_annotations: {summary: Pool a/p has had no ready pod for 10 minutes.}

  - name: two cache replicas do not double a pool's pods
    interval: 1m
    input_series:
      - {series: 'warmpod_waiters{pool_namespace="a", pool="p"}', values: 3x20}
      - {series: 'warmpod_pool_max{pool_namespace="a", pool="p"}', values: 4x20}
      - {series: 'warmpod_pods{pool_namespace="a", pool="p", state="leased", instance="1"}', values: 3x20}
      - {series: 'warmpod_pods{pool_namespace="a", pool="p", state="leased", instance="2"}', values: 3x20}
      - {series: 'warmpod_pods{pool_namespace="a", pool="p", state="suspect", instance="1"}', values: 0x10 1x9}
    alert_rule_test:
      - {eval_time: 10m, alertname: WarmpodPoolAtMax}
      - eval_time: 17m
        alertname: WarmpodPoolAtMax
        exp_alerts:
          - exp_labels: {severity: warning, pool_namespace: a, pool: p}
            exp_annotations: {summary: "Pool a/p is at its max, with 3 waiting."}

  - name: one bad pod is routine
    interval: 1m
    input_series:
      - {series: 'warmpod_pod_rejections_total{reason="OutOfcpu"}', values: 0x5 1x14 2+1x10}
      - {series: 'warmpod_pod_evictions_total{reason="NotAnswering"}', values: 0x5 1x14 2+1x10}
      - {series: 'warmpod_pod_creates_total{result="refused"}', values: 0x5 1x14 2+1x10}
      - {series: 'warmpod_pod_creates_total{result="created"}', values: 0+10x30}
    alert_rule_test:
      - {eval_time: 16m, alertname: WarmpodPodsRejected}
      - {eval_time: 16m, alertname: WarmpodPodsEvicted}
      - {eval_time: 16m, alertname: WarmpodPodCreatesFailing}
      - eval_time: 30m
        alertname: WarmpodPodsRejected
        exp_alerts:
          - exp_labels: {severity: warning, reason: OutOfcpu}
            exp_annotations: {summary: Kubelets keep rejecting pods with OutOfcpu.}
      - eval_time: 30m
        alertname: WarmpodPodsEvicted
        exp_alerts:
          - exp_labels: {severity: warning, reason: NotAnswering}
            exp_annotations: {summary: Pods keep being evicted with NotAnswering.}
      - eval_time: 30m
        alertname: WarmpodPodCreatesFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The API server keeps refusing new pods, or does not answer."}

  - name: starting pods fail some probes
    interval: 1m
    input_series:
      - {series: 'warmpod_probes_total{result="answered"}', values: 0+60x40}
      - {series: 'warmpod_probes_total{result="refused"}', values: 0+20x20 580+180x19}
    alert_rule_test:
      - {eval_time: 20m, alertname: WarmpodProbesFailing}
      - eval_time: 36m
        alertname: WarmpodProbesFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 75% of probes get no good answer.}

  - name: a short outage of NATS passes
    interval: 1m
    input_series:
      - {series: warmpod_outbox_lag_seconds, values: 0 60 0 60 120 180}
      - {series: 'warmpod_ready{component="evictor", instance="a"}', values: 1x25}
      - {series: 'warmpod_bus_lag_seconds_bucket{instance="a", le="1.0"}', values: 0+60x10 600x14}
      - {series: 'warmpod_bus_lag_seconds_bucket{instance="a", le="30.0"}', values: 0+60x10 600x14}
      - {series: 'warmpod_bus_lag_seconds_bucket{instance="a", le="+Inf"}', values: 0+60x25}
    alert_rule_test:
      - {eval_time: 1m, alertname: WarmpodOutboxLagging}
      - {eval_time: 12m, alertname: WarmpodBusLagging}
      - eval_time: 5m
        alertname: WarmpodOutboxLagging
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Changes have waited 3m 0s to be published to NATS.}
      - eval_time: 20m
        alertname: WarmpodBusLagging
        exp_alerts:
          - exp_labels: {severity: warning, component: evictor}
            exp_annotations: {summary: The evictor handles messages 30s late.}

  - name: a keys file that is soon mended passes
    interval: 1m
    input_series:
      - {series: warmpod_e2b_keys_file_broken, values: 0 1 0 1 1 1 1}
    alert_rule_test:
      - {eval_time: 1m, alertname: WarmpodE2bKeysUnreadable}
      - eval_time: 6m
        alertname: WarmpodE2bKeysUnreadable
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The E2B adapter cannot read its keys file, so a key that was removed from it still works.
