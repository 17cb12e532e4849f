title: Staffa / Cluster
rows:
  - type: stat
    panels:
      - title: Active masters
        queries: {active: 'sum(staffa_master_active{SCOPE})'}
      - title: Region servers
        description: Those that hold a lease.
        queries: {servers: 'sum(staffa_lease_held{SCOPE})'}
      - title: Regions
        queries: {regions: 'sum(staffa_regions{SCOPE})'}
      - title: In transition
        description: Regions that should be served and are not.
        queries: {regions: 'max(staffa_regions_in_transition{SCOPE})'}
      - title: Data in files
        unit: bytes
        queries: {data: 'sum(staffa_storefile_bytes{SCOPE})'}
      - title: Pods not ready
        queries: {pods: 'sum(1 - staffa_ready{SCOPE})'}
  - panels:
      - title: Requests at the gateways
        unit: reqps
        queries:
          '{{operation}}': sum by (operation) (rate(staffa_gateway_request_seconds_count{SCOPE}[$__rate_interval]))
      - title: Latency at the gateways, 99th percentile
        description: With the retries of a move or a failover.
        unit: s
        queries:
          '{{operation}}': histogram_quantile(0.99, sum by (operation, le) (rate(staffa_gateway_request_seconds_bucket{SCOPE}[$__rate_interval])))
      - title: Failures that reach clients
        unit: reqps
        queries:
          '{{error}}': sum by (error) (rate(staffa_gateway_failures_total{SCOPE}[$__rate_interval]))
  - panels:
      - title: Requests by server
        unit: reqps
        queries:
          '{{pod}}': sum by (pod) (rate(staffa_request_seconds_count{SCOPE}[$__rate_interval]))
      - title: Latency in the servers, 99th percentile
        unit: s
        queries:
          '{{operation}}': histogram_quantile(0.99, sum by (operation, le) (rate(staffa_request_seconds_bucket{SCOPE}[$__rate_interval])))
      - title: Regions by server
        queries:
          '{{pod}}': sum by (pod) (staffa_regions{SCOPE})
  - panels:
      - title: Group commits
        description: To the bucket. Without journal nodes, every durable write waits for one.
        unit: s
        queries:
          median: histogram_quantile(0.5, sum by (le) (rate(staffa_log_commit_seconds_bucket{SCOPE}[$__rate_interval])))
          99th percentile: histogram_quantile(0.99, sum by (le) (rate(staffa_log_commit_seconds_bucket{SCOPE}[$__rate_interval])))
      - title: WAL that a failover would replay
        unit: bytes
        queries:
          '{{pod}}': sum by (pod) (staffa_log_live_bytes{SCOPE})
      - title: Flushes, compactions and held writes
        description: A write is held while memory is short, or a compaction is far behind.
        unit: ops
        queries:
          flushes: sum(rate(staffa_flushes_total{SCOPE}[$__rate_interval]))
          compactions: sum(rate(staffa_compactions_total{SCOPE}[$__rate_interval]))
          held writes: sum(rate(staffa_held_writes_total{SCOPE}[$__rate_interval]))
  - panels:
      - title: Journal members
        description: A server has three while it is written to, and none when it is idle.
        queries:
          nodes: max(staffa_journal_nodes{SCOPE})
          '{{pod}}': sum by (pod) (staffa_journal_members{SCOPE})
      - title: Journal sync time, 99th percentile
        description: Of each node's disk, and as the servers see it.
        unit: s
        queries:
          '{{pod}}': histogram_quantile(0.99, sum by (pod, le) (rate(staffa_journal_sync_seconds_bucket{SCOPE}[$__rate_interval])))
          with the network: histogram_quantile(0.99, sum by (le) (rate(staffa_journal_append_seconds_bucket{SCOPE}[$__rate_interval])))
      - title: Not yet in the bucket
        unit: bytes
        queries:
          '{{pod}}': sum by (pod) (staffa_log_unstored_bytes{SCOPE})
      - title: Falling back to the bucket
        description: Writes wait for the bucket while fewer than two members answer in time.
        queries:
          servers now: sum(staffa_journal_falling_back{SCOPE})
          times: sum(increase(staffa_journal_fallbacks_total{SCOPE}[$__rate_interval]))
  - panels:
      - title: Replication lag
        description: How far each peer's slowest table is behind. It is a second or two for a peer that keeps up.
        unit: s
        queries:
          '{{peer}}': max by (peer) (staffa_replication_lag_seconds{SCOPE})
      - title: Rows shipped to peers
        queries:
          '{{peer}}': sum by (peer) (rate(staffa_replication_shipped_rows_total{SCOPE}[$__rate_interval]))
      - title: Tables whose replication is stalled
        queries:
          '{{peer}}': max by (peer) (staffa_replication_stalled_tables{SCOPE})
  - panels:
      - title: Moves, failovers and lost leases
        queries:
          regions moved: sum(increase(staffa_region_moves_total{SCOPE}[$__rate_interval]))
          regions failed over: sum(increase(staffa_region_failovers_total{SCOPE}[$__rate_interval]))
          leases lost: sum(increase(staffa_lease_losses_total{SCOPE}[$__rate_interval]))
          in transition: max(staffa_regions_in_transition{SCOPE})
      - title: The servers' memory budget
        unit: bytes
        queries:
          MemStores: sum(staffa_memstore_bytes{SCOPE})
          block cache: sum(staffa_block_cache_bytes{SCOPE})
          budget: sum(staffa_memory_budget_bytes{SCOPE, component="regionserver"})
      - title: Resident memory
        unit: bytes
        queries:
          '{{pod}}': sum by (pod) (process_resident_memory_bytes{SCOPE})
      - title: Cores in use
        queries:
          '{{pod}}': sum by (pod) (rate(process_cpu_seconds_total{SCOPE}[$__rate_interval]))
