"""Rewrites a graph's large matrix products to run in 8 bits.

Each row of activations gets its own scale, so that a sentence's result does not depend on its
batch, as it does with ONNX Runtime's dynamic quantisation.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

SMALLEST_WEIGHTS = 100_000
# With 8 bits, sums of two products overflow on CPUs that have AVX2 but not VNNI.
WEIGHT_STEPS = 63


def quantise_products(model: onnx.ModelProto) -> None:
    graph = model.graph
    constants = {constant.name: constant for constant in graph.initializer}
    nodes: list[onnx.NodeProto] = []
    quantised: set[str] = set()

    def constant(name: str, value: NDArray[Any]) -> str:
        constants[name] = numpy_helper.from_array(value, name)
        return name

    def add(operator: str, inputs: list[str], output: str, domain: str | None = None) -> str:
        nodes.append(helper.make_node(operator, inputs, [output], domain=domain))
        return output

    step, zero = (
        constant("int8.step", np.array(1 / 127, "f")),
        constant("int8.zero", np.array(128, "u1")),
    )
    axis, tiny = (
        constant("int8.axis", np.array([-1], "i8")),
        constant("int8.tiny", np.array(1e-9, "f")),
    )
    for node in graph.node:
        stored = constants.get(node.input[1]) if node.op_type == "MatMul" else None
        if stored is None or len(stored.dims) != 2 or np.prod(stored.dims) < SMALLEST_WEIGHTS:
            nodes.append(node)
            continue
        (rows, _), [product] = node.input, node.output
        if rows not in quantised:
            quantised.add(rows)
            largest = add("ReduceMax", [add("Abs", [rows], f"{rows}.abs"), axis], f"{rows}.largest")
            scaled = add(
                "Div", [rows, add("Add", [largest, tiny], f"{rows}.scale")], f"{rows}.scaled"
            )
            add("QuantizeLinear", [scaled, step, zero], f"{rows}.int8")
        weights = numpy_helper.to_array(stored)
        scales = np.abs(weights).max(axis=0).clip(min=1e-9) / WEIGHT_STEPS
        steps = constant(f"{stored.name}.int8", (weights / scales).round().astype("i1"))
        factors = [f"{rows}.int8", steps, step, constant(f"{stored.name}.scales", scales), zero]
        unscaled = add("MatMulIntegerToFloat", factors, f"{product}.unscaled", "com.microsoft")
        add("Mul", [unscaled, f"{rows}.scale"], product)

    used = {name for node in nodes for name in node.input}
    kept = [stored for name, stored in constants.items() if name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
