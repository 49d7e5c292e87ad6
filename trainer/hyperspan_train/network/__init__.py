"""The network. Its forward pass, in evaluation mode, is the graph that a bundle holds.

Data flows through `spellings` (and `pretrained`), `context` and `spans`. A word only reads words
of its own window, so its scores do not depend on the rest of the batch.
"""

import json
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .. import _core
from ..recipe import Model, TrainerError, Training
from .context import LstmContext, NeighbourContext
from .lstm import Lstm
from .pretrained import Pretrained
from .spans import Scorer
from .spellings import Spellings
from .tensors import InputArrays, Inputs, ScoreArrays, Scores, rows

CHARACTERS_READ = 16


class Network(nn.Module):
    def __init__(self, model: Model, training: Training, labels: Sequence[str]) -> None:
        super().__init__()
        self.spellings = Spellings(model, training)
        self.pretrained = None
        if model.pretrained:
            self.pretrained = Pretrained(model.pretrained, model, training)
        size = self.spellings.size + (model.pretrained_size if model.pretrained else 0)
        self.input_dropout = nn.Dropout(training.input_dropout)
        self.context = (
            NeighbourContext(size) if model.is_linear else LstmContext(size, model.lstm_size)
        )
        self.dropout = nn.Dropout(training.dropout)
        # Most words plainly start no mention, and the gate spares them the scorer.
        self.gate = nn.Linear(self.context.size, 1)
        threshold = model.gate_threshold
        self.gate_logit = math.log(threshold / (1 - threshold)) if threshold else -math.inf
        self.scorer = Scorer(self.context.size, model, len(labels))
        self.tokenizer_json = self.pretrained.tokenizer_json if self.pretrained else ""
        self.tagger = self._tagger(model, labels)

    def encode(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Each word's state, and the logit that some mention starts at it."""
        vectors = rows(self.spellings(inputs["features"]), inputs["words"])
        if self.pretrained:
            vectors = torch.cat([vectors, self.pretrained(inputs)], dim=1)
        states = self.dropout(self.context(self.input_dropout(vectors), inputs))
        return states, self.gate(states).flatten()

    def forward(self, inputs: Inputs) -> Scores:
        states, gate = self.encode(inputs)
        scores: Scores = self.scorer(states, (gate > self.gate_logit).nonzero().flatten(), inputs)
        return scores

    def inputs(self, arrays: InputArrays) -> Inputs:
        return {
            name: torch.from_numpy(array).to(self.gate.weight.device)
            for name, array in arrays.items()
        }

    @torch.no_grad()
    def score(self, arrays: InputArrays) -> ScoreArrays:
        """The encoder that the core's tagger calls."""
        return self.forward(self.inputs(arrays)).arrays()

    def freeze(self) -> None:
        """Takes the form in which it is exported. It can no longer be trained."""
        for module in list(self.cpu().eval().modules()):
            if isinstance(module, Spellings | Pretrained | Lstm):
                module.freeze()

    def _tagger(self, model: Model, labels: Sequence[str]) -> _core.Tagger:
        characters = range(CHARACTERS_READ if model.character_lstm_size else 0)
        templates = [*model.templates, *({"character": place} for place in characters)]
        settings = {
            "labels": list(labels),
            "max_mention_words": model.mention_limit,
            "features": {"table_rows": model.table_rows, "templates": templates},
            "windows": {"max_words": model.window_words, "context_words": model.context_words},
            "pieces": self.pretrained.settings if self.pretrained else None,
            "start_bias": 0.0,
        }
        try:
            return _core.Tagger(json.dumps(settings), self.tokenizer_json)
        except ValueError as error:
            raise TrainerError(str(error)) from None
