{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $release := dict "app.kubernetes.io/name" "staffa" "app.kubernetes.io/instance" $.Release.Name }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "staffa.metadata" (list $ "internal") | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ toJson $release }}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {{ toJson $release }}}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ .operatorNamespace | default $.Release.Namespace | quote }}}
          podSelector:
            matchLabels: {app.kubernetes.io/name: staffa, app.kubernetes.io/component: operator}
      ports: [{port: grpc}, {port: http}]
    {{- /* A rule with an empty list of peers would admit everyone. */}}
    {{- with .monitoring }}
    - from: {{ toJson . }}
      ports: [{port: http}]
    {{- end }}
{{- with .clients }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "staffa.metadata" (list $ "clients") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "staffa.selector" (list $ "gateway") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson . }}
      ports: [{port: grpc}]
{{- end }}
{{- end }}
{{- end }}
