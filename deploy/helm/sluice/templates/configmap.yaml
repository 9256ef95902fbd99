apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sluice.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "sluice.config" . | nindent 4 }}
