title: Staffa / Table
variables:
  - name: table
    query: label_values(staffa_table_regions{SCOPE}, table)
rows:
  - type: stat
    panels:
      - title: Regions
        queries: {regions: 'sum(staffa_table_regions{SCOPE, table="$table"})'}
      - title: Servers
        queries: {servers: 'count(staffa_table_regions{SCOPE, table="$table"})'}
      - title: Data in files
        unit: bytes
        queries: {data: 'sum(staffa_family_storefile_bytes{SCOPE, table="$table"})'}
      - title: Data in memory
        unit: bytes
        queries: {data: 'sum(staffa_family_memstore_bytes{SCOPE, table="$table"})'}
  - panels:
      - title: Reads and writes
        description: Rows got or written, and pages scanned.
        unit: ops
        queries:
          '{{kind}}': sum by (kind) (rate(staffa_table_requests_total{SCOPE, table="$table"}[$__rate_interval]))
      - title: Reads and writes by server
        description: One line far above the rest is a hot key range.
        unit: ops
        queries:
          '{{pod}}': sum by (pod) (rate(staffa_table_requests_total{SCOPE, table="$table"}[$__rate_interval]))
      - title: Regions by server
        queries:
          '{{pod}}': sum by (pod) (staffa_table_regions{SCOPE, table="$table"})
  - panels:
      - title: Bytes in files, by family
        unit: bytes
        queries:
          '{{family}}': sum by (family) (staffa_family_storefile_bytes{SCOPE, table="$table"})
      - title: Bytes in MemStores, by family
        unit: bytes
        queries:
          '{{family}}': sum by (family) (staffa_family_memstore_bytes{SCOPE, table="$table"})
      - title: Files in each region, by family
        description: A read may have to look in each.
        queries:
          '{{family}}': sum by (family) (staffa_family_storefiles{SCOPE, table="$table"}) / scalar(sum(staffa_table_regions{SCOPE, table="$table"}))
