"""Writes a trained network as a bundle."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch

from . import _core
from .model import Inputs, Network, Scores
from .train import EVALUATION_PADDED_WORDS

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


def export_graph(network: Network) -> bytes:
    words = torch.arange(5)
    features = torch.zeros(3, len(network.model.templates), dtype=torch.int64)
    example = Inputs(features, words % 3, words * 0, words * 0 + 4)
    by_word = {0: torch.export.Dim("words")}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            tuple(example),
            input_names=Inputs._fields,
            output_names=Scores._fields,
            dynamic_shapes=({0: torch.export.Dim("spellings")}, by_word, by_word, by_word),
            opset_version=20,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the machine that trained.
    graph = model.graph
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
    return bytes(model.SerializeToString())


def answers(network: Network, texts: list[str]) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = json.loads(
        _core.answers(network.settings(), texts, EVALUATION_PADDED_WORDS, network.score)
    )
    return found


def known_answers(network: Network) -> list[dict[str, Any]]:
    """Probes whose mentions stay the same under a nudge, since devices round differently."""
    bias, gate = network.start_bias, network.gate_logit
    outcomes = []
    for nudge in (0.05, -0.05, 0.0):
        network.start_bias, network.gate_logit = bias + nudge, gate - nudge
        outcomes.append(answers(network, list(PROBES)))
    stable = [exact for more, fewer, exact in zip(*outcomes, strict=True) if more == fewer]
    return sorted(stable, key=lambda answer: -len(answer["mentions"]))[:KNOWN_ANSWERS]


def write_bundle(network: Network, name: str, dev_report: dict[str, Any], folder: Path) -> None:
    graph = export_graph(network)
    manifest = _core.manifest(name, network.settings(), graph, json.dumps(known_answers(network)))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _core.GRAPH_FILE).write_bytes(graph)
    (folder / _core.MANIFEST_FILE).write_text(manifest + "\n", encoding="utf-8")
    (folder / "README.md").write_text(_card(name, dev_report), encoding="utf-8")


def _card(name: str, report: dict[str, Any]) -> str:
    row = "| {} | {precision:.1f} | {recall:.1f} | {f1:.1f} | {gold} |\n"
    groups = {**report["by_label"], "all labels": report["overall"]}
    return (
        f"# {name}\n\nA Hyperspan model. Exact-match scores on its dev data:\n\n"
        "| label | precision | recall | F1 | mentions |\n|---|---|---|---|---|\n"
    ) + "".join(row.format(label, **counts) for label, counts in groups.items())
