{{- if .Values.keda.enabled }}
{{- $pipeline := .Values.pipeline }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "hyperspan.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ .Release.Name | quote }}}
  minReplicaCount: {{ .Values.keda.minReplicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  triggers:
    {{- /* Without a topic, KEDA takes all those for which the group has offsets. */}}
    {{- $topics := $pipeline.input.pattern | empty | ternary $pipeline.input.topics "" }}
    {{- range include "hyperspan.commas" $topics | splitList "," }}
    - type: kafka
      metadata:
        bootstrapServers: {{ include "hyperspan.commas" $pipeline.kafka.brokers | quote }}
        consumerGroup: {{ quote $pipeline.kafka.group }}
        topic: {{ quote . }}
        lagThreshold: {{ int $.Values.keda.lagPerReplica | quote }}
        offsetResetPolicy: earliest
      {{- with $.Values.keda.authentication }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
    {{- end }}
{{- end }}
