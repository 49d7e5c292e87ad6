"""A frozen network as an ONNX graph."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import onnx
import onnxruntime
import torch

from .network import Network
from .network.tensors import InputArrays, ScoreArrays, Scores
from .quantise import quantise_products

# Which inputs share the size of which axis.
AXES = {
    "features": {0: "spellings"},
    "words": {0: "words"},
    "last": {0: "words"},
    "grid": {0: "longest", 1: "windows"},
    "lengths": {0: "windows"},
    "cells": {0: "words"},
    "pieces": {0: "windows", 1: "width"},
    "piece_mask": {0: "windows", 1: "width"},
    "piece_cells": {0: "words"},
}
EXAMPLE = ["one two two three four five six", "one two three seven", "one two"]


class Graph:
    """Runs a graph as the encoder that the core's tagger calls."""

    def __init__(self, graph: bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def score(self, arrays: InputArrays) -> ScoreArrays:
        positions, start, edges = (
            part.ravel() for part in self.session.run(Scores._fields, arrays)
        )
        return positions, start, edges


def export_graph(network: Network, quantise: bool) -> bytes:
    batches: list[InputArrays] = []

    def note(arrays: InputArrays) -> ScoreArrays:
        batches.append(arrays)
        return network.score(arrays)

    network.tagger.answers(EXAMPLE, note)
    example = network.inputs(batches[0])
    shapes = {"inputs": {name: AXES[name] for name in example}}
    return to_onnx(network, {"inputs": example}, shapes, list(example), Scores._fields, quantise)


def to_onnx(
    module: torch.nn.Module,
    example: dict[str, Any],
    shapes: dict[str, Any],
    inputs: Sequence[str],
    outputs: Sequence[str],
    quantise: bool,
) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            kwargs=example,
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=shapes,
            opset_version=20,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the machine that trained.
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    if quantise:
        quantise_products(model)
    return bytes(model.SerializeToString())
