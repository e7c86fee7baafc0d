"""The network encoder: a few small ReLU networks, trained side by side and averaged."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from sevscore.arrays import Floats, Integers
from sevscore_training.model.head import running_sum
from sevscore_training.model.inputs import Sample
from sevscore_training.model.layers import Activation, Chain, Dense, Layer, Ramps, Sum, chain, run

HIDDEN = (32, 32)
BATCH = 256
EPOCHS = 20
STEPS = (200, 6000)
LEARNING_RATE = 0.02
DECAY = 30.0
"""The weights' penalty when nothing is explained. It falls with the error, so clean data get a freer network."""
BLUR = 0.5
"""The noise on each number, in standard deviations, under which the blurred network learns."""
NEARLY_CERTAIN = 0.1
"""The share of the outcome's variance that is left unexplained."""
PLENTY = 40_000
"""With this many rows, one network is as good as several."""


def fit_network(sample: Sample) -> Layer:
    """The expected category, from 0 to 1."""
    return _Bag(sample, copies=3 if len(sample.x) < PLENTY else 1, blur=0).fit()


def fit_blurred(sample: Sample) -> Layer:
    """The expected category of patients with similar numbers: it still orders those whose own outcome is certain."""
    return _Bag(sample, copies=1, blur=BLUR).fit()


