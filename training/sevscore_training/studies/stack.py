"""Layers that hold many independent networks in one tensor: (networks, rows, units).

Networks this small spend their time on the overhead of a call, so eighty train in little more time than ten. Adam
treats each weight by itself, so under a sum of the networks' losses each learns exactly what it would alone.
"""

import torch
from torch import Tensor, nn


class Linear(nn.Module):
    def __init__(self, networks: int, inputs: int, outputs: int, gain: float = 1) -> None:
        """A gain of 1 starts the weights as `nn.Linear` does."""
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(gain * torch.empty(networks, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(networks, 1, outputs).uniform_(-bound, bound))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, rows, self.weight)


class BatchNorm(nn.Module):
    def __init__(self, networks: int, units: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(networks * units)

    def forward(self, rows: Tensor) -> Tensor:
        networks, size, units = rows.shape
        normed: Tensor = self.norm(rows.transpose(0, 1).reshape(size, networks * units))
        return normed.view(size, networks, units).transpose(0, 1)
