"""Writes a trained network as a bundle."""

import json
from pathlib import Path
from typing import Any

from . import _core
from .network import Network
from .network.tensors import Encode
from .tuning import Report

# How far another CPU's or GPU's rounding may move a start score.
NUDGE = 0.3
KNOWN_ANSWERS = 4
# Made up, so that a bundle never carries a sentence of the corpus, which may be private.
PROBES = (
    "The human IL-2 receptor alpha gene is silent in resting T cells.",
    "NF-κB binds the HIV-1 enhancer in Jurkat cells.",
    "c-fos mRNA",
    "Maria Okafor, who runs the Bank of Ghana, flew to New York on Monday.",
    "The University of Tokyo said that it would hire her.",
    "We saw no effect of aspirin on 12 patients with asthma.",
    "Paris",
    "!",
)


def answers(tagger: _core.Tagger, texts: list[str], encode: Encode) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = json.loads(tagger.answers(texts, encode))
    return found


def known_answers(network: Network, exported: Encode) -> list[dict[str, Any]]:
    """Probes whose mentions stay the same under a nudge, and with or without quantisation."""

    def spans(answer: dict[str, Any]) -> list[tuple[int, int, str]]:
        return [(m["byte_start"], m["byte_end"], m["label"]) for m in answer["mentions"]]

    tagger, bias, gate = network.tagger, network.tagger.start_bias, network.gate_logit
    nudged = []
    for nudge in (NUDGE, -NUDGE):
        tagger.start_bias, network.gate_logit = bias + nudge, gate - nudge
        nudged.append(answers(tagger, list(PROBES), network.score))
    tagger.start_bias, network.gate_logit = bias, gate
    outcomes = zip(answers(tagger, list(PROBES), exported), *nudged, strict=True)
    stable = [
        exact for exact, more, fewer in outcomes if spans(exact) == spans(more) == spans(fewer)
    ]
    return sorted(stable, key=lambda answer: -len(answer["mentions"]))[:KNOWN_ANSWERS]


def write_bundle(
    network: Network, graph: bytes, exported: Encode, name: str, dev_report: Report, folder: Path
) -> None:
    manifest = network.tagger.manifest(name, graph, json.dumps(known_answers(network, exported)))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _core.GRAPH_FILE).write_bytes(graph)
    (folder / _core.MANIFEST_FILE).write_text(manifest + "\n", encoding="utf-8")
    if network.tokenizer_json:
        (folder / _core.TOKENIZER_FILE).write_text(network.tokenizer_json, encoding="utf-8")
    (folder / "README.md").write_text(_card(name, dev_report), encoding="utf-8")


def _card(name: str, report: Report) -> str:
    row = "| {} | {precision:.1f} | {recall:.1f} | {f1:.1f} | {gold} |\n"
    groups = {**report["by_label"], "all labels": report["overall"]}
    return (
        f"# {name}\n\nA Hyperspan model. Exact-match scores on its dev data:\n\n"
        "| label | precision | recall | F1 | mentions |\n|---|---|---|---|---|\n"
    ) + "".join(row.format(label, **counts) for label, counts in groups.items())
