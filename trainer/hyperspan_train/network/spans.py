"""The hypergraph's edge scores for the spans that start at given words."""

import torch
from torch import Tensor, nn

from ..recipe import Model
from .lstm import Lstm
from .tensors import Inputs, Scores, rows

WIDTH_EMBEDDINGS = 32


class SummedSpans(nn.Module):
    """relu(first word + last word + mean of the words + width)."""

    def __init__(self, input_size: int, model: Model) -> None:
        super().__init__()
        self.size = model.span_size
        self.first_word = nn.Linear(input_size, self.size)
        self.last_word = nn.Linear(input_size, self.size, bias=False)
        self.any_word = nn.Linear(input_size, self.size, bias=False)
        self.widths = nn.Parameter(torch.zeros(WIDTH_EMBEDDINGS, self.size))
        self.activate = nn.Identity() if model.is_linear else nn.ReLU()

    def forward(self, states: Tensor, first: Tensor, ends: Tensor) -> Tensor:
        reach = torch.arange(ends.shape[1], device=states.device)
        hidden: Tensor = self.activate(
            rows(self.any_word(states), ends).cumsum(1) * (1.0 / (reach[:, None] + 1))
            + rows(self.last_word(states), ends)
            + rows(self.widths, reach.clamp(max=WIDTH_EMBEDDINGS - 1))
            + self.first_word(first)[:, None]
        )
        return hidden


class LstmSpans(nn.Module):
    """The paper's: the last states of a second LSTM that reads the span in each direction."""

    def __init__(self, input_size: int, model: Model) -> None:
        super().__init__()
        self.size = 2 * model.span_size
        self.rightward = Lstm(input_size, model.span_size, directions=1)
        self.leftward = Lstm(input_size, model.span_size, directions=1)

    def forward(self, states: Tensor, first: Tensor, ends: Tensor) -> Tensor:
        count = states.shape[0]
        reach = torch.arange(ends.shape[1], device=states.device)
        # ONNX Runtime's LSTM crashes on an empty batch, so one spare span always goes along.
        spare = torch.cat([(reach * 0)[None], ends])
        rightward = self.rightward(rows(states, spare.T))[:, 0].transpose(0, 1)[1:]
        # One run leftward from each word serves every span that ends there.
        before = (torch.arange(count, device=states.device) - reach[:, None]).clamp(min=0)
        leftward = self.leftward(rows(states, before)).flatten(0, 2)
        return torch.cat([rightward, rows(leftward, (ends - ends[:, :1]) * count + ends)], dim=2)


class Scorer(nn.Module):
    def __init__(self, input_size: int, model: Model, labels: int) -> None:
        super().__init__()
        self.labels = labels
        self.limit = model.mention_limit
        self.spans = (LstmSpans if model.spans == "lstm" else SummedSpans)(input_size, model)
        self.start = nn.Linear(input_size, labels)
        self.edges = nn.Linear(self.spans.size, 2 * labels)
        self.is_independent = model.decoder == "independent"
        # Most spans are no mention. A network that must first learn so gets huge gradients, which
        # Adam remembers for thousands of steps.
        nn.init.constant_(self.start.bias, -3.0)
        nn.init.constant_(self.edges.bias, -5.0 if self.is_independent else -1.0)

    def forward(self, states: Tensor, positions: Tensor, inputs: Inputs) -> Scores:
        reach = torch.arange(self.limit or inputs["grid"].shape[0], device=states.device)
        ends = torch.minimum(positions[:, None] + reach, rows(inputs["last"][:, None], positions))
        first = rows(states, positions)
        start = self.start(first)
        edges = self.edges(self.spans(states, first, ends)).unflatten(2, (self.labels, 2))
        if self.is_independent:
            # With only stop scores, the hypergraph is a product of one yes-or-no choice a span.
            return Scores(positions, start * 0, edges * edges.new_tensor([1, 0]))
        return Scores(positions, start, edges)

    @torch.no_grad()
    def scale(self, factor: float) -> None:
        """Multiplies every score, which changes the marginals but not the best hyperpath."""
        for weights in (*self.start.parameters(), *self.edges.parameters()):
            weights.mul_(factor)
