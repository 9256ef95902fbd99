{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "sluice.metadata" . | fromYaml) (dict "labels" .Values.prometheusRule.labels) | toYaml | nindent 2 }}
spec:
  {{- /* The job of a PodMonitor's targets is its namespace and name. */}}
  {{- $job := printf "job=\"%s/%s\"" .Release.Namespace (include "sluice.name" .) }}
  {{- .Files.Get "files/alerts.yaml" | replace "job!=\"\"" $job | fromYaml | toYaml | nindent 2 }}
{{- end }}
