"""Resident memory, with two workers."""

import json
import random
import statistics
import sys
import time

import pytest
from support.pipeline import DELIVERIES, keyed_records
from support.product import mixed_texts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

LIMIT_MB = 200


@pytest.mark.parametrize("records", [300_000, pytest.param(5_000_000, marks=pytest.mark.long)])
def test_a_backlog_stays_in_kafka(pipeline, records):
    backlog = pipeline(12)
    # Compression lets one fetch hold many more records.
    backlog.write(keyed_records(records), {"compression.type": "zstd", "linger.ms": 50})
    for delivery in DELIVERIES:
        options = {"kafka.delivery": delivery, "runtime.workers": 2}
        stage = pipeline(12, options, input=backlog.input)
        instance = stage.start()
        stage.wait_until_done(1800)
        print(f"\n{delivery}: at most {instance.memory_mb():.0f} MB for {records} records")
        assert instance.memory_mb() < LIMIT_MB
        instance.stop()


@pytest.mark.long
def test_memory_stays_flat_with_mixed_lengths(pipeline):
    first = pipeline(6, {"kafka.delivery": DELIVERIES[0], "runtime.workers": 2})
    second = pipeline(6, {"kafka.delivery": DELIVERIES[1], "runtime.workers": 2}, input=first.input)
    instances, texts, rng = [first.start(), second.start()], mixed_texts(20_000), random.Random(1)
    began, samples = time.monotonic(), []
    while time.monotonic() - began < 20 * 60:
        # From one phrase to 400 kB, as running text or as one endless sentence.
        sizes = [min(int(rng.paretovariate(0.8)), 4000) for _ in range(rng.randint(1, 400))]
        records = (
            {"text": rng.choice([". ", " "]).join(rng.sample(texts, size))} for size in sizes
        )
        first.write(map(json.dumps, records))
        time.sleep(2)
        samples.append([instance.memory_mb("VmRSS") for instance in instances])
    for delivery, instance, series in zip(
        DELIVERIES, instances, zip(*samples, strict=True), strict=True
    ):
        size = len(series) // 4
        quarters = [round(statistics.median(series[i * size : (i + 1) * size])) for i in range(4)]
        print(f"\n{delivery}: {quarters} MB by quarter, at most {instance.memory_mb():.0f} MB")
        assert quarters[3] < 1.1 * quarters[1] and instance.memory_mb() < LIMIT_MB
