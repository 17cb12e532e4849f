# For `promtool test rules`. In each case the cluster `bad` must fire the alert, and `good`, which comes close, must not.
rule_files: [../files/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'staffa_ready{staffa_cluster="good"}', values: 1x5}
      - {series: 'staffa_master_active{staffa_cluster="good"}', values: 1 1 1 1 1 0}
      - {series: 'staffa_ready{staffa_cluster="bad"}', values: 1x5}
      - {series: 'staffa_master_active{staffa_cluster="bad"}', values: 1 0 stale}
    alert_rule_test:
      - alertname: StaffaNoActiveMaster
        eval_time: 5m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: critical}
            exp_annotations:
              summary: No master is active, so a server that fails is not replaced.
              runbook: docs/runbook.md#staffanoactivemaster
  - interval: 1m
    input_series:
      - {series: 'staffa_regions_in_transition{staffa_cluster="good"}', values: 0 9 0 0 9 9}
      - {series: 'staffa_regions_in_transition{staffa_cluster="bad"}', values: 0 1x4}
    alert_rule_test:
      - alertname: StaffaRegionsInTransition
        eval_time: 5m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: critical}
            exp_annotations:
              summary: Some regions are not served.
              runbook: docs/runbook.md#staffaregionsintransition
  - interval: 1m
    input_series:
      - {series: 'staffa_cluster_condition{staffa_cluster="good", condition="Ready"}', values: 0x7 1x2}
      - {series: 'staffa_cluster_condition{staffa_cluster="bad", condition="Ready"}', values: 0x10}
    alert_rule_test:
      - alertname: StaffaNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: critical}
            exp_annotations:
              summary: The operator finds the cluster not ready.
              runbook: docs/runbook.md#staffanotready
  - interval: 1m
    input_series:
      - {series: 'staffa_cluster_condition{staffa_cluster="good", condition="Degraded"}', values: 0x10 1x4}
      - {series: 'staffa_cluster_condition{staffa_cluster="bad", condition="Degraded"}', values: 1x15}
    alert_rule_test:
      - alertname: StaffaDegraded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning}
            exp_annotations:
              summary: A Pod is failing, or the spec cannot be applied.
              runbook: docs/runbook.md#staffadegraded
  - interval: 1m
    input_series:
      - {series: 'staffa_ready{staffa_cluster="good", namespace="good"}', values: 1x15}
      - {series: 'staffa_master_active{staffa_cluster="good", namespace="good"}', values: 1x15}
      - {series: 'staffa_operator_leader{namespace="good"}', values: 1x15}
      - {series: 'staffa_ready{staffa_cluster="bad", namespace="bad"}', values: 1x15}
      - {series: 'staffa_master_active{staffa_cluster="bad", namespace="bad"}', values: 1x15}
      - {series: 'staffa_operator_leader{namespace="bad"}', values: 1 stale}
    alert_rule_test:
      - alertname: StaffaNoOperator
        eval_time: 15m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning, namespace: bad}
            exp_annotations:
              summary: No operator looks after the cluster.
              runbook: docs/runbook.md#staffanooperator
  - interval: 1m
    input_series:
      - {series: 'staffa_etcd_up{staffa_cluster="good"}', values: 1x4 0}
      - {series: 'staffa_etcd_up{staffa_cluster="bad"}', values: 1 0x4}
    alert_rule_test:
      - alertname: StaffaEtcdUnreachable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: critical}
            exp_annotations:
              summary: A process cannot reach etcd.
              runbook: docs/runbook.md#staffaetcdunreachable
  - interval: 1m
    input_series:
      - {series: 'staffa_lease_losses_total{staffa_cluster="good"}', values: 0x5 1x5 2x3}
      - {series: 'staffa_lease_losses_total{staffa_cluster="bad"}', values: 0x5 1 2 3x7}
    alert_rule_test:
      - alertname: StaffaLeasesLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning}
            exp_annotations:
              summary: A region server keeps losing its lease.
              runbook: docs/runbook.md#staffaleaseslost
  - interval: 1m
    input_series:
      - {series: 'staffa_bucket_request_seconds_count{staffa_cluster="good"}', values: 0+100x15}
      - {series: 'staffa_bucket_failures_total{staffa_cluster="good"}', values: 0+4x15}
      - {series: 'staffa_bucket_request_seconds_count{staffa_cluster="bad"}', values: 0+100x15}
      - {series: 'staffa_bucket_failures_total{staffa_cluster="bad"}', values: 0+6x15}
    alert_rule_test:
      - alertname: StaffaBucketFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: critical}
            exp_annotations:
              summary: Over 5% of requests to the bucket fail.
              runbook: docs/runbook.md#staffabucketfailing
  - interval: 1m
    input_series:
      - {series: 'staffa_log_commit_seconds_bucket{staffa_cluster="good", le="1"}', values: 0+995x15}
      - {series: 'staffa_log_commit_seconds_bucket{staffa_cluster="good", le="2"}', values: 0+1000x15}
      - {series: 'staffa_log_commit_seconds_bucket{staffa_cluster="good", le="+Inf"}', values: 0+1000x15}
      - {series: 'staffa_log_commit_seconds_bucket{staffa_cluster="bad", le="1"}', values: 0+980x15}
      - {series: 'staffa_log_commit_seconds_bucket{staffa_cluster="bad", le="2"}', values: 0+1000x15}
      - {series: 'staffa_log_commit_seconds_bucket{staffa_cluster="bad", le="+Inf"}', values: 0+1000x15}
    alert_rule_test:
      - alertname: StaffaSlowLog
        eval_time: 15m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning}
            exp_annotations:
              summary: Over 1% of a server's group commits take more than a second.
              runbook: docs/runbook.md#staffaslowlog
  - interval: 1m
    input_series:
      - {series: 'staffa_held_writes_total{staffa_cluster="good"}', values: 0x9 1+1x5}
      - {series: 'staffa_held_writes_total{staffa_cluster="bad"}', values: 0+1x15}
    alert_rule_test:
      - alertname: StaffaWritesHeld
        eval_time: 15m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning}
            exp_annotations:
              summary: Writes keep waiting for flushes or compactions.
              runbook: docs/runbook.md#staffawritesheld
  - interval: 1m
    input_series:
      - {series: 'staffa_family_mergeable_storefiles{staffa_cluster="good", table="t", family="f"}', values: 100x35}
      - {series: 'staffa_table_regions{staffa_cluster="good", table="t"}', values: 5x35}
      - {series: 'staffa_family_mergeable_storefiles{staffa_cluster="bad", table="t", family="f"}', values: 100x35}
      - {series: 'staffa_table_regions{staffa_cluster="bad", table="t"}', values: 4x35}
    alert_rule_test:
      - alertname: StaffaCompactionBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning, table: t, family: f}
            exp_annotations:
              summary: A family has over 24 files in each region.
              runbook: docs/runbook.md#staffacompactionbehind
  - interval: 1m
    input_series:
      - {series: 'staffa_gateway_request_seconds_count{staffa_cluster="good"}', values: 0+100x15}
      - {series: 'staffa_gateway_failures_total{staffa_cluster="good", error="TableNotFound"}', values: 0+50x15}
      - {series: 'staffa_gateway_failures_total{staffa_cluster="good", error="Unavailable"}', values: 0x15}
      - {series: 'staffa_gateway_request_seconds_count{staffa_cluster="bad"}', values: 0+100x15}
      - {series: 'staffa_gateway_failures_total{staffa_cluster="bad", error="Unavailable"}', values: 0+2x15}
    alert_rule_test:
      - alertname: StaffaRequestsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: critical}
            exp_annotations:
              summary: Over 1% of clients' requests fail through no fault of theirs.
              runbook: docs/runbook.md#staffarequestsfailing
  - interval: 1m
    input_series:
      - {series: 'staffa_gateway_failures_total{staffa_cluster="good", error="Corrupt"}', values: 0x5}
      - {series: 'staffa_gateway_failures_total{staffa_cluster="bad", error="Corrupt"}', values: 0x3 1 1}
    alert_rule_test:
      - alertname: StaffaDamagedObject
        eval_time: 5m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: critical}
            exp_annotations:
              summary: A request met a damaged or missing object.
              runbook: docs/runbook.md#staffadamagedobject
  - interval: 1m
    input_series:
      - {series: 'staffa_memory_budget_bytes{staffa_cluster="good"}', values: 600x15}
      - {series: 'process_resident_memory_bytes{staffa_cluster="good"}', values: 850x15}
      - {series: 'staffa_memory_budget_bytes{staffa_cluster="bad"}', values: 600x15}
      - {series: 'process_resident_memory_bytes{staffa_cluster="bad"}', values: 950x15}
    alert_rule_test:
      - alertname: StaffaMemoryNearLimit
        eval_time: 15m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning}
            exp_annotations:
              summary: A process takes nine tenths of its container's memory.
              runbook: docs/runbook.md#staffamemorynearlimit
  - interval: 1m
    input_series:
      - {series: 'staffa_backup_max_age_seconds{staffa_cluster="good", backup="b"}', values: 600x20}
      - {series: 'staffa_backup_last_success_timestamp_seconds{staffa_cluster="good", backup="b"}', values: 0+60x20}
      - {series: 'staffa_backup_max_age_seconds{staffa_cluster="bad", backup="b"}', values: 600x20}
      - {series: 'staffa_backup_last_success_timestamp_seconds{staffa_cluster="bad", backup="b"}', values: 0x20}
    alert_rule_test:
      - alertname: StaffaBackupTooOld
        eval_time: 20m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, backup: b, severity: warning}
            exp_annotations:
              summary: The last backup that succeeded is too old.
              runbook: docs/runbook.md#staffabackuptooold
  - interval: 1m
    input_series:
      - {series: 'staffa_clock_skew_seconds{staffa_cluster="good"}', values: 4x7 9x2}
      - {series: 'staffa_clock_skew_refusals_total{staffa_cluster="good"}', values: 1x10}
      - {series: 'staffa_clock_skew_seconds{staffa_cluster="bad"}', values: 6x10}
      - {series: 'staffa_clock_skew_refusals_total{staffa_cluster="refused"}', values: 0x5 1x4}
    alert_rule_test:
      - alertname: StaffaClockSkew
        eval_time: 10m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning}
            exp_annotations: &clock_skew
              summary: The clocks of the masters and region servers differ by over 5 seconds.
              runbook: docs/runbook.md#staffaclockskew
          - exp_labels: {staffa_cluster: refused, severity: warning}
            exp_annotations: *clock_skew
  - interval: 1m
    input_series:
      - {series: 'staffa_cleaner_damaged_objects{staffa_cluster="good"}', values: 0x20}
      - {series: 'staffa_cleaner_failing{staffa_cluster="good"}', values: 1x9 0 1x9}
      - {series: 'staffa_cleaner_damaged_objects{staffa_cluster="bad"}', values: 1x20}
      - {series: 'staffa_cleaner_failing{staffa_cluster="bad"}', values: 0x20}
    alert_rule_test:
      - alertname: StaffaCleanerHeldUp
        eval_time: 20m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning}
            exp_annotations:
              summary: A damaged object, or a failure, keeps the cleaner from deleting some files.
              runbook: docs/runbook.md#staffacleanerheldup
  - interval: 1m
    input_series:
      - {series: 'staffa_replication_lag_seconds{staffa_cluster="good", peer="1"}', values: 1+60x12 1x8}
      - {series: 'staffa_replication_lag_seconds{staffa_cluster="bad", peer="1"}', values: 1+60x20}
    alert_rule_test:
      - alertname: StaffaReplicationLagging
        eval_time: 16m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, peer: "1", severity: warning}
            exp_annotations:
              summary: A replication peer is more than ten minutes behind.
              runbook: docs/runbook.md#staffareplicationlagging
  - interval: 1m
    input_series:
      - {series: 'staffa_journal_nodes{staffa_cluster="good"}', values: 5 3x15}
      - {series: 'staffa_journal_nodes{staffa_cluster="without"}', values: 0x16}
      - {series: 'staffa_journal_nodes{staffa_cluster="bad"}', values: 3 2x15}
    alert_rule_test:
      - alertname: StaffaJournalNodesMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning}
            exp_annotations:
              summary: Journal nodes have gone, and fewer than three are left.
              runbook: docs/runbook.md#staffajournalnodesmissing
  - interval: 1m
    input_series:
      - {series: 'staffa_journal_falling_back{staffa_cluster="good"}', values: 0 0 1 0 0 1 0 0 1 0 0 1 0}
      - {series: 'staffa_journal_falling_back{staffa_cluster="bad"}', values: 0 1x11}
    alert_rule_test:
      - alertname: StaffaJournalFallingBack
        eval_time: 12m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning}
            exp_annotations:
              summary: A server's writes wait for the bucket, since too few journal nodes answer in time.
              runbook: docs/runbook.md#staffajournalfallingback
  - interval: 1m
    input_series:
      - {series: 'staffa_journal_sync_seconds_sum{staffa_cluster="good"}', values: 0+15x15}
      - {series: 'staffa_journal_sync_seconds_count{staffa_cluster="good"}', values: 0+1000x15}
      - {series: 'staffa_journal_sync_seconds_sum{staffa_cluster="bad"}', values: 0+30x15}
      - {series: 'staffa_journal_sync_seconds_count{staffa_cluster="bad"}', values: 0+1000x15}
    alert_rule_test:
      - alertname: StaffaJournalSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning}
            exp_annotations:
              summary: A journal node's disk takes over 20 ms to sync.
              runbook: docs/runbook.md#staffajournalslow
  - interval: 1m
    input_series:
      - {series: 'staffa_journal_damaged{staffa_cluster="good"}', values: 1 0 0}
      - {series: 'staffa_journal_damaged{staffa_cluster="bad"}', values: 0 1 1}
    alert_rule_test:
      - alertname: StaffaJournalDamaged
        eval_time: 2m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning}
            exp_annotations:
              summary: A journal node has found its disk damaged.
              runbook: docs/runbook.md#staffajournaldamaged
  - interval: 1m
    input_series:
      - {series: 'staffa_log_unstored_bytes{staffa_cluster="good"}', values: 6e7x3 8e6 6e7x3}
      - {series: 'staffa_log_unstored_bytes{staffa_cluster="bad"}', values: 6e7x8}
    alert_rule_test:
      - alertname: StaffaUploadsBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: {staffa_cluster: bad, severity: warning}
            exp_annotations:
              summary: Over 32 MiB of a server's writes are not yet in the bucket.
              runbook: docs/runbook.md#staffauploadsbehind
