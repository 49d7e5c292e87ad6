"""The network. Its forward pass, in evaluation mode, is the graph that a bundle holds.

Sentences lie end to end with no padding, and a word only ever reads words of its own window, so
its scores do not depend on the rest of the batch.
"""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from .recipe import Model, Training

ScoreArrays = tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.float32]]

WIDTH_EMBEDDINGS = 32


class Inputs(NamedTuple):
    """The core's `Batch`."""

    features: Tensor
    words: Tensor
    first: Tensor
    last: Tensor


class Scores(NamedTuple):
    """The core's `Scores`."""

    positions: Tensor
    start: Tensor
    edges: Tensor

    def arrays(self) -> ScoreArrays:
        positions, start, edges = (part.detach().flatten().cpu().numpy() for part in self)
        return positions, start, edges


def rows(table: Tensor, indices: Tensor) -> Tensor:
    """`table[indices]`, in the form that exports as one plain Gather."""
    return functional.embedding(indices, table)


class HashedEmbedding(nn.Module):
    """A spelling's vector is the sum of one table row for each feature."""

    def __init__(self, model: Model, training: Training) -> None:
        super().__init__()
        # Rows start small, so one that training never touches adds little noise to a new word.
        self.table = nn.Parameter(0.01 * torch.randn(model.table_rows, model.word_size))
        self.scale = 1.0
        self.feature_dropout = training.feature_dropout
        self.word_dropout = training.word_dropout
        whole = [template in ("exact", "lower", "stem") for template in model.templates]
        self.names_word = nn.Buffer(torch.tensor(whole), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return rows(self.table, features).float().sum(1) * self.scale
        # Hiding all that names a word teaches the network to cope with words that it has not seen.
        hidden = torch.rand(len(features), 1, device=features.device) < self.word_dropout
        kept = functional.dropout((~(hidden & self.names_word)).float(), self.feature_dropout)
        return functional.embedding_bag(features, self.table, mode="sum", per_sample_weights=kept)

    def quantise(self) -> None:
        """Stores the table in 8 bits. It can no longer be trained."""
        self.scale = self.table.abs().max().item() / 127
        steps = (self.table / self.scale).round().to(torch.int8)
        self.table = nn.Parameter(steps, requires_grad=False)


class Convolution(nn.Module):
    """A residual layer over each word and the two that lie `dilation` places from it."""

    def __init__(self, size: int, dilation: int, dropout: float) -> None:
        super().__init__()
        self.dilation = dilation
        self.layers = nn.Sequential(
            nn.Linear(3 * size, size), nn.BatchNorm1d(size), nn.ReLU(), nn.Dropout(dropout)
        )

    def forward(self, states: Tensor, neighbours: Tensor) -> Tensor:
        update: Tensor = self.layers(rows(states, neighbours).flatten(1))
        return states + update


class SpanScorer(nn.Module):
    """Scores a span's edges from relu(first word + last word + mean of its words + width)."""

    def __init__(self, model: Model, labels: int) -> None:
        super().__init__()
        self.labels = labels
        self.limit = model.mention_limit
        self.first_word = nn.Linear(model.word_size, model.span_size + labels)
        self.last_word = nn.Linear(model.word_size, model.span_size, bias=False)
        self.any_word = nn.Linear(model.word_size, model.span_size, bias=False)
        self.widths = nn.Parameter(torch.zeros(WIDTH_EMBEDDINGS, model.span_size))
        self.edges = nn.Linear(model.span_size, 2 * labels)

    def forward(self, states: Tensor, positions: Tensor, inputs: Inputs) -> Scores:
        width = self.limit or (inputs.last - inputs.first).max().item() + 1
        reach = torch.arange(width, device=states.device)
        ends = torch.minimum(positions[:, None] + reach, rows(inputs.last[:, None], positions))
        first = self.first_word(rows(states, positions))
        hidden = (
            rows(self.any_word(states), ends).cumsum(1) * (1.0 / (reach[:, None] + 1))
            + rows(self.last_word(states), ends)
            + rows(self.widths, reach.clamp(max=WIDTH_EMBEDDINGS - 1))
            + first[:, None, self.labels :]
        )
        edges = self.edges(hidden.relu()).unflatten(2, (self.labels, 2))
        return Scores(positions, first[:, : self.labels], edges)


class Network(nn.Module):
    """Embedding, dilated convolutions, a gate that picks likely starts, and the span scorer."""

    def __init__(self, model: Model, training: Training, labels: Sequence[str]) -> None:
        super().__init__()
        self.model = model
        self.labels = list(labels)
        self.start_bias = 0.0
        self.embedding = HashedEmbedding(model, training)
        self.input_dropout = nn.Dropout(training.input_dropout)
        self.convolutions = nn.ModuleList(
            Convolution(model.word_size, dilation, training.dropout) for dilation in model.dilations
        )
        self.normalise = nn.LayerNorm(model.word_size)
        self.dropout = nn.Dropout(training.dropout)
        self.gate = nn.Linear(model.word_size, 1)
        self.gate_logit = math.log(model.gate_threshold / (1 - model.gate_threshold))
        self.scorer = SpanScorer(model, len(labels))

    def encode(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Each word's state, and the logit that some mention starts at it."""
        spellings = self.normalise(self.embedding(inputs.features))
        states = self.input_dropout(rows(spellings, inputs.words))
        here = torch.arange(inputs.words.shape[0], device=states.device)
        # At the ends of a window, the outermost word stands in for those beyond it.
        neighbours = {
            step: torch.stack(
                [torch.maximum(here - step, inputs.first), here, torch.minimum(here + step, inputs.last)],
                dim=1,
            )
            for step in self.model.dilations
        }
        for convolution in self.convolutions:
            states = convolution(states, neighbours[convolution.dilation])
        states = self.dropout(states)
        return states, self.gate(states).flatten()

    def forward(self, features: Tensor, words: Tensor, first: Tensor, last: Tensor) -> Scores:
        inputs = Inputs(features, words, first, last)
        states, gate = self.encode(inputs)
        scores: Scores = self.scorer(states, (gate > self.gate_logit).nonzero().flatten(), inputs)
        return scores

    def inputs(self, arrays: Sequence[NDArray[np.int64]]) -> Inputs:
        features, *rest = (torch.from_numpy(array).to(self.gate.weight.device) for array in arrays)
        return Inputs(features.view(-1, len(self.model.templates)), *rest)

    @torch.no_grad()
    def score(self, arrays: Sequence[NDArray[np.int64]]) -> ScoreArrays:
        """The encoder that the core's tagger calls."""
        return self.eval().forward(*self.inputs(arrays)).arrays()

    def settings(self) -> str:
        """The core's `Settings`, as JSON."""
        model = self.model
        return json.dumps(
            {
                "labels": self.labels,
                "max_mention_words": model.mention_limit,
                "features": {"table_rows": model.table_rows, "templates": model.templates},
                "windows": {"max_words": model.window_words, "context_words": model.context_words},
                "start_bias": self.start_bias,
            }
        )
