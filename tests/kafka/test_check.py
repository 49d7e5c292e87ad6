import pytest
from support.pipeline import DELIVERIES, keyed_records
from support.product import hyperspan


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_check_passes_without_consuming(pipeline, cluster, delivery):
    stage = pipeline(2, {"kafka.delivery": delivery})
    stage.write(keyed_records(10))
    result = hyperspan("check", options=stage.options)
    report = result.stdout.decode()
    assert "WARN" not in result.stderr
    assert all(name in report for name in ("genia-fast@", stage.input, stage.output, stage.dead))
    assert (stage.lag(), cluster.read(stage.output)) == (10, [])


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize("key", ["input.topics", "output.topic", "dead_letters.topic"])
def test_a_missing_topic_is_named(pipeline, command, key):
    result = hyperspan(command, options=pipeline().options | {key: "absent"}, succeeds=False)
    assert "topic absent does not exist" in result.stderr


def test_topics_that_would_lose_records_are_refused(pipeline, cluster):
    stage = pipeline(3, dead={"cleanup.policy": "compact"})
    assert "is compacted" in hyperspan("check", options=stage.options, succeeds=False).stderr
    narrow = {"output.topic": cluster.topic("narrow", 2), "output.partitioning": "same-as-input"}
    result = hyperspan("check", options=pipeline(3).options | narrow, succeeds=False)
    assert "has no match for" in result.stderr
