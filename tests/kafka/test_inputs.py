"""Which records are read."""

import json
import time
from datetime import UTC, datetime

import pytest
from support.pipeline import DELIVERIES, faultless, keyed_records
from support.product import wait_for


def ids(cluster, topic):
    return [json.loads(message.value())["id"] for message in cluster.read(topic)]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_codec_is_read_and_written(pipeline, codec):
    stage = pipeline(options={"kafka.producer.compression.type": codec})
    stage.write(keyed_records(500), {"compression.type": codec})
    stage.run_to_end()
    assert stage.audit() == faultless(500)


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_aborted_input_is_skipped_and_the_lag_reaches_zero(pipeline, cluster, delivery):
    stage = pipeline(options={"kafka.delivery": delivery})
    producer = cluster.producer({"transactional.id": stage.input})
    producer.init_transactions()
    instance = stage.start()
    for number in range(4):
        producer.begin_transaction()
        producer.produce(stage.input, json.dumps({"id": number, "text": "IL-2"}))
        producer.flush()
        (producer.abort_transaction if number % 2 else producer.commit_transaction)()
    wait_for(lambda: cluster.ends(stage.input) == {0: 8}, "the last marker")
    stage.wait_until_done()
    instance.stop()
    assert ids(cluster, stage.output) == [0, 2]


def test_a_compacted_input_has_gaps(pipeline, cluster):
    eager = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    stage = pipeline(input=eager)
    stage.write(keyed_records(3000))
    time.sleep(0.2)
    stage.write(keyed_records(1, 3000))
    wait_for(lambda: len(cluster.read(stage.input)) == 998, "compaction")
    stage.run_to_end()
    assert (stage.audit(), stage.lag()) == (faultless(998), 0)


@pytest.mark.parametrize("delivery", DELIVERIES)
@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_named_topics_and_a_pattern_are_read_together(pipeline, cluster, delivery, protocol):
    stage = pipeline(
        options={"kafka.delivery": delivery, "kafka.consumer.group.protocol": protocol}
    )
    named, matched, longer = (
        cluster.topic(f"{stage.input}.{kind}", 2) for kind in ("n", "m", "m-0")
    )
    for number, topic in enumerate([stage.input, named, matched, longer]):
        cluster.write(topic, keyed_records(50, 50 * number))
    pattern = stage.input + r"\.m-[0-9a-f]+"
    stage.run_to_end({"input.topics": f"{stage.input},{named}", "input.pattern": pattern})
    assert sorted(ids(cluster, stage.output)) == list(range(150))


def test_a_new_group_can_start_at_a_time(pipeline, cluster):
    stage, now = pipeline(2), int(time.time())
    for number, (partition, age_s) in enumerate([(0, 900), (0, 300), (0, 100), (1, 900)]):
        value = json.dumps({"id": number, "text": "IL-2"})
        stage.write([{"value": value, "partition": partition, "timestamp": (now - age_s) * 1000}])
    for age_s in (600, 2000):
        stage.run_to_end({"input.start": datetime.fromtimestamp(now - age_s, UTC).isoformat()})
        assert (ids(cluster, stage.output), stage.lag()) == ([1, 2], 0)


def test_an_empty_input_is_already_at_its_end(pipeline, cluster):
    stage = pipeline(3)
    stage.run_to_end()
    assert cluster.read(stage.output) == []
