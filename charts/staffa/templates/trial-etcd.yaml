{{- if and .Values.cluster.enabled (not .Values.etcd.endpoints) }}
{{- $etcd := list . "etcd" }}
{{- $name := print .Release.Name "-etcd" }}
{{- $scheme := ternary "http" "https" (empty (include "staffa.hasCredential" .)) }}
{{- if eq $scheme "https" }}
{{- /* etcd and the cluster's Pods show each other this one certificate. Its authority's key is not kept. */}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $data }}
{{- $authority := genCAWithKey (print $name "-ca") 7300 (genPrivateKey "ecdsa") }}
{{- $own := genSignedCertWithKey $name nil (list $name) 7300 $authority (genPrivateKey "ecdsa") }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "staffa.metadata" $etcd | nindent 2 }}
type: kubernetes.io/tls
data: {{ toJson $data }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "staffa.metadata" $etcd | nindent 2 }}
spec:
  selector:
    {{- include "staffa.selector" $etcd | nindent 4 }}
  ports:
    - {name: client, port: 2379, targetPort: client}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "staffa.metadata" $etcd | nindent 2 }}
spec:
  serviceName: {{ .Release.Name }}-etcd
  # Or a Pod that never became ready would not be replaced when its image is corrected.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "staffa.selector" $etcd | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "staffa.selector" $etcd | nindent 8 }}
    spec:
      {{- include "staffa.pod" (list . .Values.etcd.user) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: etcd
          image: {{ quote .Values.etcd.image }}
          {{- include "staffa.container" . | nindent 10 }}
          command: [etcd]
          args:
            - --data-dir=/data/etcd
            - --listen-client-urls={{ $scheme }}://0.0.0.0:2379
            - --advertise-client-urls={{ $scheme }}://{{ $name }}:2379
            {{- if eq $scheme "https" }}
            - --cert-file=/tls/tls.crt
            - --key-file=/tls/tls.key
            - --trusted-ca-file=/tls/ca.crt
            - --client-cert-auth
            - --enable-grpc-gateway=false
            - --listen-metrics-urls=http://0.0.0.0:2381
            {{- end }}
            - --listen-peer-urls=http://127.0.0.1:2380
            - --initial-advertise-peer-urls=http://127.0.0.1:2380
            - --initial-cluster=default=http://127.0.0.1:2380
            - --auto-compaction-retention=1h
          ports:
            - {name: client, containerPort: 2379}
          {{- $health := ternary "2381" "client" (eq $scheme "https") }}
          readinessProbe: {httpGet: {path: /health, port: {{ $health }}}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 10}
          livenessProbe: {tcpSocket: {port: {{ $health }}}, timeoutSeconds: 5, failureThreshold: 12}
          resources: {{ toJson .Values.etcd.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- if eq $scheme "https" }}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: {{ $name }}}}
            {{- end }}
  volumeClaimTemplates:
    {{- include "staffa.claim" .Values.etcd | nindent 4 }}
{{- end }}
