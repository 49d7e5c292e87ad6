"""Measures Hyperspan and its peers on Apache Kafka, and prints Markdown tables. Linux only."""

import argparse
import json
import tempfile
from pathlib import Path

from support.cluster import Cluster
from support.product import ROOT, hyperspan

from . import latency, plot, throughput
from .variants import plain, platform
from .workload import Workload

# The peers' models are kept here from run to run.
FOLDER = ROOT / "target" / "bench"
ACCURATE_SENTENCES = 5000
PER_CPU = "words per CPU s"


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


def f1_on_test(model: str, genia: Path) -> float:
    report = hyperspan("evaluate", "--json", "--model", model, genia / "test.jsonl").stdout
    return float(json.loads(report)["overall"]["f1"])


def compare_with_peers(cluster: Cluster, workload: Workload, genia: Path, speed: float) -> None:
    peers = throughput.of_peers(cluster, workload, FOLDER)
    spancat, bert = (row[PER_CPU] for row in peers.values())
    print_table(
        "peer",
        {
            name: row | {"genia-fast is faster by": speed / row[PER_CPU]}
            for name, row in peers.items()
        },
    )
    print_table("one sentence", throughput.one_sentence(workload, FOLDER))
    accurate = str(ROOT / "models/genia-accurate")
    few = workload.first(ACCURATE_SENTENCES)
    [row] = throughput.through_kafka(cluster, few, {"": plain(accurate)}).values()
    print_table("model", {"genia-accurate": row | {"times the BERT tagger": row[PER_CPU] / bert}})
    spancat_f1 = json.loads((FOLDER / "spancat/scores.json").read_text())["test"]
    points = {
        "genia-fast": (speed, f1_on_test("genia-fast", genia)),
        "genia-accurate": (row[PER_CPU], f1_on_test(accurate, genia)),
        "spaCy spancat": (spancat, spancat_f1),
    }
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
    with (
        tempfile.TemporaryDirectory() as data,
        platform(Path(data), arguments.model) as (cluster, every_variant),
    ):
        for index, path in enumerate(arguments.text):
            workload, is_full = Workload.read(path), index == 0 and not arguments.quick
            few = {"tokens": plain(arguments.model), "tokens, news-fast": plain("news-fast")}
            rows = throughput.through_kafka(cluster, workload, every_variant if is_full else few)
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
                    cluster, workload, arguments.genia.resolve(), rows["tokens"][PER_CPU]
                )


main()
