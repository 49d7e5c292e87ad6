"""Instances that come and go cleanly, while records flow."""

import pytest
from support.pipeline import DELIVERIES, faultless, keyed_records, steady_input
from support.product import wait_for

QUICK = {"kafka.consumer.heartbeat.interval.ms": 300}
GROUPS = {
    "eager": QUICK | {"kafka.consumer.partition.assignment.strategy": "range"},
    "cooperative": QUICK,
    "kip-848": {"kafka.consumer.group.protocol": "consumer"},
}


def wait_for_shares(stage, members):
    def is_shared():
        shares = [
            len(m.assignment.topic_partitions) for m in stage.cluster.group(stage.group).members
        ]
        return len(shares) == members and all(shares) and sum(shares) == 6

    wait_for(is_shared, f"{members} members with partitions")
    before = stage.cluster.committed(stage.group, stage.input)

    def all_moved():
        now = stage.cluster.committed(stage.group, stage.input)
        return all(now[index] > offset for index, offset in before.items())

    wait_for(all_moved, "progress on every partition")


@pytest.mark.parametrize("delivery", DELIVERIES)
@pytest.mark.parametrize("group", GROUPS)
def test_scaling_up_and_down_doubles_nothing(pipeline, delivery, group):
    stage = pipeline(6, GROUPS[group] | {"kafka.delivery": delivery})
    with steady_input(stage) as sent:
        for members in (1, 2, 3):
            stage.start()
            wait_for_shares(stage, members)
        for instance in stage.instances[:2]:
            instance.stop()
        wait_for_shares(stage, 1)
    stage.wait_until_done()
    assert stage.audit() == faultless(sum(sent))


@pytest.mark.parametrize("delivery", DELIVERIES)
@pytest.mark.parametrize("group", ["cooperative", "kip-848"])
def test_a_static_member_restarts_in_its_place(pipeline, delivery, group):
    stage = pipeline(6, GROUPS[group] | {"kafka.delivery": delivery})
    first, second = ({"kafka.consumer.group.instance.id": name} for name in "ab")
    with steady_input(stage) as sent:
        restarted, other = stage.start(options=first), stage.start(options=second)
        wait_for_shares(stage, 2)
        revocations = other.log.count("revoked")
        restarted.stop()
        stage.start(options=first)
        wait_for_shares(stage, 2)
        assert other.log.count("revoked") == revocations
    stage.wait_until_done()
    assert stage.audit() == faultless(sum(sent))


def test_a_second_instance_with_the_same_static_id_fences_the_first(pipeline):
    stage = pipeline(
        6, QUICK | {"kafka.delivery": "exactly-once", "kafka.consumer.group.instance.id": "a"}
    )
    with steady_input(stage) as sent:
        first = stage.start()
        wait_for_shares(stage, 1)
        stage.start()
        assert first.process.wait(60) == 1 and "fenced" in first.log.lower()
    stage.wait_until_done()
    assert stage.audit() == faultless(sum(sent))


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_stopping_in_the_middle_of_a_backlog_doubles_nothing(pipeline, cluster, delivery):
    stage = pipeline(3, {"kafka.delivery": delivery, "runtime.workers": 1})
    stage.write(keyed_records(100_000))
    instance = stage.start()
    wait_for(lambda: any(cluster.ends(stage.output).values()), "the first output")
    instance.stop()
    assert 0 < stage.lag() < 100_000
    stage.run_to_end()
    assert stage.audit() == faultless(100_000)
