"""Words a second, through Kafka and through files."""

import re
import subprocess
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from support.cluster import Cluster
from support.pipeline import Pipeline
from support.product import BINARY, environment

from .usage import ONE_THREAD, Usage, measure, medians
from .variants import Variant
from .workload import Workload

PEERS = Path(__file__).parent / "peers"
PARTITIONS = 6
SPANCAT_SENTENCES = 1500
BERT_SENTENCES = 768

Rows = dict[str, dict[str, float]]


def peer(name: str, *arguments: object) -> str:
    command = [sys.executable, str(PEERS / f"{name}.py"), *map(str, arguments)]
    return subprocess.run(
        command, env=environment() | ONE_THREAD, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def filled_topic(cluster: Cluster, records: Iterable[str | bytes]) -> str:
    topic: str = cluster.topic("in", PARTITIONS)
    cluster.write(
        topic, ({"key": str(number), "value": value} for number, value in enumerate(records))
    )
    return topic


def speeds(usage: Usage, words: int) -> dict[str, float]:
    return {
        "words per CPU s": words / usage.cpu_s,
        "words per s": words / usage.wall_s,
        "peak MB": usage.peak_mb,
    }


def through_kafka(cluster: Cluster, workload: Workload, variants: Mapping[str, Variant]) -> Rows:
    def run(topic: str, options: Mapping[str, object]) -> Usage:
        stage = Pipeline(cluster, PARTITIONS, dict(options), input=topic)
        usage = measure([BINARY, "run", "--until-end", "--config", "/dev/null"], stage.options)
        if f"written={len(workload.texts)} " not in usage.log:
            raise RuntimeError(f"not every record was written: {usage.log}")
        return usage

    runs = {
        name: partial(run, filled_topic(cluster, records(workload)), options)
        for name, (records, options) in variants.items()
    }
    rows = {}
    for name, usage in medians(runs).items():
        [model_cpu_s] = re.findall(r"model_cpu_s=([\d.]+)", usage.log)
        outside = 100 * (1 - float(model_cpu_s) / usage.cpu_s)
        rows[name] = speeds(usage, workload.words) | {"% outside ONNX Runtime": outside}
    return rows


def through_files(workload: Workload, model: str, folder: Path) -> Rows:
    command = [
        BINARY,
        "annotate",
        "--model",
        model,
        workload.save(folder / "all.jsonl"),
        "--workers",
    ]
    runs = {
        f"file, {count} of 2 workers": partial(measure, [*command, str(count)]) for count in (1, 2)
    }
    return {name: speeds(usage, workload.words) for name, usage in medians(runs).items()}


def of_peers(cluster: Cluster, workload: Workload, folder: Path) -> Rows:
    spancat = peer(
        "spancat",
        "time",
        folder / "spancat",
        workload.first(SPANCAT_SENTENCES).save(folder / "few.jsonl"),
    )
    few = workload.first(BERT_SENTENCES)
    topics = filled_topic(cluster, few.records()), cluster.topic("out", PARTITIONS)
    bert_cpu_s = peer(
        "bert_tagger", "run", folder / "bert", cluster.address, *topics, len(few.texts)
    )
    return {
        "spaCy spancat, in memory": {"words per CPU s": float(spancat)},
        "BERT-base tagger, int8": {"words per CPU s": few.words / float(bert_cpu_s)},
    }


def one_sentence(workload: Workload, folder: Path) -> Rows:
    runs = {
        "hyperspan annotate": partial(
            measure, [BINARY, "annotate", workload.first(1).save(folder / "one.jsonl")]
        ),
        "spaCy": partial(
            measure,
            [sys.executable, PEERS / "spancat.py", "one", folder / "spancat", workload.texts[0]],
        ),
    }
    return {
        name: {"ms from start to exit": 1000 * usage.wall_s}
        for name, usage in medians(runs, 5).items()
    }
