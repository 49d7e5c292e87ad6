"""Three fresh topics, a group, and instances of `hyperspan run` between them."""

import json
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path

from .product import BINARY, ROOT, environment, hyperspan, mixed_texts, wait_for

DELIVERIES = ["at-least-once", "exactly-once"]
TEXTS = mixed_texts(2000)


class Instance:
    def __init__(self, arguments, options):
        self.log_file = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [BINARY, "run", *arguments],
            env=environment(options),
            cwd=ROOT / "tests",
            stderr=self.log_file,
        )

    @property
    def log(self):
        return Path(self.log_file.name).read_text()

    @property
    def is_running(self):
        return self.process.poll() is None

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log or not self.is_running, f"`{text}`")
        assert text in self.log, self.log

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def memory_mb(self, field="VmHWM"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


class Pipeline:
    def __init__(self, cluster, partitions=1, options=None, input=None, output=None, dead=None):
        """`input`, `output` and `dead` are topics' settings. `input` may also name a topic."""
        self.cluster = cluster
        self.input = input if isinstance(input, str) else cluster.topic("in", partitions, input)
        self.output = cluster.topic("out", partitions, output)
        self.dead = cluster.topic("dead", 1, dead)
        self.group = f"group-{self.output}"
        self.instances = []
        self.options = {
            "kafka.brokers": cluster.address,
            "kafka.group": self.group,
            "input.topics": self.input,
            "output.topic": self.output,
            "dead_letters.topic": self.dead,
        } | (options or {})

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        self.cluster.forget(self.group)
        for instance in self.instances:
            instance.kill()
        if error:
            print(self.logs())

    def logs(self):
        lines = (line for instance in self.instances for line in [*instance.log.splitlines(), ""])
        return "\n".join(line for line in lines if "dead letter" not in line)

    def start(self, *arguments, options=None):
        self.instances.append(Instance(arguments, self.options | (options or {})))
        return self.instances[-1]

    def run_to_end(self, options=None, succeeds=True):
        options = self.options | (options or {})
        return hyperspan("run", "--until-end", options=options, succeeds=succeeds).stderr

    def write(self, messages, settings=None):
        self.cluster.write(self.input, messages, settings)

    def lag(self):
        committed = self.cluster.committed(self.group, self.input)
        return sum(end - committed[index] for index, end in self.cluster.ends(self.input).items())

    def wait_until_done(self, seconds=120):
        try:
            wait_for(lambda: self.lag() == 0, "the lag to reach zero", seconds)
        except AssertionError as error:
            error.add_note(self.logs())
            raise

    def audit(self, skipped=()):
        """Compares the input with the outputs and dead letters, through their headers."""
        copies, latest, counts = Counter(), defaultdict(lambda: -1), Counter()
        for topic, prefix in ((self.output, "hyperspan.source"), (self.dead, "__connect.errors")):
            for message in self.cluster.stream(topic):
                headers = dict(message.headers())
                source, offset = (
                    int(headers[f"{prefix}.partition"]),
                    int(headers[f"{prefix}.offset"]),
                )
                copies[source, offset] += 1
                lane = (topic, message.partition(), source)
                counts["reordered"] += offset < latest[lane] and copies[source, offset] == 1
                latest[lane] = max(latest[lane], offset)
        for message in self.cluster.stream(self.input):
            if (message.partition(), message.offset()) in skipped:
                continue
            found = copies.pop((message.partition(), message.offset()), 0)
            counts.update(records=1, lost=found == 0, doubled=max(found - 1, 0))
        names = ("records", "lost", "doubled", "reordered")
        return {name: int(counts[name]) for name in names} | {"invented": len(copies)}


def faultless(records):
    return {"records": records, "lost": 0, "doubled": 0, "reordered": 0, "invented": 0}


def keyed_records(count, first=0, bad_every=None):
    for number in range(first, first + count):
        value = json.dumps({"id": number, "text": TEXTS[number % len(TEXTS)]})
        is_bad = bad_every and number % bad_every == 0
        yield {"key": str(number % 997), "value": value[:-1] if is_bad else value}


@contextmanager
def steady_input(stage, records_per_s=1000, codecs=("none",), burst_s=0.05):
    """Writes records, a few of them bad, until the block ends. Yields the counts written."""
    done, sent, failures = threading.Event(), [], []

    def write(number, codec):
        def records():
            began, count = time.monotonic(), 0
            time.sleep(burst_s * number / len(codecs))
            while not done.wait(burst_s):
                due = int((time.monotonic() - began) * records_per_s / len(codecs)) - count
                yield from keyed_records(due, count + number, bad_every=500)
                count += due
            sent.append(count)

        try:
            stage.write(records(), {"compression.type": codec, "linger.ms": burst_s * 250})
        except Exception as error:
            failures.append(error)

    writers = [threading.Thread(target=write, args=pair) for pair in enumerate(codecs)]
    for writer in writers:
        writer.start()
    try:
        yield sent
    finally:
        done.set()
        for writer in writers:
            writer.join()
    assert not failures
