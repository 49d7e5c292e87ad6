"""relay.py BROKERS IN OUT: only copies records, with the producer settings that Hyperspan has."""

import sys

from confluent_kafka import Consumer, Producer


def relay(brokers: str, source: str, target: str) -> None:
    consumer = Consumer(
        {"bootstrap.servers": brokers, "group.id": target, "auto.offset.reset": "earliest"}
    )
    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True, "linger.ms": 2})
    consumer.subscribe([source])
    while True:
        if (message := consumer.poll(1)) and not message.error():
            producer.produce(target, message.value(), message.key())
        producer.poll(0)


if __name__ == "__main__":
    relay(*sys.argv[1:])
