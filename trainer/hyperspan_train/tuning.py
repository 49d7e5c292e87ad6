"""Scores on dev data, and the two numbers that are chosen there once training is over."""

import json
from typing import Any

import numpy as np

from . import _core
from .network import Network
from .network.tensors import Encode, InputArrays, ScoreArrays

START_BIASES = [step / 4 for step in range(-12, 13)]
# F1 is flat and noisy near its peak, so each bias is judged together with its neighbours.
SMOOTHING = (1, 2, 3, 2, 1)
SCORE_FACTORS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3)

Report = dict[str, Any]


def evaluate(tagger: _core.Tagger, corpus: _core.Corpus, encode: Encode) -> Report:
    report: Report = json.loads(tagger.evaluate(corpus, encode))
    return report


def describe(report: Report) -> str:
    return "P {precision:.2f} R {recall:.2f} F1 {f1:.2f}".format(**report["overall"])


def tune(network: Network, dev: _core.Corpus) -> None:
    """Sets the start bias that gives the best F1, then scales the scores to be calibrated."""
    tagger, scored = network.tagger, list[ScoreArrays]()

    def record(arrays: InputArrays) -> ScoreArrays:
        scored.append(network.score(arrays))
        return scored[-1]

    def replay(bias: float, factor: float) -> Report:
        tagger.start_bias = bias * factor
        scaled = ((positions, start * factor, edges * factor) for positions, start, edges in scored)
        return evaluate(tagger, dev, lambda _: next(scaled))

    evaluate(tagger, dev, record)
    f1s = [replay(bias, 1.0)["overall"]["f1"] for bias in START_BIASES]
    smoothed = np.convolve(f1s, SMOOTHING, mode="valid")
    best = np.flatnonzero(smoothed == smoothed.max())
    bias = START_BIASES[best[len(best) // 2] + len(SMOOTHING) // 2]
    factor = min(SCORE_FACTORS, key=lambda factor: replay(bias, factor)["calibration_error"])
    network.scorer.scale(factor)
    tagger.start_bias = round(bias * factor, 4)
