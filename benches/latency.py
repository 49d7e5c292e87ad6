"""The time from produce to consume at a steady rate, and the cost of doing nothing."""

import json
import statistics
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from support.cluster import Cluster
from support.pipeline import Pipeline

RECORDS_PER_S = 200
WARM_UP_RECORDS = 400
RECORDS = 3000
IDLE_S = 10


def delays_ms(stage: Pipeline, records: list[str]) -> dict[str, float]:
    sent: dict[int, float] = {}

    def send() -> None:
        producer, began = stage.cluster.producer({"linger.ms": 0}), time.perf_counter()
        for number, record in enumerate(records):
            time.sleep(max(0, began + number / RECORDS_PER_S - time.perf_counter()))
            sent[number] = time.perf_counter()
            producer.produce(stage.input, record)
            producer.poll(0)
        producer.flush()

    delays: list[float] = []
    with closing(Consumer(stage.cluster.settings | {"group.id": "reader"})) as consumer:
        consumer.assign([TopicPartition(stage.output, 0, OFFSET_BEGINNING)])
        threading.Thread(target=send).start()
        for _ in records:
            if (message := consumer.poll(60)) is None:
                raise TimeoutError("a record did not come out")
            delays.append(
                1000 * (time.perf_counter() - sent[json.loads(message.value() or "")["id"]])
            )
    percentiles = statistics.quantiles(delays[WARM_UP_RECORDS:], n=100)
    return {"p50 ms": percentiles[49], "p99 ms": percentiles[98]}


def idle_percent(pid: int) -> float:
    time.sleep(1)
    return float(psutil.Process(pid).cpu_percent(IDLE_S))


def start(name: str, stage: Pipeline) -> subprocess.Popen[bytes]:
    if name == "relay":
        relay = Path(__file__).parent / "peers/relay.py"
        return subprocess.Popen(
            [sys.executable, relay, stage.cluster.address, stage.input, stage.output]
        )
    process: subprocess.Popen[bytes] = stage.start(options={"kafka.delivery": name}).process
    return process


def compare(cluster: Cluster, records: list[str]) -> dict[str, dict[str, float]]:
    results = {}
    # The relay goes first as well, to warm the broker up.
    for name in ("relay", "at-least-once", "exactly-once", "relay"):
        with Pipeline(cluster) as stage, start(name, stage) as process:
            try:
                results[name] = delays_ms(stage, records[: WARM_UP_RECORDS + RECORDS])
                if name != "relay":
                    results[name]["idle % of a core"] = idle_percent(process.pid)
            finally:
                process.kill()
    return results
