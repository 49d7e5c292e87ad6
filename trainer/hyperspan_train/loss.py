"""The training objective. The core computes the hypergraph's part of it, with its gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from . import _core
from .network import Network
from .network.tensors import Scores
from .recipe import Training

# The scorer also learns from words that miss the gate by this many logits, since new text is less
# clear-cut than the training set.
GATE_SLACK = 1.5
LIKELY_START = 0.05


class HypergraphLoss(torch.autograd.Function):
    """The softmax-margin loss, whose gradient is the marginals minus the gold counts."""

    @staticmethod
    def forward(
        context: Any,
        start: Tensor,
        edges: Tensor,
        positions: Tensor,
        batch: _core.GoldBatch,
        training: Training,
    ) -> Tensor:
        value, *gradients = batch.loss(
            Scores(positions, start, edges).arrays(),
            training.false_start_margin,
            training.missed_start_margin,
        )
        pairs = zip(gradients, (start, edges), strict=True)
        context.gradients = [
            torch.from_numpy(flat).to(like).view(like.shape) for flat, like in pairs
        ]
        return start.new_tensor(value)

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        return (*(upstream[0] * gradient for gradient in context.gradients), None, None, None)


def batch_loss(network: Network, batch: _core.GoldBatch, training: Training) -> Tensor:
    """The loss of the hypergraph and of the gate, for each word of a full batch."""
    inputs = network.inputs(batch.inputs())
    states, gate = network.encode(inputs)
    gold_starts = torch.from_numpy(batch.gold_starts()).to(gate.device)
    is_scored = (gold_starts > LIKELY_START) | (gate > network.gate_logit - GATE_SLACK)
    positions = is_scored.nonzero().flatten()
    scores = network.scorer(states, positions, inputs)
    loss: Tensor = HypergraphLoss.apply(scores.start, scores.edges, positions, batch, training)
    gate_loss = functional.binary_cross_entropy_with_logits(gate, gold_starts, reduction="sum")
    return (loss + gate_loss) / training.batch_padded_words
