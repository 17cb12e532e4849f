# A rule file for Prometheus as it stands. The chart narrows each `staffa_cluster` matcher to its own cluster.
groups:
  - name: staffa
    rules:
      - alert: StaffaNoActiveMaster
        expr: |
          count by (namespace, staffa_cluster) (staffa_ready{staffa_cluster!=""})
          unless sum by (namespace, staffa_cluster) (staffa_master_active{staffa_cluster!=""}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No master is active, so a server that fails is not replaced.
          runbook: docs/runbook.md#staffanoactivemaster
      - alert: StaffaRegionsInTransition
        expr: max by (namespace, staffa_cluster) (staffa_regions_in_transition{staffa_cluster!=""}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Some regions are not served.
          runbook: docs/runbook.md#staffaregionsintransition
      - alert: StaffaNotReady
        expr: max by (namespace, staffa_cluster) (staffa_cluster_condition{staffa_cluster!="", condition="Ready"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The operator finds the cluster not ready.
          runbook: docs/runbook.md#staffanotready
      - alert: StaffaDegraded
        expr: max by (namespace, staffa_cluster) (staffa_cluster_condition{staffa_cluster!="", condition="Degraded"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Pod is failing, or the spec cannot be applied.
          runbook: docs/runbook.md#staffadegraded
      - alert: StaffaNoOperator
        expr: |
          count by (namespace, staffa_cluster) (staffa_ready{staffa_cluster!=""})
          unless on (namespace) staffa_operator_leader
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No operator looks after the cluster.
          runbook: docs/runbook.md#staffanooperator
      - alert: StaffaEtcdUnreachable
        expr: min by (namespace, staffa_cluster, pod) (staffa_etcd_up{staffa_cluster!=""}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A process cannot reach etcd.
          runbook: docs/runbook.md#staffaetcdunreachable
      - alert: StaffaLeasesLost
        expr: sum by (namespace, staffa_cluster, pod) (increase(staffa_lease_losses_total{staffa_cluster!=""}[15m])) > 2.5
        labels: {severity: warning}
        annotations:
          summary: A region server keeps losing its lease.
          runbook: docs/runbook.md#staffaleaseslost
      - alert: StaffaClockSkew
        expr: |
          max by (namespace, staffa_cluster) (min_over_time(staffa_clock_skew_seconds{staffa_cluster!=""}[5m])) > 5
          or sum by (namespace, staffa_cluster) (increase(staffa_clock_skew_refusals_total{staffa_cluster!=""}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The clocks of the masters and region servers differ by over 5 seconds.
          runbook: docs/runbook.md#staffaclockskew
      - alert: StaffaBucketFailing
        expr: |
          sum by (namespace, staffa_cluster) (rate(staffa_bucket_failures_total{staffa_cluster!=""}[5m]))
          / sum by (namespace, staffa_cluster) (rate(staffa_bucket_request_seconds_count{staffa_cluster!=""}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests to the bucket fail.
          runbook: docs/runbook.md#staffabucketfailing
      - alert: StaffaSlowLog
        expr: |
          histogram_quantile(0.99,
            sum by (namespace, staffa_cluster, pod, le) (rate(staffa_log_commit_seconds_bucket{staffa_cluster!=""}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of a server's group commits take more than a second.
          runbook: docs/runbook.md#staffaslowlog
      - alert: StaffaJournalNodesMissing
        expr: |
          max by (namespace, staffa_cluster) (staffa_journal_nodes{staffa_cluster!=""})
          < clamp_max(max by (namespace, staffa_cluster) (max_over_time(staffa_journal_nodes{staffa_cluster!=""}[6h])), 3)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Journal nodes have gone, and fewer than three are left.
          runbook: docs/runbook.md#staffajournalnodesmissing
      - alert: StaffaJournalFallingBack
        expr: max by (namespace, staffa_cluster, pod) (avg_over_time(staffa_journal_falling_back{staffa_cluster!=""}[5m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A server's writes wait for the bucket, since too few journal nodes answer in time.
          runbook: docs/runbook.md#staffajournalfallingback
      - alert: StaffaJournalSlow
        expr: |
          sum by (namespace, staffa_cluster, pod) (rate(staffa_journal_sync_seconds_sum{staffa_cluster!=""}[5m]))
          / sum by (namespace, staffa_cluster, pod) (rate(staffa_journal_sync_seconds_count{staffa_cluster!=""}[5m])) > 0.02
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A journal node's disk takes over 20 ms to sync.
          runbook: docs/runbook.md#staffajournalslow
      - alert: StaffaJournalDamaged
        expr: max by (namespace, staffa_cluster, pod) (staffa_journal_damaged{staffa_cluster!=""}) == 1
        labels: {severity: warning}
        annotations:
          summary: A journal node has found its disk damaged.
          runbook: docs/runbook.md#staffajournaldamaged
      - alert: StaffaUploadsBehind
        expr: max by (namespace, staffa_cluster, pod) (staffa_log_unstored_bytes{staffa_cluster!=""}) > 32 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 32 MiB of a server's writes are not yet in the bucket.
          runbook: docs/runbook.md#staffauploadsbehind
      - alert: StaffaWritesHeld
        expr: sum by (namespace, staffa_cluster, pod) (rate(staffa_held_writes_total{staffa_cluster!=""}[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Writes keep waiting for flushes or compactions.
          runbook: docs/runbook.md#staffawritesheld
      - alert: StaffaCompactionBehind
        expr: |
          sum by (namespace, staffa_cluster, table, family) (staffa_family_mergeable_storefiles{staffa_cluster!="", table!="(other)"})
          / on (namespace, staffa_cluster, table) group_left
          sum by (namespace, staffa_cluster, table) (staffa_table_regions{staffa_cluster!=""}) > 24
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A family has over 24 files in each region.
          runbook: docs/runbook.md#staffacompactionbehind
      - alert: StaffaRequestsFailing
        expr: |
          sum by (namespace, staffa_cluster) (rate(staffa_gateway_failures_total{staffa_cluster!="",
            error=~"NotServing|Busy|Unavailable|DeadlineExceeded|Internal"}[5m]))
          / sum by (namespace, staffa_cluster) (rate(staffa_gateway_request_seconds_count{staffa_cluster!=""}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of clients' requests fail through no fault of theirs.
          runbook: docs/runbook.md#staffarequestsfailing
      - alert: StaffaDamagedObject
        expr: |
          sum by (namespace, staffa_cluster) (increase(staffa_gateway_failures_total{staffa_cluster!="", error="Corrupt"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A request met a damaged or missing object.
          runbook: docs/runbook.md#staffadamagedobject
      - alert: StaffaCleanerHeldUp
        expr: |
          max by (namespace, staffa_cluster)
            (staffa_cleaner_damaged_objects{staffa_cluster!=""} + staffa_cleaner_failing{staffa_cluster!=""}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A damaged object, or a failure, keeps the cleaner from deleting some files.
          runbook: docs/runbook.md#staffacleanerheldup
      - alert: StaffaReplicationLagging
        expr: max by (namespace, staffa_cluster, peer) (staffa_replication_lag_seconds{staffa_cluster!=""}) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replication peer is more than ten minutes behind.
          runbook: docs/runbook.md#staffareplicationlagging
      - alert: StaffaMemoryNearLimit
        expr: |
          max by (namespace, staffa_cluster, pod)
            (process_resident_memory_bytes{staffa_cluster!=""} / staffa_memory_budget_bytes{staffa_cluster!=""}) > 1.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A process takes nine tenths of its container's memory.
          runbook: docs/runbook.md#staffamemorynearlimit
      - alert: StaffaBackupTooOld
        expr: |
          max by (namespace, staffa_cluster, backup) (time() - staffa_backup_last_success_timestamp_seconds{staffa_cluster!=""})
          > max by (namespace, staffa_cluster, backup) (staffa_backup_max_age_seconds{staffa_cluster!=""})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last backup that succeeded is too old.
          runbook: docs/runbook.md#staffabackuptooold
