"""The only broker goes away."""

import signal
import time
from contextlib import ExitStack

import pytest
from support.cluster import Cluster
from support.pipeline import DELIVERIES, Pipeline, faultless, keyed_records
from support.product import wait_for

RECORDS = 100_000


@pytest.fixture(scope="module")
def fragile(java, tmp_path_factory):
    with Cluster.started(tmp_path_factory.mktemp("kafka")) as cluster:
        yield cluster


@pytest.fixture
def stages(fragile):
    """A backlog for each delivery mode."""
    with ExitStack() as stack:
        options = ({"kafka.delivery": delivery, "runtime.workers": 1} for delivery in DELIVERIES)
        stages = [stack.enter_context(Pipeline(fragile, 3, given)) for given in options]
        for stage in stages:
            stage.write(keyed_records(RECORDS))
        yield stages


def kill_broker_under(stages, options=None):
    instances = [stage.start(options=options) for stage in stages]
    cluster = stages[0].cluster
    wait_for(lambda: all(any(cluster.ends(stage.output).values()) for stage in stages), "outputs")
    cluster.kill(1)
    return instances


def assert_nothing_lost(stages):
    at_least_once, exactly_once = (stage.audit() for stage in stages)
    assert at_least_once | {"doubled": 0} == exactly_once == faultless(RECORDS)


@pytest.mark.parametrize("seconds", [15, pytest.param(125, marks=pytest.mark.long)])
def test_an_outage_is_ridden_out(fragile, stages, seconds):
    instances = kill_broker_under(stages)
    time.sleep(seconds)
    fragile.revive(1)
    for stage, instance in zip(stages, instances, strict=True):
        stage.wait_until_done(300)
        instance.stop()
    assert_nothing_lost(stages)


def test_deadlines_end_the_process_and_nothing_is_lost(fragile, stages):
    brief = {"kafka.consumer.session.timeout.ms": 6000, "kafka.stop_deadline_s": 2}
    with Pipeline(fragile, options=brief) as empty:
        idle = empty.start(options={"kafka.stall_deadline_s": 8})
        stopped = empty.start()
        for instance in (idle, stopped):
            instance.wait_for_log("running")
        busy = kill_broker_under(stages, brief | {"kafka.stall_deadline_s": 8})
        unconnected = empty.start()
        unconnected.wait_for_log("still trying")
        unconnected.stop()
        backfill = empty.start("--until-end")
        backfill.wait_for_log("still trying")
        backfill.process.send_signal(signal.SIGTERM)
        assert backfill.process.wait(30) == 1 and "stopped before the end" in backfill.log
        stopped.process.send_signal(signal.SIGTERM)
        assert stopped.process.wait(30) == 0 or "kafka.stop_deadline_s" in stopped.log
        for instance in (idle, *busy):
            assert instance.process.wait(60) == 1 and "kafka.stall_deadline_s" in instance.log
    fragile.revive(1)
    for stage in stages:
        assert stage.lag() > 0
        stage.run_to_end(brief)
    assert_nothing_lost(stages)
