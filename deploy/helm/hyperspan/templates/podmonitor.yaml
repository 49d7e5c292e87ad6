{{- if .Values.metrics.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "hyperspan.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "hyperspan.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