class _Bag:
    """All parameters lie in one vector, so that a step of Adam is a few operations whatever the networks' number."""

    def __init__(self, sample: Sample, copies: int, blur: float) -> None:
        self._random = torch.Generator().manual_seed(sample.seed)
        self._prepare = _standardiser(sample)
        self._x = torch.tensor(run(self._prepare, sample.x), dtype=torch.float32)
        self._at_least = torch.tensor(running_sum(sample.boundaries).T[sample.outcomes], dtype=torch.float32)
        self._noise = torch.tensor(blur * sample.numeric, dtype=torch.float32) if blur else None
        shares = running_sum(sample.boundaries) @ sample.counts / sample.counts.sum()
        self._variance = float(shares @ (1 - shares))
        self._unexplained = torch.ones(copies)

        limits = [_weight_limits(*pair) for pair in pairwise(_unit_directions(sample.directions))]
        weights = [self._normal(copies, *low.shape) * 0.7 / math.sqrt(len(low)) for low, _ in limits]
        biases = [self._normal(copies, 1, width) / 10 for width in HIDDEN]
        biases.append(torch.tensor(logit(shares), dtype=torch.float32).expand(copies, 1, -1))
        self._shapes = [part.shape for part in weights + biases]
        self._parameters = torch.cat([part.flatten(1) for part in weights + biases], 1)
        self._low, self._high = (
            torch.tensor(np.concatenate([pair[side].ravel() for pair in limits]), dtype=torch.float32)
            for side in (0, 1)
        )
        self._weights = self._parameters[:, : len(self._low)].clamp_(self._low, self._high)

    def fit(self) -> Layer:
        steps = int(np.clip(EPOCHS * len(self._x) // BATCH, *STEPS))
        self._train(steps)
        if self._unexplained.mean() < NEARLY_CERTAIN:
            self._train(3 * steps)  # There is little noise to overfit, and sharp boundaries take long to learn.
        weights, biases = ([part.double().numpy() for part in parts] for parts in self._unpack(self._parameters))
        copies, boundaries = len(self._parameters), self._at_least.shape[1]
        mean = Dense(np.full((boundaries, 1), 1 / (boundaries * copies)), np.zeros(1))
        *fence, scale = self._prepare.layers
        networks = []
        for copy in range(copies):
            layers = [scale]
            for weight, bias in zip(weights[:-1], biases, strict=False):
                layers += [Dense(weight[copy], bias[copy, 0]), Activation("Relu")]
            last = Dense(weights[-1][copy].repeat(boundaries, axis=1), biases[-1][copy, 0])
            networks.append(chain(*layers, last, Activation("Sigmoid"), mean))
        return chain(*fence, Sum(tuple(networks)))

    def _train(self, steps: int) -> None:
        """Adam on the cross-entropy of each "k or worse", at a rate that rises and then falls to 0."""
        rows, copies = len(self._x), len(self._parameters)
        batch = min(BATCH, rows)
        order = torch.cat([torch.randperm(rows, generator=self._random) for _ in range(steps * batch // rows + 1)])
        mean, square = torch.zeros_like(self._parameters), torch.zeros_like(self._parameters)
        for step, chosen in enumerate(torch.split(order, batch)[:steps], 1):
            x, at_least = self._x[chosen].expand(copies, -1, -1), self._at_least[chosen].expand(copies, -1, -1)
            if self._noise is not None:
                x = x + self._noise * self._normal(*x.shape)
            parameters = self._parameters.detach().requires_grad_()
            logits = self._logits(parameters, x)
            loss = binary_cross_entropy_with_logits(logits, at_least, reduction="sum")
            gradient = torch.autograd.grad(loss, parameters)[0].div_(batch * math.sqrt(at_least.shape[2]))

            error = (logits.detach().sigmoid() - at_least).square_().sum((1, 2))
            self._unexplained.lerp_(error / (batch * self._variance), 0.05)
            gradient[:, : len(self._low)].addcmul_(self._weights, self._unexplained[:, None], value=DECAY / rows)
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient.square_(), 0.01)
            rate = LEARNING_RATE * min(step / (0.1 * steps), (steps - step + 1) / (0.9 * steps))
            self._parameters.addcdiv_(mean, (square / (1 - 0.99**step)).sqrt_().add_(1e-8), value=-rate)
            self._weights.clamp_(self._low, self._high)

    def _logits(self, parameters: Tensor, x: Tensor) -> Tensor:
        weights, biases = self._unpack(parameters)
        for weight, bias in zip(weights[:-1], biases, strict=False):
            x = torch.baddbmm(bias, x, weight).relu_()
        return x.bmm(weights[-1]) + biases[-1]

    def _unpack(self, parameters: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        sizes = [shape[1:].numel() for shape in self._shapes]
        parts = [part.view(shape) for part, shape in zip(torch.split(parameters, sizes, 1), self._shapes, strict=True)]
        return parts[: len(parts) // 2], parts[len(parts) // 2 :]

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self._random)


def _standardiser(sample: Sample) -> Chain:
    """Fences in far outliers, which would squeeze everyone else together, then centres and scales."""
    low, high = np.quantile(sample.x[:PLENTY], [0.01, 0.99], axis=0)
    fenced, margin = sample.numeric & (high > low), (high - low) / 2
    low, high = np.where(fenced, (low - margin).clip(min=0), 0), np.where(fenced, (high + margin).clip(max=1), 1)
    fence = chain(Ramps(low, high)) if (high - low < 1).any() else chain()
    within = replace(sample.first(PLENTY), x=run(fence, sample.x[:PLENTY]))
    return chain(fence, Dense(np.diag(1 / within.spreads), -within.x.mean(axis=0) / within.spreads))


def _unit_directions(directions: Integers) -> list[Integers]:
    """For each layer's units: 1 or -1 if the unit only rises, or only falls, as a monotone feature gets worse.

    A unit marked 0 does not depend on those features. Both signs are needed, or only convex curves could be learned.
    """
    pattern = [0] if not directions.any() else [1, -1] if directions.all() else [1, -1, 0]
    return [directions, *(np.resize(pattern, width) for width in HIDDEN), np.array([1])]


def _weight_limits(sources: Integers, targets: Integers) -> tuple[Floats, Floats]:
    """The lowest and highest weights under which each target keeps its direction."""
    free, sign = (sources == 0)[:, None], np.outer(sources, targets)
    return np.where(free | (sign < 0), -np.inf, 0), np.where(free | (sign > 0), np.inf, 0)
