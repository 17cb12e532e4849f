# For `promtool test rules`. In each case the cluster `bad` must fire just the one alert, and `good` none.
rule_files: [../files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: StaffaNoActiveMaster
    input_series:
      - {series: 'staffa_ready{staffa_cluster="good"}', values: 1x5}
      - {series: 'staffa_master_active{staffa_cluster="good"}', values: 1 1 1 1 1 0}
      - {series: 'staffa_ready{staffa_cluster="bad"}', values: 1x5}
      - {series: 'staffa_master_active{staffa_cluster="bad"}', values: 1 0 stale}
    promql_expr_test:
      - expr: &firing count by (alertname, staffa_cluster) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="StaffaNoActiveMaster", staffa_cluster="bad"}', value: 1}]
  - name: StaffaRegionsInTransition
    input_series:
      - {series: 'staffa_regions_in_transition{staffa_cluster="good"}', values: 0 9 0 0 9 9}
      - {series: 'staffa_regions_in_transition{staffa_cluster="bad"}', values: 0 1x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="StaffaRegionsInTransition", staffa_cluster="bad"}', value: 1}]
  - name: StaffaNotReady
    input_series:
      - {series: 'staffa_cluster_condition{staffa_cluster="good", condition="Ready"}', values: 0x7 1x2}
      - {series: 'staffa_cluster_condition{staffa_cluster="bad", condition="Ready"}', values: 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="StaffaNotReady", staffa_cluster="bad"}', value: 1}]
  - name: StaffaDegraded
    input_series:
      - {series: 'staffa_cluster_condition{staffa_cluster="good", condition="Degraded"}', values: 0x10 1x4}
      - {series: 'staffa_cluster_condition{staffa_cluster="bad", condition="Degraded"}', values: 1x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="StaffaDegraded", staffa_cluster="bad"}', value: 1}]
  - name: StaffaNoOperator
    input_series:
      - {series: 'staffa_ready{staffa_cluster="good", namespace="good"}', values: 1x15}
      - {series: 'staffa_master_active{staffa_cluster="good", namespace="good"}', values: 1x15}
      - {series: 'staffa_operator_leader{namespace="good"}', values: 1x15}
      - {series: 'staffa_ready{staffa_cluster="bad", namespace="bad"}', values: 1x15}
      - {series: 'staffa_master_active{staffa_cluster="bad", namespace="bad"}', values: 1x15}
      - {series: 'staffa_operator_leader{namespace="bad"}', values: 1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="StaffaNoOperator", staffa_cluster="bad"}', value: 1}]
  - name: StaffaEtcdUnreachable
    input_series:
      - {series: 'staffa_etcd_up{staffa_cluster="good"}', values: 1x4 0}
      - {series: 'staffa_etcd_up{staffa_cluster="bad"}', values: 1 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="StaffaEtcdUnreachable", staffa_cluster="bad"}', value: 1}]
  - name: StaffaLeasesLost
    input_series:
      - {series: 'staffa_lease_losses_total{staffa_cluster="good"}', values: 0x5 1x5 2x3}
      - {series: 'staffa_lease_losses_total{staffa_cluster="bad"}', values: 0x5 1 2 3x7}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="StaffaLeasesLost", staffa_cluster="bad"}', value: 1}]
  - name: StaffaBucketFailing
    input_series:
      - {series: 'staffa_bucket_request_seconds_count{staffa_cluster="good"}', values: 0+100x15}
      - {series: 'staffa_bucket_failures_total{staffa_cluster="good"}', values: 0+4x15}
      - {series: 'staffa_bucket_request_seconds_count{staffa_cluster="bad"}', values: 0+100x15}
      - {series: 'staffa_bucket_failures_total{staffa_cluster="bad"}', values: 0+6x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="StaffaBucketFailing", staffa_cluster="bad"}', value: 1}]
  - name: StaffaSlowLog
    input_series:
      - {series: 'staffa_log_commit_seconds_bucket{staffa_cluster="good", le="1"}', values: 0+995x15}
      - {series: 'staffa_log_commit_seconds_bucket{staffa_cluster="good", le="2"}', values: 0+1000x15}
      - {series: 'staffa_log_commit_seconds_bucket{staffa_cluster="good", le="+Inf"}', values: 0+1000x15}
      - {series: 'staffa_log_commit_seconds_bucket{staffa_cluster="bad", le="1"}', values: 0+980x15}
      - {series: 'staffa_log_commit_seconds_bucket{staffa_cluster="bad", le="2"}', values: 0+1000x15}
      - {series: 'staffa_log_commit_seconds_bucket{staffa_cluster="bad", le="+Inf"}', values: 0+1000x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="StaffaSlowLog", staffa_cluster="bad"}', value: 1}]
  - name: StaffaWritesHeld
    input_series:
      - {series: 'staffa_held_writes_total{staffa_cluster="good"}', values: 0x9 1+1x5}
      - {series: 'staffa_held_writes_total{staffa_cluster="bad"}', values: 0+1x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="StaffaWritesHeld", staffa_cluster="bad"}', value: 1}]
  - name: StaffaCompactionBehind
    input_series:
      - {series: 'staffa_family_storefiles{staffa_cluster="good", table="t", family="f"}', values: 100x35}
      - {series: 'staffa_table_regions{staffa_cluster="good", table="t"}', values: 5x35}
      - {series: 'staffa_family_storefiles{staffa_cluster="bad", table="t", family="f"}', values: 100x35}
      - {series: 'staffa_table_regions{staffa_cluster="bad", table="t"}', values: 4x35}
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples: [{labels: '{alertname="StaffaCompactionBehind", staffa_cluster="bad"}', value: 1}]
  - name: StaffaRequestsFailing
    input_series:
      - {series: 'staffa_gateway_request_seconds_count{staffa_cluster="good"}', values: 0+100x15}
      - {series: 'staffa_gateway_failures_total{staffa_cluster="good", error="TableNotFound"}', values: 0+50x15}
      - {series: 'staffa_gateway_failures_total{staffa_cluster="good", error="Unavailable"}', values: 0x15}
      - {series: 'staffa_gateway_request_seconds_count{staffa_cluster="bad"}', values: 0+100x15}
      - {series: 'staffa_gateway_failures_total{staffa_cluster="bad", error="Unavailable"}', values: 0+2x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="StaffaRequestsFailing", staffa_cluster="bad"}', value: 1}]
  - name: StaffaDamagedObject
    input_series:
      - {series: 'staffa_gateway_failures_total{staffa_cluster="good", error="Corrupt"}', values: 0x5}
      - {series: 'staffa_gateway_failures_total{staffa_cluster="bad", error="Corrupt"}', values: 0x3 1 1}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="StaffaDamagedObject", staffa_cluster="bad"}', value: 1}]
  - name: StaffaMemoryNearLimit
    input_series:
      - {series: 'staffa_memory_budget_bytes{staffa_cluster="good"}', values: 600x15}
      - {series: 'process_resident_memory_bytes{staffa_cluster="good"}', values: 850x15}
      - {series: 'staffa_memory_budget_bytes{staffa_cluster="bad"}', values: 600x15}
      - {series: 'process_resident_memory_bytes{staffa_cluster="bad"}', values: 950x15}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="StaffaMemoryNearLimit", staffa_cluster="bad"}', value: 1}]
