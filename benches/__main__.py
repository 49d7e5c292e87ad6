"""Measures Hyperspan and its peers on Apache Kafka, and prints Markdown tables. Linux only."""

import argparse
import json
import os
import tempfile
from contextlib import nullcontext
from pathlib import Path

from support.cluster import Cluster
from support.product import ROOT, hyperspan

from . import latency, plot, throughput
from .workload import Workload

# The peers' models are kept here from run to run.
FOLDER = ROOT / "target" / "bench"


def print_table(title: str, rows: throughput.Rows) -> None:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name, row in rows.items():
        cells = (f"{row[c]:,.{1 if row[c] < 100 else 0}f}" if c in row else "" for c in columns)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def prepare_peers(genia: Path) -> None:
    if not (FOLDER / "spancat/scores.json").exists():
        print("Training spancat. This takes half an hour, once.", flush=True)
        throughput.peer("spancat", "train", genia, FOLDER / "spancat")
    if not (FOLDER / "bert/int8.onnx").exists():
        throughput.peer("bert_tagger", "export", FOLDER / "bert")


def compare_with_peers(cluster: Cluster, workload: Workload, genia: Path, speed: float) -> None:
    peers = throughput.of_peers(cluster, workload, FOLDER)
    spancat, bert = (row["words per CPU s"] for row in peers.values())
    print_table(
        "peer",
        {
            name: row | {"genia-fast is faster by": speed / row["words per CPU s"]}
            for name, row in peers.items()
        },
    )
    print_table("one sentence", throughput.one_sentence(workload, FOLDER))
    f1 = json.loads(hyperspan("evaluate", "--json", genia / "test.jsonl").stdout)["overall"]["f1"]
    spancat_f1 = json.loads((FOLDER / "spancat/scores.json").read_text())["test"]
    points = {"genia-fast": (speed, f1), "spaCy spancat": (spancat, spancat_f1)}
    print_table("system", {name: {"GENIA test F1": point[1]} for name, point in points.items()})
    plot.draw(points, bert, FOLDER / "accuracy-speed.svg")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument(
        "text", type=Path, nargs="+", help="JSON Lines with `text`, or a folder of such .gz files"
    )
    parser.add_argument(
        "--genia", type=Path, help="the standard split; without it the peers are left out"
    )
    parser.add_argument("--model", default="genia-fast", help="for Hyperspan's own figures")
    parser.add_argument("--quick", action="store_true", help="only the speed through Kafka")
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    if arguments.genia:
        prepare_peers(arguments.genia.resolve())
    address = os.environ.get("TEST_BROKERS")
    with (
        tempfile.TemporaryDirectory() as data,
        nullcontext(Cluster(address)) if address else Cluster.started(data) as cluster,
    ):
        for index, path in enumerate(arguments.text):
            workload, is_full = Workload.read(path), index == 0 and not arguments.quick
            rows = throughput.through_kafka(cluster, workload, arguments.model, variants=is_full)
            if is_full:
                rows |= throughput.through_files(workload, arguments.model, FOLDER)
            print_table(
                f"{path.name}: {len(workload.texts):,} sentences, {workload.words:,} words", rows
            )
            if is_full:
                print_table(
                    f"{latency.RECORDS_PER_S} records a second",
                    latency.compare(cluster, workload.records()),
                )
            if is_full and arguments.genia:
                compare_with_peers(
                    cluster, workload, arguments.genia.resolve(), rows["tokens"]["words per CPU s"]
                )


main()
