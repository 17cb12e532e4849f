{{- if .Values.cluster.enabled }}
{{- if and .Values.operator.enabled .Values.operator.watchNamespaces (not (has .Release.Namespace .Values.operator.watchNamespaces)) }}
{{- fail "operator.watchNamespaces lacks this release's namespace, so nothing would run its cluster; add it, or set cluster.enabled=false" }}
{{- end }}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,37}[a-z0-9])?$" .Release.Name) }}
{{- fail "the release's name must start with a letter, and have at most 39 lower-case letters, digits and hyphens" }}
{{- end }}
{{- if and .Release.IsUpgrade .Values.s3.url }}
{{- if lookup "apps/v1" "StatefulSet" .Release.Namespace (print .Release.Name "-minio") | dig "metadata" "labels" "helm.sh/chart" "" | hasPrefix "staffa-" }}
{{- fail "s3.url would remove the trial MinIO from under this cluster; install another release for that bucket" }}
{{- end }}
{{- end }}

{{- /* Only what the user has set is passed on, so that `kubectl scale` and Helm do not fight over a field. */}}
{{- $spec := omit (deepCopy .Values.cluster) "enabled" }}
{{- /* A resource takes 0.5 cores only as text. */}}
{{- range $members := pick $spec "masters" "regionServers" "gateways" "journals" }}
{{- range $quantities := $members.resources }}
{{- range $name, $quantity := $quantities }}{{ $_ := set $quantities $name (toJson $quantity | trimAll `"`) }}{{ end }}
{{- end }}
{{- end }}
{{- $_ := set $spec "image" (.Values.cluster.image | default (include "staffa.image" .)) }}
{{- $_ = set $spec "imagePullPolicy" .Values.image.pullPolicy }}
{{- with include "staffa.serviceAccount" . }}
{{- $_ = set $spec "serviceAccountName" . }}
{{- end }}
{{- /* Both are written out, so that an upgrade replaces whatever the stored resource has. */}}
{{- $security := dict "authentication" (not (empty (include "staffa.authentication" .))) "tls" (not (empty (include "staffa.tlsSecret" .))) }}
{{- $_ = set $spec "security" (mergeOverwrite ($spec.security | default dict) $security) }}
{{- if .Values.monitoring.podMonitor.enabled }}
{{- $_ = set $spec "metricsPort" true }}
{{- end }}
{{- with .Values.imagePullSecrets }}
{{- $spec = merge $spec (dict "podTemplate" (dict "spec" (dict "imagePullSecrets" .))) }}
{{- end }}

{{- $s3 := dict }}
{{- range $field, $value := .Values.s3 }}
{{- if $value }}{{ $_ = set $s3 $field $value }}{{ end }}
{{- end }}
{{- if not $s3 }}
{{- $minio := print .Release.Name "-minio" }}
{{- $s3 = dict "url" "s3://staffa/data" "endpoint" (print "http://" $minio ":9000") "credentialsSecret" $minio }}
{{- else if not $s3.url }}
{{- fail (print "s3." (keys $s3 | sortAlpha | first) " is set and s3.url is not; give s3.url as s3://BUCKET/PREFIX") }}
{{- end }}
{{- $_ = set $spec "s3" $s3 }}

{{- $etcd := dict }}
{{- range $field, $value := pick .Values.etcd "endpoints" "prefix" "caSecret" "certSecret" }}
{{- if $value }}{{ $_ = set $etcd $field $value }}{{ end }}
{{- end }}
{{- $trial := print .Release.Name "-etcd" }}
{{- if and (not $etcd.endpoints) (or $etcd.caSecret $etcd.certSecret) }}
{{- fail "etcd.caSecret and etcd.certSecret are for your own etcd; give etcd.endpoints" }}
{{- else if not $etcd.endpoints }}
{{- $etcd = merge $etcd (dict "endpoints" (list (print "https://" $trial ":2379")) "caSecret" $trial "certSecret" $trial) }}
{{- end }}
{{- $_ = set $spec "etcd" $etcd }}
apiVersion: staffa.dev/v1
kind: StaffaCluster
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "staffa.labels" (list . "cluster") | nindent 4 }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "staffa.serviceAccount" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "staffa.labels" (list . "cluster") | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
