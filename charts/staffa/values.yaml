# With these values the chart is a trial. values.schema.json describes each, as does docs/values.md.

image:
  repository: staffa
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

crds:
  upgrade: true

operator:
  enabled: true
  replicas: 1
  watchNamespaces: []
  log: info
  listen: 0.0.0.0
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []

# Also masters, regionServers, gateways, journals, service, settings, security, metricsPort and podTemplate, as in a
# StaffaCluster. On S3, set `journals: {replicas: 3}`, or each write waits for the bucket.
# TLS and authentication are on. security.authentication=false is the open mode.
cluster:
  enabled: true
  image: ""

serviceAccount:
  create: true
  name: ""
  annotations: {}

s3:
  url: ""
  endpoint: ""
  region: ""
  credentialsSecret: ""
  instanceCredentials: false
  caSecret: ""

etcd:
  endpoints: []
  prefix: ""
  caSecret: ""
  certSecret: ""
  image: quay.io/coreos/etcd:v3.5.21
  storage: 1Gi
  storageClass: ""
  user: 65532
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}

minio:
  # MinIO's makers no longer publish an image. This is a community's build.
  image: pgsty/minio:RELEASE.2026-08-04T00-00-00Z
  storage: 10Gi
  storageClass: ""
  user: 65532
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

networkPolicy:
  enabled: true
  clients:
    - podSelector: {}
  monitoring:
    - namespaceSelector: {}
  operatorNamespace: ""

monitoring:
  podMonitor:
    enabled: false
    interval: 15s
    labels: {}
  rules:
    enabled: false
    labels: {}
  dashboards:
    enabled: true
    labels:
      grafana_dashboard: "1"
