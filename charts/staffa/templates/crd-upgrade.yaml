{{- /* `helm upgrade` leaves crds/ alone, and a template cannot hold both a CRD and its first resource. */}}
{{- if and .Values.operator.enabled .Values.crds.upgrade }}
{{- $names := list }}
{{- $outdated := false }}
{{- range .Files.Glob "crds/*.yaml" }}
{{- $wanted := toString . | fromYaml }}
{{- $names = append $names $wanted.metadata.name }}
{{- $installed := lookup $wanted.apiVersion $wanted.kind "" $wanted.metadata.name }}
{{- if ne (dig "metadata" "annotations" "staffa.dev/digest" "" $installed) (index $wanted.metadata.annotations "staffa.dev/digest") }}
{{- $outdated = true }}
{{- end }}
{{- end }}
{{- if $outdated }}
{{- $job := list . "crd-upgrade" }}
{{- $role := print .Release.Namespace "-" .Release.Name "-crd-upgrade" }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "staffa.metadata" $job | nindent 2 }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  annotations: {{ toJson $hook }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ toJson $names }}
    verbs: [get, patch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-crd-upgrade, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "staffa.metadata" $job | nindent 2 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  template:
    spec:
      {{- include "staffa.pod" (list . 0) | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}-crd-upgrade
      restartPolicy: Never
      nodeSelector: {{ toJson .Values.operator.nodeSelector }}
      tolerations: {{ toJson .Values.operator.tolerations }}
      containers:
        - name: apply
          {{- include "staffa.ownContainer" . | nindent 10 }}
          command: [staffa-operator, apply-crd]
          resources: {{ toJson .Values.operator.resources }}
{{- end }}
{{- end }}
