{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- merge (include "sluice.metadata" . | fromYaml) (dict "labels" .Values.podMonitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sluice.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: admin
      interval: {{ .Values.podMonitor.interval }}
{{- end }}
