"""What comes out of the output and dead-letter topics."""

import json
import time

import pytest
from support.pipeline import DELIVERIES, faultless, keyed_records
from support.product import NESTED, as_lines, hyperspan, mentions, mixed_texts
from support.wire import write_with_header

GOOD = json.dumps({"text": NESTED})
REASON = "__connect.errors.exception.class.name"
DAY_MS = 86_400_000


def now_ms():
    return int(time.time() * 1000)


def headers(message):
    return {name: value and value.decode() for name, value in message.headers()}


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_outputs_are_those_of_annotate_once_each_and_in_order(pipeline, cluster, delivery):
    lines = as_lines({"tokens": text.split()} for text in mixed_texts(3000))
    stage = pipeline(options={"kafka.delivery": delivery})
    stage.write(lines.splitlines())
    stage.run_to_end()
    stage.run_to_end()
    expected = hyperspan("annotate", stdin=lines).stdout.splitlines()
    assert [message.value() for message in cluster.read(stage.output)] == expected


def test_key_timestamp_headers_and_tombstones_are_kept(pipeline, cluster):
    stage, timestamp = pipeline(), now_ms() - 60_000
    given = [("a", b"\xff"), ("a", None), ("traceparent", b"00-ab"), ("b", b"")]
    stale = [("__value_schema_id", b"1"), ("hyperspan.source.offset", b"9")]
    stage.write([{"key": b"\0k", "value": GOOD, "headers": given + stale, "timestamp": timestamp}])
    stage.write([{"key": b"\0k", "value": None}, {"key": b"", "value": '{"text": ""}'}])
    stage.run_to_end()
    first, tombstone, empty = cluster.read(stage.output)
    source = {"topic": stage.input, "partition": "0", "offset": "0"}
    assert first.headers() == given + [
        (f"hyperspan.source.{k}", v.encode()) for k, v in source.items()
    ]
    assert (first.key(), first.timestamp()[1]) == (b"\0k", timestamp)
    assert (tombstone.key(), tombstone.value()) == (b"\0k", None)
    assert (empty.key(), mentions(json.loads(empty.value()))) == (b"", [])


def test_a_value_may_be_plain_text(pipeline, cluster):
    stage = pipeline(options={"input.format": "text"})
    stage.write([f'{NESTED} "{{'])
    stage.run_to_end()
    [output] = (json.loads(message.value()) for message in cluster.read(stage.output))
    assert output["text"] == f'{NESTED} "{{' and mentions(output)


@pytest.mark.parametrize(("partitioning", "expected"), [("key", 4), ("same-as-input", 7)])
def test_partitions_follow_java_or_the_input(pipeline, cluster, partitioning, expected):
    stage = pipeline(10, {"output.partitioning": partitioning})
    stage.write([{"key": "354afe16-939a-4ea8-8e17-8bb0840b6886", "value": GOOD, "partition": 7}])
    stage.write([{"value": GOOD, "partition": 2}] * 500)
    stage.run_to_end()
    placed = {
        (message.key() is not None, message.partition()) for message in cluster.read(stage.output)
    }
    assert placed == {(True, expected), (False, 2)}


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_bad_records_become_dead_letters_and_stay_out_of_the_log(pipeline, cluster, delivery):
    small = {"max.message.bytes": "20000"}
    options = {
        "kafka.delivery": delivery,
        "input.max_record_bytes": 50_000,
        "telemetry.log_level": "debug",
    }
    stage = pipeline(1, options, output=small | {"cleanup.policy": "compact"}, dead=small)
    bad = [
        ("invalid-json", {"value": '{"text": "Secret'}),
        ("invalid-json", {"value": b""}),
        ("invalid-utf8", {"value": b'{"text": "Secret\xff"}'}),
        ("wrong-shape", {"value": '"Secret"'}),
        ("wrong-shape", {"value": '{"tokens": "Secret"}'}),
        ("tokens-not-in-text", {"value": '{"text": "a", "tokens": ["Secret"]}'}),
        ("already-annotated", {"value": '{"text": "Secret", "annotation": 1}'}),
        ("too-deep", {"value": "[" * 1000}),
        ("missing-key", {"value": GOOD, "key": None}),
        ("output-too-large", {"value": json.dumps({"text": f"{NESTED} " * 150})}),
        ("too-large", {"value": json.dumps({"text": "Secret " * 10_000})}),
        ("output-too-large", {"value": GOOD, "key": "k" * 30_000}),
    ]
    sent = [{"key": "k", "headers": [("mine", b"kept")]} | message for _, message in bad]
    stage.write(message for one in sent for message in (one, {"key": "k", "value": GOOD}))
    assert "Secret" not in stage.run_to_end()
    assert stage.audit() == faultless(2 * len(bad))
    letters = cluster.read(stage.dead)
    assert [headers(letter)[REASON] for letter in letters] == [reason for reason, _ in bad]
    for letter, original in zip(letters[:-2], cluster.read(stage.input)[::2], strict=False):
        assert (letter.key(), letter.value()) == (original.key(), original.value())
        assert headers(letter)["mine"] == "kept"
    assert "Secret" in headers(letters[5])["__connect.errors.exception.message"]
    assert [headers(letter)["hyperspan.dropped"] for letter in letters[-2:]] == [
        "value",
        "key,headers,value",
    ]


