{{- define "staffa.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Takes (list $ COMPONENT). Pods get only these, so that a new chart version restarts none. */}}
{{- define "staffa.selector" -}}
app.kubernetes.io/name: staffa
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "staffa.labels" -}}
{{ include "staffa.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
helm.sh/chart: staffa-{{ (first .).Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The name and labels of a component's objects. Takes (list $ COMPONENT). */}}
{{- define "staffa.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "staffa.labels" . | nindent 2 }}
{{- end }}

{{/* What the restricted Pod security standard asks of a Pod. Takes (list $ USER), where 0 is the image's own. */}}
{{- define "staffa.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- with int (last .) }}
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  fsGroup: {{ . }}
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{/* And of a container. */}}
{{- define "staffa.container" -}}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "staffa.ownContainer" -}}
image: {{ include "staffa.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "staffa.container" . }}
{{- end }}

{{/* Takes the values of etcd or MinIO. The claim outlasts an uninstall. */}}
{{- define "staffa.claim" -}}
- metadata: {name: data}
  spec:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: {{ .storage | quote }}}}
    {{- with .storageClass }}
    storageClassName: {{ quote . }}
    {{- end }}
{{- end }}

{{- define "staffa.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (ternary .Release.Name "" .Values.serviceAccount.create) }}
{{- end }}

{{/*
Not empty if the cluster's own calls, and its trial etcd, need a credential. They do, unless cluster.image may be a release
that has none: it is set, cluster.security is not, and the cluster has no credential yet.
*/}}
{{- define "staffa.hasCredential" -}}
{{- if or (not .Values.cluster.image) (hasKey .Values.cluster "security") (lookup "v1" "Secret" .Release.Namespace (print .Release.Name "-credential")) }}true{{ end }}
{{- end }}

{{/* The Secret with the servers' certificate, if they have TLS. */}}
{{- define "staffa.tlsSecret" -}}
{{- with .Values.cluster.security }}{{ if .tls }}{{ .tlsSecret | default (print $.Release.Name "-tls") }}{{ end }}{{ end }}
{{- end }}

{{- define "staffa.serverName" -}}
{{ .Release.Name }}-gateway.{{ .Release.Namespace }}.svc
{{- end }}
