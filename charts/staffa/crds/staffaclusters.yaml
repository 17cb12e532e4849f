# Made by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    staffa.dev/digest: xxh3-64d44fe3548525b6
    staffa.dev/release: "0.2.0"
  name: staffaclusters.staffa.dev
spec:
  group: staffa.dev
  names:
    kind: StaffaCluster
    plural: staffaclusters
    shortNames:
    - staffa
    singular: staffacluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.servers
      name: Servers
      type: integer
    - jsonPath: .status.regions
      name: Regions
      type: integer
    - jsonPath: .status.regionsInTransition
      name: In transition
      type: integer
    - jsonPath: .status.activeMaster
      name: Active master
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reconciling")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A Staffa database. Deleting it keeps its bucket, and a new one adopts that.
        properties:
          spec:
            description: A database on an S3 bucket.
            properties:
              etcd:
                description: The etcd that says who is alive. It holds no data.
                properties:
                  caSecret:
                    description: A Secret whose `ca.crt` has the authority of members at `https://`.
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$
                    type: string
                  certSecret:
                    description: A Secret with the `tls.crt` and `tls.key` to show them.
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$
                    type: string
                  endpoints:
                    description: >-
                      Its members, each as `http://HOST:PORT` or `https://HOST:PORT`. Old and new
                      values must be of one etcd.
                    items:
                      maxLength: 512
                      pattern: ^https?://([-.a-zA-Z0-9]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}$
                      type: string
                    maxItems: 16
                    minItems: 1
                    type: array
                  prefix:
                    description: >-
                      What the cluster's keys start with; by default `/staffa/NAMESPACE/NAME`. It
                      cannot change.
                    maxLength: 256
                    nullable: true
                    pattern: ^/\S+$
                    type: string
                required:
                - endpoints
                type: object
                x-kubernetes-validations:
                - fieldPath: .prefix
                  message: >-
                    cannot change, or old and new Pods would not see each other; delete the
                    resource and create it again
                  rule: >-
                    has(self.prefix) == has(oldSelf.prefix) && (!has(self.prefix) || self.prefix ==
                    oldSelf.prefix)
                - fieldPath: .caSecret
                  message: is needed if the endpoints are https://, and only then
                  rule: self.endpoints.all(member, member.startsWith('https') == has(self.caSecret))
              gateways:
                default:
                  replicas: 2
                description: They stand behind the Service that clients call.
                properties:
                  podTemplate:
                    description: A Pod template that is merged last.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    default: 2
                    description: >-
                      How many Pods. With none of any role, the database is stopped and its data
                      stays.
                    format: int32
                    maximum: 1000.0
                    minimum: 0.0
                    type: integer
                  resources:
                    description: |-
                      The container's. The memory budget is three fifths of the memory limit, or else of the request. Without this,
                      a region server is limited to 1Gi and the others to 512Mi.
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: Quantities by resource, as in a Pod.
                        type: object
                      requests:
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: Quantities by resource, as in a Pod.
                        type: object
                    type: object
                type: object
              image:
                description: >-
                  The image of every Pod. Without it, a new cluster takes the operator's default,
                  and keeps that.
                maxLength: 512
                nullable: true
                pattern: ^\S+$
                type: string
              imagePullPolicy:
                description: "`Always`, `IfNotPresent` or `Never`."
                nullable: true
                pattern: ^(Always|IfNotPresent|Never)$
                type: string
              journals:
                description: >-
                  With these, a write waits for two disks and not for the bucket. `{}` gives
                  three.
                nullable: true
                properties:
                  podTemplate:
                    description: A Pod template that is merged last.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    default: 3
                    description: "How many Pods: three, or more to spread the load. With none, writes wait for the bucket and the volumes stay."
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                    x-kubernetes-validations:
                    - message: a write needs two journal nodes
                      rule: self != 1
                  resources:
                    description: The container's. Without this, it is limited to 512Mi.
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: Quantities by resource, as in a Pod.
                        type: object
                      requests:
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: Quantities by resource, as in a Pod.
                        type: object
                    type: object
                  storage:
                    default: 1Gi
                    description: >-
                      The size of each one's volume, which holds a file of 512 MiB. It counts only
                      when the StatefulSet is made.
                    pattern: ^[1-9][0-9]{0,3}[GT]i?$
                    type: string
                  storageClass:
                    description: The volumes' class, likewise. Its time to sync is what a write waits for.
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$
                    type: string
                type: object
              masters:
                default:
                  replicas: 2
                description: One is active, and the others stand by.
                properties:
                  podTemplate:
                    description: A Pod template that is merged last.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    default: 2
                    description: >-
                      How many Pods. With none of any role, the database is stopped and its data
                      stays.
                    format: int32
                    maximum: 1000.0
                    minimum: 0.0
                    type: integer
                  resources:
                    description: |-
                      The container's. The memory budget is three fifths of the memory limit, or else of the request. Without this,
                      a region server is limited to 1Gi and the others to 512Mi.
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: Quantities by resource, as in a Pod.
                        type: object
                      requests:
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: Quantities by resource, as in a Pod.
                        type: object
                    type: object
                type: object
              metricsPort:
                default: false
                description: |-
                  Serve `/metrics`, and nothing else, on the port `metrics`, to whoever shows the `token` of the Secret
                  `NAME-metrics`. The chart sets it for its PodMonitor.
                type: boolean
              podTemplate:
                description: >-
                  A Pod template that is merged over every role's. Lists merge by name, and the
                  container's is `staffa`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              regionServers:
                default:
                  replicas: 2
                description: They serve the regions. `kubectl scale` sets their number.
                properties:
                  podTemplate:
                    description: A Pod template that is merged last.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    default: 2
                    description: >-
                      How many Pods. With none of any role, the database is stopped and its data
                      stays.
                    format: int32
                    maximum: 1000.0
                    minimum: 0.0
                    type: integer
                  resources:
                    description: |-
                      The container's. The memory budget is three fifths of the memory limit, or else of the request. Without this,
                      a region server is limited to 1Gi and the others to 512Mi.
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: Quantities by resource, as in a Pod.
                        type: object
                      requests:
                        additionalProperties:
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: Quantities by resource, as in a Pod.
                        type: object
                    type: object
                type: object
              s3:
                description: Where the data is.
                properties:
                  caSecret:
                    description: A Secret whose `ca.crt` has the endpoint's authority, if that is a private one.
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$
                    type: string
                  credentialsSecret:
                    description: >-
                      A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. Leave
                      it out for workload identity.
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$
                    type: string
                  endpoint:
                    description: >-
                      The address of a store other than Amazon's, such as
                      `https://minio.example:9000`.
                    maxLength: 512
                    nullable: true
                    pattern: ^https?://\S+$
                    type: string
                  instanceCredentials:
                    default: false
                    description: Take credentials from the node's instance metadata service.
                    type: boolean
                  region:
                    description: >-
                      The bucket's region. Without it, `us-east-1` or the one that workload identity
                      gives.
                    maxLength: 64
                    nullable: true
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                  url:
                    description: |-
                      `s3://BUCKET/PREFIX`. The bucket must exist. No other cluster may use the prefix at the same time. It cannot
                      change once the cluster has served.
                    maxLength: 512
                    pattern: ^s3://[-._a-zA-Z0-9]+(/\S*)?$
                    type: string
                required:
                - url
                type: object
              security:
                description: >-
                  TLS and authentication, both on by default. The cluster's own calls always need
                  the Secret `NAME-credential`.
                properties:
                  authentication:
                    description: |-
                      Refuse callers who have no certificate or token, and hold the others to their grants. The Secret `NAME-admin` has
                      an administrator's. With `false`, whoever reaches the cluster can do anything. A change restarts all Pods at once.
                    type: boolean
                  peersSecret:
                    description: |-
                      A Secret with `ID.ca.crt`, and `ID.token` or `ID.tls.crt` and `ID.tls.key`, for each replication peer that is a
                      secured Staffa. Its keys can change with no restart.
                    nullable: true
                    type: string
                  superusers:
                    description: Users, and groups after `@`, who need no grant.
                    items:
                      pattern: ^[^,]{1,255}$
                      type: string
                    maxItems: 64
                    type: array
                  tls:
                    description: |-
                      Serve every port over TLS. The operator issues and renews the certificate, from an authority in the Secret
                      `NAME-ca`. Left out, it follows `authentication`. A change restarts all Pods at once.
                    nullable: true
                    type: boolean
                  tlsNames:
                    description: >-
                      More host names and addresses for the operator's certificate, which has the
                      Service's and `localhost`.
                    items:
                      pattern: ^[-.:*a-zA-Z0-9]{1,253}$
                      type: string
                    maxItems: 64
                    type: array
                  tlsSecret:
                    description: |-
                      A Secret with `tls.crt`, `tls.key` and `ca.crt`, such as cert-manager's, to use instead. The certificate must be
                      for `NAME-gateway.NAMESPACE.svc`. A change of the name restarts all Pods at once, and one of the content none.
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .tlsSecret
                  message: has no effect unless tls is true
                  rule: "!has(self.tlsSecret) || (has(self.tls) ? self.tls : !has(self.authentication) || self.authentication)"
              service:
                default:
                  type: ClusterIP
                description: The Service `NAME-gateway`.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: For the load balancer's settings.
                    type: object
                  externalAddress:
                    description: >-
                      The load balancer's `HOST:PORT`, for HBase's clients outside Kubernetes. With
                      it, those inside use it too.
                    nullable: true
                    pattern: ^([-.a-zA-Z0-9]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}$
                    type: string
                  type:
                    default: ClusterIP
                    description: "`ClusterIP`, `NodePort` or `LoadBalancer`. Without authentication, whoever can reach it can read and change all data."
                    pattern: ^(ClusterIP|NodePort|LoadBalancer)$
                    type: string
                type: object
              serviceAccountName:
                description: >-
                  The ServiceAccount of the Pods that use the bucket, for workload identity. It
                  needs no rights in Kubernetes.
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$
                type: string
              settings:
                default: {}
                description: Settings of `staffad`. A change restarts only the roles that take the setting.
                properties:
                  bulkLoadFrom:
                    description: >-
                      The `hdfs://` and `s3://` folders from which HBase's clients may bulk load,
                      with commas between them.
                    nullable: true
                    pattern: ^(hdfs|s3a?)://[^,]+(,(hdfs|s3a?)://[^,]+)*$
                    type: string
                  cacheSize:
                    description: |-
                      Each region server's cache of blocks; here by default `1GiB`. It is on an `emptyDir`, and is requested as
                      `ephemeral-storage`, unless a Pod template has a volume named `cache`.
                    nullable: true
                    pattern: ^[0-9]+(\.[0-9]+)? ?([KMGT]i?B?|B)?$
                    type: string
                  compactionThreshold:
                    description: >-
                      Merge this many small files of like size. Large ones wait for three times as
                      many.
                    format: int32
                    maximum: 65535.0
                    minimum: 2.0
                    nullable: true
                    type: integer
                  console:
                    description: "What the masters' console allows: `off`, `watch`, `browse`, which is the default, or `manage`."
                    nullable: true
                    pattern: ^(off|watch|browse|manage)$
                    type: string
                  flushAge:
                    description: Flush a region whose oldest unflushed write is this old.
                    nullable: true
                    pattern: ^(0|([0-9]+ ?(ms|s|sec|m|min|h|hours?|d|days?|w|weeks?) ?)+)$
                    type: string
                  flushSize:
                    description: Flush a region whose MemStores hold this much.
                    nullable: true
                    pattern: ^[0-9]+(\.[0-9]+)? ?([KMGT]i?B?|B)?$
                    type: string
                  lease:
                    description: >-
                      How long a failover takes when no exit is reported, and how long an outage of
                      etcd goes unnoticed.
                    nullable: true
                    pattern: ^(0|([0-9]+ ?(ms|s|sec|m|min|h|hours?|d|days?|w|weeks?) ?)+)$
                    type: string
                  log:
                    description: A level, or levels by module, such as `warn,staffa_master=debug`.
                    nullable: true
                    pattern: >-
                      ^([a-z0-9_:]+=)?(off|error|warn|info|debug|trace)(,([a-z0-9_:]+=)?(off|error|warn|info|debug|trace))*$
                    type: string
                  majorCompactionPeriod:
                    description: How often deleted and expired data is dropped unasked. `"0"` is never.
                    nullable: true
                    pattern: ^(0|([0-9]+ ?(ms|s|sec|m|min|h|hours?|d|days?|w|weeks?) ?)+)$
                    type: string
                  maxCellSize:
                    description: The largest cell, with its key.
                    nullable: true
                    pattern: ^[0-9]+(\.[0-9]+)? ?([KMGT]i?B?|B)?$
                    type: string
                  maxLogRequestsPerSecond:
                    description: The most objects that one server's WAL writes in a second. S3 charges for each.
                    format: int32
                    maximum: 1000000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  maxLogSlots:
                    description: Flush the oldest writes when a WAL has this many objects.
                    format: int32
                    maximum: 100000000.0
                    minimum: 16.0
                    nullable: true
                    type: integer
                  maxPeerLag:
                    description: >-
                      How far behind a replication peer may fall before the writes that it needs
                      begin to expire.
                    nullable: true
                    pattern: ^(0|([0-9]+ ?(ms|s|sec|m|min|h|hours?|d|days?|w|weeks?) ?)+)$
                    type: string
                  maxRegionSize:
                    description: Split a larger region, unless its table has its own `MAX_FILESIZE`.
                    nullable: true
                    pattern: ^[0-9]+(\.[0-9]+)? ?([KMGT]i?B?|B)?$
                    type: string
                  maxRequestSize:
                    description: The largest request.
                    nullable: true
                    pattern: ^[0-9]+(\.[0-9]+)? ?([KMGT]i?B?|B)?$
                    type: string
                  maxRowSize:
                    description: The largest row that is read in one piece.
                    nullable: true
                    pattern: ^[0-9]+(\.[0-9]+)? ?([KMGT]i?B?|B)?$
                    type: string
                  mergeAfter:
                    description: Merge small neighbours from an automatic split once they are idle for this long.
                    nullable: true
                    pattern: ^(0|([0-9]+ ?(ms|s|sec|m|min|h|hours?|d|days?|w|weeks?) ?)+)$
                    type: string
                  splitAfter:
                    description: How long it must be that busy.
                    nullable: true
                    pattern: ^(0|([0-9]+ ?(ms|s|sec|m|min|h|hours?|d|days?|w|weeks?) ?)+)$
                    type: string
                  splitRequestsPerSecond:
                    description: Split a region that keeps getting this many requests a second.
                    format: int32
                    maximum: 1000000000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
            required:
            - etcd
            - s3
            type: object
          status:
            default:
              observedGeneration: 0
            description: >-
              The cluster as the operator last saw it. The figures come from the active
              master, and are absent without one.
            nullable: true
            properties:
              activeMaster:
                description: The active master's Pod.
                nullable: true
                type: string
              clusterId:
                description: The id that is stored in the bucket. It stays while no master is active.
                nullable: true
                type: string
              conditions:
                description: "`Ready`, `Reconciling` and `Degraded`."
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, with the Pod or region and the cause.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that it is about.
                      format: int64
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: "`True` or `False`."
                      type: string
                    type:
                      description: Which condition this is.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              image:
                description: The image that the Pods have, or are being given.
                nullable: true
                type: string
              journalNodes:
                description: The journal nodes that are registered.
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                nullable: true
                type: integer
              regions:
                description: The regions that they serve, with meta.
                format: int64
                nullable: true
                type: integer
              regionsInTransition:
                description: The regions that should be served and are not.
                format: int64
                nullable: true
                type: integer
              replicas:
                description: The region servers' Pods, for the scale subresource.
                format: int32
                nullable: true
                type: integer
              selector:
                description: Their labels, for the scale subresource.
                nullable: true
                type: string
              servers:
                description: The region servers that answer the master.
                format: int64
                nullable: true
                type: integer
              version:
                description: The active master's release.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: StaffaCluster
        type: object
        x-kubernetes-validations:
        - message: >-
            metadata.name must start with a letter, and have at most 39 lower-case letters,
            digits and hyphens
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,37}[a-z0-9])?$')
        - fieldPath: .spec.s3.url
          message: cannot change once the cluster has served; create another cluster
          rule: "!has(oldSelf.status) || !has(oldSelf.status.clusterId) || self.spec.s3.url == oldSelf.spec.s3.url"
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.regionServers.replicas
        statusReplicasPath: .status.replicas
      status: {}
