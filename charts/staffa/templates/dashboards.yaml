{{- /* Makes Grafana's JSON of the outlines in files/dashboards, where SCOPE stands for the chosen cluster. */}}
{{- if .Values.monitoring.dashboards.enabled }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $scope := `namespace="$namespace", staffa_cluster="$cluster"` }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "staffa.metadata" (list . "dashboards") | nindent 2 }}
    {{- with .Values.monitoring.dashboards.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
{{- range $path, $_ := .Files.Glob "files/dashboards/*.yaml" }}
  {{- $outline := $.Files.Get $path | replace "SCOPE" $scope | fromYaml }}
  {{- $uid := print "staffa-" (base $path | trimSuffix ".yaml") }}

  {{- $variables := list (dict "name" "datasource" "label" "Data source" "type" "datasource" "query" "prometheus") }}
  {{- $shared := list (dict "name" "namespace" "query" "label_values(staffa_ready, namespace)") (dict "name" "cluster" "query" `label_values(staffa_ready{namespace="$namespace"}, staffa_cluster)`) }}
  {{- range concat $shared ($outline.variables | default list) }}
    {{- $variables = append $variables (merge (dict "type" "query" "label" (title .name) "datasource" $source "refresh" 2 "sort" 1) .) }}
  {{- end }}

  {{- $panels := list }}
  {{- $y := 0 }}
  {{- range $row := $outline.rows }}
    {{- $type := $row.type | default "timeseries" }}
    {{- $height := ternary 4 8 (eq $type "stat") }}
    {{- $width := div 24 (len $row.panels) }}
    {{- range $column, $panel := $row.panels }}
      {{- $targets := list }}
      {{- range $legend, $query := $panel.queries }}
        {{- $targets = append $targets (dict "refId" (print "Q" (len $targets)) "expr" $query "legendFormat" $legend "instant" (eq $type "stat")) }}
      {{- end }}
      {{- $defaults := dict "unit" ($panel.unit | default "short") "min" 0 "color" (dict "mode" "palette-classic") }}
      {{- $place := dict "x" (mul $column $width) "y" $y "w" $width "h" $height }}
      {{- $panels = append $panels (dict "id" (add1 (len $panels)) "type" $type "title" $panel.title "description" ($panel.description | default "") "datasource" $source "gridPos" $place "targets" $targets "fieldConfig" (dict "defaults" $defaults "overrides" list)) }}
    {{- end }}
    {{- $y = add $y $height }}
  {{- end }}

  {{- $links := list (dict "type" "dashboards" "tags" (list "staffa") "includeVars" true "keepTime" true) }}
  {{ $uid }}.json: |
    {{- dict "uid" $uid "title" $outline.title "tags" (list "staffa") "schemaVersion" 39 "refresh" "30s" "graphTooltip" 1 "time" (dict "from" "now-1h" "to" "now") "links" $links "templating" (dict "list" $variables) "panels" $panels | toPrettyJson | nindent 4 }}
{{- end }}
{{- end }}