def test_a_header_name_that_is_not_utf8_is_a_dead_letter(pipeline, cluster):
    stage = pipeline()
    write_with_header(cluster, stage.input, b'{"text": "a"}', b"na\xffme")
    stage.write([GOOD])
    stage.run_to_end()
    [letter] = cluster.read(stage.dead)
    assert (headers(letter)[REASON], headers(letter)["na\ufffdme"]) == ("invalid-header", "v")
    assert len(cluster.read(stage.output)) == 1


def test_batches_stay_within_a_small_topic_limit(pipeline):
    stage = pipeline(output={"max.message.bytes": "4000"})
    stage.write(keyed_records(2000))
    stage.run_to_end()
    assert stage.audit() == faultless(2000)


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_without_a_dead_letter_topic_the_stage_stops_at_the_bad_record(pipeline, cluster, delivery):
    stage = pipeline(options={"kafka.delivery": delivery})
    del stage.options["dead_letters.topic"]
    stage.write([GOOD, GOOD, "{", GOOD])
    for _ in range(2):
        assert f"{stage.input} partition 0 offset 2 (invalid-json" in stage.run_to_end(
            succeeds=False
        )
    assert (len(cluster.read(stage.output)), stage.lag()) == (2, 2)


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_a_flood_stops_the_stage_and_restarts_do_not_spread_it(pipeline, cluster, delivery):
    stage = pipeline(3, {"kafka.delivery": delivery})
    stage.write(
        {"key": str(number), "value": json.dumps({"body": NESTED})} for number in range(900)
    )
    for _ in range(2):
        assert "flood" in stage.run_to_end(succeeds=False)
    assert len(cluster.read(stage.dead)) == 100
    stage.run_to_end({"input.text_field": "body"})
    assert stage.audit() == faultless(900)


@pytest.mark.parametrize(
    ("retention_ms", "age_ms", "is_kept"),
    [(7 * DAY_MS, 30 * DAY_MS, False), (-1, 30 * DAY_MS, True), (-1, -DAY_MS, False)],
)
def test_a_timestamp_is_kept_unless_the_topic_would_delete_or_refuse_it(
    pipeline, cluster, retention_ms, age_ms, is_kept
):
    lenient = {"retention.ms": "-1", "message.timestamp.after.max.ms": str(9 * DAY_MS)}
    stage, began = pipeline(input=lenient, output={"retention.ms": str(retention_ms)}), now_ms()
    stage.write([{"value": GOOD, "timestamp": began - age_ms}])
    assert ("hyperspan.source.timestamp" in stage.run_to_end()) != is_kept
    [output] = cluster.read(stage.output)
    if is_kept:
        assert output.timestamp()[1] == began - age_ms
    else:
        assert began <= output.timestamp()[1] <= now_ms()
        assert headers(output)["hyperspan.source.timestamp"] == str(began - age_ms)
