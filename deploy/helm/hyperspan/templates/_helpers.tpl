{{- define "hyperspan.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Helm reads every number as a float, and Hyperspan takes 20.0 for 20. */}}
{{- define "hyperspan.pipeline" -}}
{{- $listen := dict "telemetry" (dict "listen" (printf "0.0.0.0:%d" (int .Values.metrics.port))) }}
{{- mergeOverwrite $listen (deepCopy .Values.pipeline) | toToml }}
{{- end }}

{{/* An option that is a list, or one string with commas. */}}
{{- define "hyperspan.commas" -}}
{{- kindIs "slice" . | ternary . (list .) | join "," | replace " " "" }}
{{- end }}
