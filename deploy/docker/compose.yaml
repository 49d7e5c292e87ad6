# Kafka, the three topics and Hyperspan, for a trial:
#   docker compose -f deploy/docker/compose.yaml up --build
#   echo '{"text": "The IL-2 gene is silent."}' | kcat -P -b localhost:9092 -t sentences
#   kcat -C -b localhost:9092 -t mentions
name: hyperspan

services:
  kafka:
    image: apache/kafka:4.2.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INNER://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INNER://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INNER:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INNER
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0

  topics:
    image: apache/kafka:4.2.0
    depends_on: [kafka]
    restart: on-failure
    entrypoint: [sh, -ec]
    command:
      - |
        for topic in sentences mentions mentions.dlq; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 \
            --create --if-not-exists --partitions 4 --topic "$$topic"
        done

  hyperspan:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    depends_on:
      topics:
        condition: service_completed_successfully
    restart: on-failure
    read_only: true
    stop_grace_period: 30s
    ports: ["127.0.0.1:9464:9464"]
    volumes: ["../../pipeline.toml:/etc/hyperspan/pipeline.toml:ro"]
    environment:
      HYPERSPAN__KAFKA__BROKERS: kafka:19092
      HYPERSPAN__TELEMETRY__LISTEN: 0.0.0.0:9464
