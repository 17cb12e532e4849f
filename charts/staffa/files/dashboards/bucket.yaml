title: Staffa / Bucket
rows:
  - type: stat
    panels:
      - title: Writes and listings a month, at this rate
        description: The requests that S3 charges most for.
        queries:
          requests: sum(rate(staffa_bucket_request_seconds_count{SCOPE, operation=~"put|create|swap|upload|list"}[$__range])) * 86400 * 30
      - title: Reads a month, at this rate
        queries:
          requests: sum(rate(staffa_bucket_request_seconds_count{SCOPE, operation=~"get|get_range"}[$__range])) * 86400 * 30
      - title: Data in files
        unit: bytes
        queries: {data: 'sum(staffa_storefile_bytes{SCOPE})'}
      - title: Data in WALs
        unit: bytes
        queries: {data: 'sum(staffa_log_live_bytes{SCOPE})'}
  - panels:
      - title: Requests
        description: A group commit is a create, and a change of a manifest is a swap.
        unit: reqps
        queries:
          '{{operation}}': sum by (operation) (rate(staffa_bucket_request_seconds_count{SCOPE}[$__rate_interval]))
      - title: Latency, 99th percentile
        unit: s
        queries:
          '{{operation}}': histogram_quantile(0.99, sum by (operation, le) (rate(staffa_bucket_request_seconds_bucket{SCOPE}[$__rate_interval])))
      - title: Failures
        unit: reqps
        queries:
          '{{operation}}': sum by (operation) (rate(staffa_bucket_failures_total{SCOPE}[$__rate_interval]))
  - panels:
      - title: Bytes
        unit: Bps
        queries:
          '{{operation}}': sum by (operation) (rate(staffa_bucket_bytes_total{SCOPE}[$__rate_interval]))
      - title: What writes them
        unit: Bps
        queries:
          WAL: sum(rate(staffa_log_written_bytes_total{SCOPE}[$__rate_interval]))
          flushes: sum(rate(staffa_flushed_bytes_total{SCOPE}[$__rate_interval]))
          bulk loads: sum(rate(staffa_bulk_loaded_bytes_total{SCOPE}[$__rate_interval]))
          compactions: sum(rate(staffa_compacted_bytes_total{SCOPE}[$__rate_interval]))
      - title: Blocks that reads ask for
        description: What neither cache has comes from the bucket.
        unit: ops
        queries:
          in memory: sum(rate(staffa_block_cache_hits_total{SCOPE}[$__rate_interval]))
          not in memory: sum(rate(staffa_block_cache_misses_total{SCOPE}[$__rate_interval]))
          on the local disk: sum(rate(staffa_disk_cache_hits_total{SCOPE}[$__rate_interval]))
