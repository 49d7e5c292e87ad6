"""A vector for each distinct spelling in a batch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..recipe import Model, Training
from .lstm import Lstm
from .tensors import rows


class Spellings(nn.Module):
    """The sum of one table row for each feature, and optionally a character LSTM's last states."""

    def __init__(self, model: Model, training: Training) -> None:
        super().__init__()
        # Rows start small, so one that training never touches adds little noise to a new word.
        self.table = nn.Parameter(0.01 * torch.randn(model.table_rows, model.word_size))
        self.scale = 1.0
        self.feature_dropout = training.feature_dropout
        self.word_dropout = training.word_dropout
        whole = [template in ("exact", "lower", "stem") for template in model.templates]
        self.names_word = nn.Buffer(torch.tensor(whole), persistent=False)
        self.normalise = nn.Identity() if model.is_linear else nn.LayerNorm(model.word_size)
        self.size = model.word_size + 2 * model.character_lstm_size
        self.characters = None
        if model.character_lstm_size:
            self.characters = Lstm(model.word_size, model.character_lstm_size)

    def forward(self, features: Tensor) -> Tensor:
        if self.characters is None:
            return self._sum(features)
        summed, characters = (
            features[:, : len(self.names_word)],
            features[:, len(self.names_word) :],
        )
        lengths = (characters > 0).sum(1).clamp(min=1)
        states = self.characters(self.normalise(self._rows(characters.T)), lengths)
        count = features.shape[0]
        last = (lengths - 1) * count + torch.arange(count, device=features.device)
        forward = rows(states[:, 0].flatten(0, 1), last)
        return torch.cat([self._sum(summed), forward, states[0, 1]], dim=1)

    def _rows(self, features: Tensor) -> Tensor:
        return rows(self.table, features).float() * self.scale

    def _sum(self, features: Tensor) -> Tensor:
        if self.training:
            # Hiding all that names a word teaches the network to cope with new words.
            hidden = torch.rand(len(features), 1, device=features.device) < self.word_dropout
            kept = functional.dropout((~(hidden & self.names_word)).float(), self.feature_dropout)
            total = functional.embedding_bag(
                features, self.table, mode="sum", per_sample_weights=kept
            )
        else:
            total = rows(self.table, features).float().sum(1) * self.scale
        normalised: Tensor = self.normalise(total)
        return normalised

    def freeze(self) -> None:
        """Stores the table in 8 bits."""
        self.scale = self.table.abs().max().item() / 127
        steps = (self.table / self.scale).round().to(torch.int8)
        self.table = nn.Parameter(steps, requires_grad=False)
