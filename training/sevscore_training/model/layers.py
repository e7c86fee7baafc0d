"""The pieces of a fitted model. Each runs in torch and writes itself as ONNX, both in double precision."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor

from sevscore.arrays import Floats, Integers
from sevscore_training.model.graph import GraphBuilder

BLOCK = 2048
# From up to this many columns, ONNX Runtime picks faster by a product with zeros and ones than by `Gather`.
NARROW = 100


class Layer(Protocol):
    """Maps (patients, columns) to (patients, other columns)."""

    def __call__(self, x: Tensor) -> Tensor: ...

    def write(self, graph: GraphBuilder, x: str) -> str: ...


def run(layer: Layer, values: Floats, rows: Integers | None = None) -> Floats:
    """A layer's output for the rows named, or for all. It works in blocks, so a wide layer needs little memory."""
    rows = np.arange(len(values)) if rows is None else rows
    blocks = (layer(torch.from_numpy(values[rows[start : start + BLOCK]])) for start in range(0, len(rows), BLOCK))
    first = next(blocks).numpy()
    output = np.empty((len(rows), first.shape[1]))
    output[:BLOCK] = first
    for start, block in zip(range(BLOCK, len(rows), BLOCK), blocks, strict=True):
        output[start : start + BLOCK] = block.numpy()
    return output


@dataclass(frozen=True)
class Dense:
    weights: Floats
    """(inputs, outputs)."""
    biases: Floats

    def __call__(self, x: Tensor) -> Tensor:
        return torch.addmm(torch.tensor(self.biases), x, torch.tensor(self.weights))

    def write(self, graph: GraphBuilder, x: str) -> str:
        return graph.add("Gemm", x, self.weights, self.biases)


def rescale(factor: float, shift: float = 0) -> Dense:
    """For one column."""
    return Dense(np.array([[factor]], float), np.array([shift], float))


@dataclass(frozen=True)
class Activation:
    op: Literal["Clip", "Relu", "Sigmoid", "Softmax"]
    """`Clip` is to between 0 and 1."""

    def __call__(self, x: Tensor) -> Tensor:
        match self.op:
            case "Clip":
                return x.clamp(0, 1)
            case "Relu":
                return x.relu()
            case "Sigmoid":
                return x.sigmoid()
            case "Softmax":
                return x.softmax(1)

    def write(self, graph: GraphBuilder, x: str) -> str:
        return graph.add("Clip", x, 0.0, 1.0) if self.op == "Clip" else graph.add(self.op, x)


@dataclass(frozen=True)
class Pick:
    """Some of the columns. One may be picked several times."""

    columns: Integers
    width: int | None = None
    """How many columns there are to pick from. Give it only where every value is finite."""

    def __call__(self, x: Tensor) -> Tensor:
        return x[:, torch.tensor(self.columns)]

    def write(self, graph: GraphBuilder, x: str) -> str:
        if self.width and self.width <= NARROW:
            return graph.add("MatMul", x, np.eye(self.width)[:, self.columns])
        # It gathers whole rows far faster than single values.
        rows = graph.add("Gather", graph.add("Transpose", x), self.columns.astype(np.int64))
        return graph.add("Transpose", rows)


@dataclass(frozen=True)
class Ramps:
    """Each output rises from 0 to 1 as its column passes from `start` to `end`, upward or downward."""

    start: Floats
    end: Floats

    @property
    def _slopes(self) -> Floats:
        return 1 / np.where(self.end != self.start, self.end - self.start, np.inf)

    def __call__(self, x: Tensor) -> Tensor:
        return (x - torch.tensor(self.start)).mul_(torch.tensor(self._slopes)).clamp_(0, 1)

    def write(self, graph: GraphBuilder, x: str) -> str:
        # Subtracting first keeps every digit of values that lie close together, far from 0.
        return graph.add("Clip", graph.add("Mul", graph.add("Sub", x, self.start), self._slopes), 0.0, 1.0)


@dataclass(frozen=True)
class Chain:
    layers: tuple[Layer, ...]

    def __call__(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return x

    def write(self, graph: GraphBuilder, x: str) -> str:
        for layer in self.layers:
            x = layer.write(graph, x)
        return x


def chain(*parts: Layer) -> Chain:
    """One layer after another, with neighbouring dense layers merged."""
    layers: list[Layer] = []
    for part in parts:
        for layer in part.layers if isinstance(part, Chain) else [part]:
            if isinstance(layer, Dense) and layers and isinstance(last := layers[-1], Dense):
                layers[-1] = Dense(last.weights @ layer.weights, last.biases @ layer.weights + layer.biases)
            elif isinstance(layer, Dense) and layers and isinstance(last := layers[-1], Sum):
                share = Dense(layer.weights, layer.biases / len(last.terms))
                layers[-1] = Sum(tuple(chain(term, share) for term in last.terms))
            else:
                layers.append(layer)
    return Chain(tuple(layers))


@dataclass(frozen=True)
class Sum:
    terms: tuple[Layer, ...]

    def __call__(self, x: Tensor) -> Tensor:
        return torch.stack([term(x) for term in self.terms]).sum(0)

    def write(self, graph: GraphBuilder, x: str) -> str:
        first, *others = (term.write(graph, x) for term in self.terms)
        return graph.add("Sum", first, *others) if others else first


def curve(knots: Floats, heights: Floats) -> Chain:
    """Piecewise-linear functions of one column, flat beyond the end knots. `heights` is (knots, outputs)."""
    widths = np.diff(knots)
    places = Dense(1 / widths[None], -knots[:-1] / widths)
    return chain(places, Activation("Clip"), Dense(np.diff(heights, axis=0), heights[0]))
