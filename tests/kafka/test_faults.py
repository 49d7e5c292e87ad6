"""Three brokers and two or three instances under load, while things are killed at random.

Both delivery modes run side by side and meet the same faults.
"""

import random
import signal
import time
from collections import Counter
from contextlib import ExitStack

import pytest
from support.cluster import Cluster
from support.pipeline import DELIVERIES, Pipeline, faultless, keyed_records, steady_input
from support.product import wait_for

SESSION_S = 6
OPTIONS = {"runtime.workers": 1, "kafka.stop_deadline_s": 50}
CLASSIC = {
    "kafka.consumer.session.timeout.ms": SESSION_S * 1000,
    "kafka.consumer.heartbeat.interval.ms": 500,
}
GROUPS = {
    "cooperative": CLASSIC,
    "eager": CLASSIC | {"kafka.consumer.partition.assignment.strategy": "range"},
    "kip-848": {"kafka.consumer.group.protocol": "consumer"},
}
CODECS = ["gzip", "snappy", "lz4", "zstd"]
COMPACTED = {"cleanup.policy": "compact", "segment.ms": "200", "min.cleanable.dirty.ratio": "0"}


class Faults:
    def __init__(self, cluster, stages, seed):
        self.cluster, self.stages, self.rng = cluster, stages, random.Random(seed)
        self.live = {stage: [] for stage in stages}
        for _ in range(2):
            self.scale_up()

    def victims(self):
        return [live.pop(self.rng.randrange(len(live))) for live in self.live.values()]

    def scale_up(self):
        for stage, live in self.live.items():
            live.append(
                stage.start(options={"kafka.producer.compression.type": self.rng.choice(CODECS)})
            )
        for live in self.live.values():
            live[-1].wait_for_log("running")

    def scale(self):
        if len(self.live[self.stages[0]]) == 2:
            return self.scale_up()
        for victim in self.victims():
            victim.stop()

    def kill(self):
        for victim in self.victims():
            victim.kill()
        self.scale_up()

    def freeze(self):
        victims = self.victims()
        for victim in victims:
            victim.process.send_signal(signal.SIGSTOP)
        # Past the session's timeout, and half of the time past the transaction's too.
        time.sleep(SESSION_S + self.rng.uniform(1, 9))
        for victim, live in zip(victims, self.live.values(), strict=True):
            victim.process.send_signal(signal.SIGCONT)
            live.append(victim)

    def kill_leader(self):
        stage = self.rng.choice(self.stages)
        topic = self.rng.choice([stage.input, stage.output, "__transaction_state"])
        self.bounce(
            self.rng.choice(
                list(self.cluster.metadata(topic).topics[topic].partitions.values())
            ).leader
        )

    def kill_coordinator(self):
        self.bounce(self.cluster.coordinator(self.rng.choice(self.stages).group))

    def bounce(self, broker):
        self.cluster.kill(broker)
        time.sleep(self.rng.uniform(3, 8))
        self.cluster.revive(broker)

        def is_in_sync():
            topics = self.cluster.metadata().topics.values()
            return all(len(p.isrs) == 3 for topic in topics for p in topic.partitions.values())

        wait_for(is_in_sync, "the replicas")

    def wait_for_progress(self):
        for stage, live in self.live.items():
            before = self.cluster.committed(stage.group, stage.input)

            def has_moved(stage=stage, live=live, before=before):
                for instance in live:
                    assert instance.is_running, instance.log
                now = self.cluster.committed(stage.group, stage.input)
                return all(now[index] > offset for index, offset in before.items())

            wait_for(has_moved, "progress on every partition")


def write_history(stage):
    """Starts the input with the gaps that compaction and transactions leave.

    Returns the count of records, and the gaps. Each replica is compacted in its own time, so a
    later leader may still have records there. The stages are past them before the first fault.
    """
    producer = stage.cluster.producer({"transactional.id": stage.input})
    producer.init_transactions()
    for number in range(6):
        producer.begin_transaction()
        for record in keyed_records(1000, 1000 * number):
            producer.produce(stage.input, **record)
        producer.flush()
        (producer.commit_transaction if number % 2 else producer.abort_transaction)()
        time.sleep(0.25)
    wait_for(lambda: len(stage.cluster.read(stage.input)) < 3000, "compaction")
    # The audit needs the rest of the input whole.
    stage.cluster.configure(stage.input, {"cleanup.policy": "delete", "segment.ms": "86400000"})
    time.sleep(2)
    left = {(message.partition(), message.offset()) for message in stage.cluster.read(stage.input)}
    ends = stage.cluster.ends(stage.input)
    return len(left), {(index, at) for index, end in ends.items() for at in range(end)} - left


def endure(folder, group, rounds, records_per_s, seed):
    with Cluster.started(folder, 3) as cluster, ExitStack() as stack:
        options = (OPTIONS | GROUPS[group] | {"kafka.delivery": mode} for mode in DELIVERIES)
        first = stack.enter_context(Pipeline(cluster, 6, next(options), input=COMPACTED))
        stages = [
            first,
            stack.enter_context(Pipeline(cluster, 6, next(options), input=first.input)),
        ]
        history, gaps = write_history(first)
        with steady_input(first, records_per_s, CODECS, burst_s=1) as sent:
            faults, done = Faults(cluster, stages, seed), Counter()
            kinds = [
                faults.kill,
                faults.freeze,
                faults.scale,
                faults.kill_leader,
                faults.kill_coordinator,
            ]
            for fault in faults.rng.sample(kinds * rounds, len(kinds) * rounds):
                faults.wait_for_progress()
                time.sleep(faults.rng.uniform(0, 1))
                fault()
                done[fault.__name__] += 1
                print(time.strftime("%X"), fault.__name__, flush=True)
            faults.wait_for_progress()
        for stage in stages:
            stage.wait_until_done(600)
        at_least_once, exactly_once = (stage.audit(skipped=gaps) for stage in stages)
        print(
            f"\n{group}: {dict(done)}\nat least once {at_least_once}\nexactly once {exactly_once}"
        )
        assert at_least_once | {"doubled": 0} == exactly_once == faultless(history + sum(sent))
        return sum(sent)


def test_faults(java, tmp_path):
    endure(tmp_path, "cooperative", rounds=1, records_per_s=1000, seed=1)


@pytest.mark.long
def test_many_faults(java, tmp_path):
    runs = [("cooperative", 4), ("kip-848", 4), ("eager", 2)]
    records = [
        endure(tmp_path, group, rounds, 2200, seed) for seed, (group, rounds) in enumerate(runs)
    ]
    assert sum(records) >= 1_000_000
