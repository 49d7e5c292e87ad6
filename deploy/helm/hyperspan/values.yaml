image:
  # Where you pushed the image that deploy/docker/Dockerfile builds.
  repository: hyperspan
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More replicas than input partitions stay idle.
replicas: 1

# pipeline.toml, as YAML. It goes into a ConfigMap, so name secrets by file:
#   kafka:
#     properties:
#       sasl.password: {file: /run/secrets/kafka/password}
pipeline:
  kafka:
    brokers: kafka:9092
    group: hyperspan
    stop_deadline_s: 20
  input:
    topics: [sentences]
  output:
    topic: mentions
  dead_letters:
    topic: mentions.dlq
  model:
    name: genia-fast
  telemetry:
    log_format: json

# Existing Secrets. Each key becomes the file /run/secrets/NAME/KEY.
secrets: []
env: []
# For a bundle of your own, for example.
volumes: []
volumeMounts: []

# There is one worker for each core of the CPU limit. For CUDA, add nvidia.com/gpu: 1 and memory.
resources:
  requests: {cpu: "2", memory: 256Mi}
  limits: {cpu: "2", memory: 2Gi}

metrics:
  port: 9464
  # Needs the Prometheus Operator.
  podMonitor: false

# Scales on the group's lag. Needs KEDA.
keda:
  enabled: false
  minReplicas: 1
  maxReplicas: 8
  lagPerReplica: 100000
  # The name of a TriggerAuthentication, for a secured cluster.
  authentication: ""

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
