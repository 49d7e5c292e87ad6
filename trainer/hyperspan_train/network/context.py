"""A state for each word, from the words around it in its own window."""

import torch
from torch import Tensor, nn

from .lstm import Lstm
from .tensors import Inputs, rows

NEIGHBOURS = (-2, -1, 0, 1, 2)


class LstmContext(nn.Module):
    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.lstm = Lstm(input_size, size)
        self.size = 2 * size

    def forward(self, vectors: Tensor, inputs: Inputs) -> Tensor:
        states = self.lstm(rows(vectors, inputs["grid"]), inputs["lengths"])
        cells, batch = inputs["cells"], states.shape[2]
        forward = 2 * cells - cells.fmod(batch)
        return rows(states.flatten(0, 2), torch.stack([forward, forward + batch], dim=1)).flatten(1)


class NeighbourContext(nn.Module):
    """The vectors of five words side by side, with zeros past the ends. It has no weights."""

    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.size = len(NEIGHBOURS) * input_size

    def forward(self, vectors: Tensor, inputs: Inputs) -> Tensor:
        last, count = inputs["last"][:, None], vectors.shape[0]
        wanted = torch.arange(count, device=last.device)[:, None] + last.new_tensor(NEIGHBOURS)
        places = wanted.clamp(0, count - 1)
        is_inside = (places == wanted) & (rows(last, places)[..., 0] == last)
        return (rows(vectors, places) * is_inside[..., None]).flatten(1)
