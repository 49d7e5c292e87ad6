"""What goes into a network and what comes out. The core's `Batch` and `Scores` describe both."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

Inputs = dict[str, Tensor]
InputArrays = dict[str, NDArray[np.int64]]
ScoreArrays = tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.float32]]
Encode = Callable[[InputArrays], ScoreArrays]


class Scores(NamedTuple):
    positions: Tensor
    start: Tensor
    edges: Tensor

    def arrays(self) -> ScoreArrays:
        positions, start, edges = (part.detach().flatten().cpu().numpy() for part in self)
        return positions, start, edges


def rows(table: Tensor, indices: Tensor) -> Tensor:
    """`table[indices]`, in the form that exports as one plain Gather."""
    return functional.embedding(indices, table)
