"""An LSTM that trains on padded batches, which is fast, and exports as ONNX's own operator."""

import torch
from torch import Tensor, nn

from .tensors import rows

# PyTorch orders the gates input, forget, cell, output; ONNX input, output, forget, cell.
ONNX_GATE_ORDER = [0, 3, 1, 2]


class Lstm(nn.Module):
    def __init__(self, input_size: int, size: int, directions: int = 2) -> None:
        super().__init__()
        self.size = size
        self.passes = nn.ModuleList(nn.LSTM(input_size, size) for _ in range(directions))

    def forward(self, vectors: Tensor, lengths: Tensor | None = None) -> Tensor:
        """From [steps, batch, input] to [steps, directions, batch, size].

        A second direction needs `lengths`. No state depends on the padding that follows them.
        """
        steps, batch = vectors.shape[:2]
        if torch.onnx.is_in_onnx_export():
            return torch.onnx.ops.symbolic(
                "LSTM",
                (vectors, self.onnx_w, self.onnx_r, self.onnx_b)
                + (() if lengths is None else (lengths.int(),)),
                {
                    "hidden_size": self.size,
                    "direction": "forward" if lengths is None else "bidirectional",
                },
                dtype=vectors.dtype,
                shape=(steps, len(self.passes), batch, self.size),
            )
        states: list[Tensor] = [self.passes[0](vectors)[0]]
        if lengths is not None:
            step, column = (torch.arange(count, device=vectors.device) for count in (steps, batch))
            mirror = (lengths - 1 - step[:, None]).clamp(min=0) * batch + column
            backward = self.passes[1](rows(vectors.flatten(0, 1), mirror))[0]
            states.append(rows(backward.flatten(0, 1), mirror))
        return torch.stack(states, dim=1)

    def freeze(self) -> None:
        """Lays the weights out for export."""

        def stacked(name: str) -> Tensor:
            gates = (run.get_parameter(name).detach().unflatten(0, (4, -1)) for run in self.passes)
            return torch.stack([part[ONNX_GATE_ORDER].flatten(0, 1) for part in gates])

        self.onnx_w = nn.Buffer(stacked("weight_ih_l0"))
        self.onnx_r = nn.Buffer(stacked("weight_hh_l0"))
        self.onnx_b = nn.Buffer(torch.cat([stacked("bias_ih_l0"), stacked("bias_hh_l0")], dim=1))
