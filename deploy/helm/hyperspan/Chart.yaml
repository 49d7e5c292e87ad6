apiVersion: v2
name: hyperspan
description: Nested entity mentions from Kafka to Kafka
type: application
version: 0.1.0
appVersion: 0.1.0
