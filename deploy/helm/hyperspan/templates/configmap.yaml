apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "hyperspan.labels" . | nindent 4 }}
data:
  pipeline.toml: {{ include "hyperspan.pipeline" . | quote }}
