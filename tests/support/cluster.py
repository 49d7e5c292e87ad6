"""Apache Kafka, and clients of it that share no code with the product."""

import ctypes
import os
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, closing, contextmanager, suppress

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

from .product import ROOT, wait_for

SCRIPT = ROOT / "tests" / "broker" / "kafka.sh"


def free_ports(count):
    """The first of a run of free ports, below the range that outgoing connections take."""
    for base in range(20000, 30000, 20):
        with suppress(OSError), ExitStack() as stack:
            for port in range(base, base + count):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return base
    raise RuntimeError("no free ports")


def patiently(request):
    """Repeats a request while a broker starts or leaders move."""
    for _ in range(120):
        with suppress(KafkaException):
            return request()
        time.sleep(0.5)
    return request()


class Cluster:
    def __init__(self, address, folder=None):
        self.address, self.folder = address, folder
        self.settings = {"bootstrap.servers": address, "log_level": 0}
        self.admin = AdminClient(self.settings)
        self.observers = {}

    @classmethod
    @contextmanager
    def started(cls, folder, brokers=1, port=None, variables=None):
        start = [SCRIPT, "start", folder, str(brokers), str(port or free_ports(2 * brokers))]
        address = subprocess.check_output(start, text=True, env=os.environ | (variables or {}))
        try:
            cluster = cls(address.strip(), folder)
            wait_for(lambda: len(cluster.metadata().brokers) == brokers, "the brokers")
            yield cluster
        finally:
            subprocess.run([SCRIPT, "stop", folder], check=True)

    def kill(self, broker):
        subprocess.run([SCRIPT, "kill", self.folder, str(broker)], check=True)

    def revive(self, broker):
        subprocess.run([SCRIPT, "revive", self.folder, str(broker)], check=True)

    def metadata(self, topic=None):
        return patiently(lambda: self.admin.list_topics(topic, timeout=5))

    def topic(self, prefix, partitions=1, settings=None):
        name = f"{prefix}-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([NewTopic(name, partitions, config=settings or {})])[name].result()
        brokers = self.metadata().brokers.values()
        # Each broker learns of the topic in its own time.
        for broker in brokers if self.folder else ():
            own = AdminClient({"bootstrap.servers": f"{broker.host}:{broker.port}", "log_level": 0})
            wait_for(lambda own=own: name in own.list_topics(timeout=30).topics, "the new topic")
        self.ends(name)
        return name

    def configure(self, topic, settings):
        entries = [
            ConfigEntry(*pair, incremental_operation=AlterConfigOpType.SET)
            for pair in settings.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()

    def partitions(self, topic):
        found = wait_for(lambda: self.metadata(topic).topics[topic].partitions, "the partitions")
        return [TopicPartition(topic, index) for index in sorted(found)]

    def ends(self, topic, isolation=IsolationLevel.READ_UNCOMMITTED):
        def request():
            latest = {partition: OffsetSpec.latest() for partition in self.partitions(topic)}
            answers = self.admin.list_offsets(latest, isolation_level=isolation)
            return {key.partition: answer.result().offset for key, answer in answers.items()}

        return patiently(request)

    def committed(self, group, topic):
        # librdkafka's admin call for this can crash the process when a coordinator dies.
        if group not in self.observers:
            settings = {"group.id": group, "isolation.level": "read_uncommitted"}
            self.observers[group] = Consumer(self.settings | settings)

        def request():
            answer = self.observers[group].committed(self.partitions(topic), timeout=5)
            if error := next((found.error for found in answer if found.error), None):
                raise KafkaException(error)
            return {found.partition: max(found.offset, 0) for found in answer}

        return patiently(request)

    def forget(self, group):
        if observer := self.observers.pop(group, None):
            observer.close()

    def coordinator(self, group):
        """Kafka's own rule, since the admin call can hang once a broker has died."""
        code = 0
        for character in group:
            code = ctypes.c_int32(31 * code + ord(character)).value
        partitions = self.metadata("__consumer_offsets").topics["__consumer_offsets"].partitions
        return partitions[abs(code) % len(partitions)].leader

    def group(self, name):
        return patiently(lambda: self.admin.describe_consumer_groups([name])[name].result())

    def producer(self, settings=None):
        defaults = {"enable.idempotence": True, "message.max.bytes": 20_000_000}
        return Producer(self.settings | defaults | (settings or {}))

    def write(self, topic, messages, settings=None):
        """Each message is a value, or the arguments of `produce`."""
        failures = []
        producer = self.producer(settings)
        for message in messages:
            arguments = message if isinstance(message, dict) else {"value": message}
            while len(producer) > 50_000:
                producer.poll(0.01)
            producer.produce(topic, on_delivery=lambda e, _: e and failures.append(e), **arguments)
        assert producer.flush(280) == 0 and not failures, failures[:1]

    def stream(self, topic):
        """All that a `read_committed` reader sees, once no transaction is open."""
        wait_for(
            lambda: self.ends(topic, IsolationLevel.READ_COMMITTED) == self.ends(topic),
            "transactions",
        )
        settings = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
        settings |= {"isolation.level": "read_committed", "fetch.wait.max.ms": 20}
        with closing(
            Consumer(self.settings | settings | {"fetch.queue.backoff.ms": 10})
        ) as consumer:
            unread = {found.partition for found in self.partitions(topic)}
            consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in unread])
            while unread:
                for message in wait_for(lambda: consumer.consume(5000, 0.05), f"topic {topic}"):
                    if not message.error():
                        yield message
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())

    def read(self, topic):
        return list(self.stream(topic))
