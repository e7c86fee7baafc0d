"""The network encoder: a small ReLU network beside a linear path.

It gives an unbounded score s, and minimises the cross-entropy of every event "worse than category k" under the
cumulative logit of `ordinal.py`, plus weight decay.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from sevscore.arrays import Floats, Integers
from sevscore_training.model.inputs import Sample
from sevscore_training.model.layers import Activation, Chain, Dense, Layer, Ramps, Sum, chain, run
from sevscore_training.model.ordinal import centre_of, even_cuts

# These are the units of each hidden layer. From `PLENTY` of rows, a second layer pays.
SHALLOW, DEEP = (64,), (32, 32)
PLENTY = 10_000
# So many rows are enough to centre and scale the inputs.
SCALING_ROWS = 40_000
BATCH = 256
EPOCHS = 10
FEWEST_STEPS, MOST_STEPS = 120, 4000
LEARNING_RATE = 0.03
# This is the weights' penalty when nothing is explained. It falls with the square of the unexplained share, so that
# clean data get a free network, and noisy data one that hardly depends on its seed.
DECAY = 35.0
# The linear path bears this share of it, so that a trend goes on where no patient near a cut holds it up.
LINEAR_DECAY = 0.05
# The outcome is nearly certain when less than this share of its variance is left unexplained.
NEARLY_CERTAIN = 0.1
# This noise is in standard deviations of each number.
JITTER = 0.3


class Network(nn.Module):
    def __init__(self, directions: Integers, cuts: Floats, widths: Sequence[int], random: torch.Generator) -> None:
        super().__init__()
        units = _unit_directions(directions, widths)
        limits = [_weight_limits(*pair) for pair in pairwise(units)]
        self.weights = nn.ParameterList(
            torch.randn(low.shape, generator=random) * 0.7 / math.sqrt(len(low)) for low, _ in limits
        )
        self.biases = nn.ParameterList(torch.randn(width, generator=random) / 10 for width in widths)
        self.linear = nn.Parameter(torch.zeros(len(directions), 1))
        self.cuts = nn.Parameter(torch.tensor(cuts, dtype=torch.float32))
        self.log_softness = nn.Parameter(torch.zeros(1))
        """How much flatter the log odds are for a copy with noise, so that those leave the boundaries sharp."""
        limits.append(_weight_limits(units[0], units[-1]))
        self._limited = [*zip([*self.weights, self.linear], limits, strict=True)] if directions.any() else []
        self.keep_monotone()

    def forward(self, x: Tensor) -> Tensor:
        """From inputs (rows, columns) to the log odds (rows, boundaries) of being worse than each category."""
        *hidden, last = self.weights
        units = x
        for weight, bias in zip(hidden, self.biases, strict=True):
            units = torch.addmm(bias, units, weight).relu()
        return torch.addmm(x @ self.linear, units, last) - self.cuts

    def keep_monotone(self) -> None:
        for weight, (low, high) in self._limited:
            weight.detach().clamp_(low, high)

    def score(self, standardise: Dense, counts: Floats) -> Layer:
        *hidden, last = map(_as_array, self.weights)
        layers: list[Layer] = [standardise]
        for weight, bias in zip(hidden, self.biases, strict=True):
            layers += [Dense(weight, _as_array(bias)), Activation("Relu")]
        centre = centre_of(_as_array(self.cuts), counts)
        linear = chain(standardise, Dense(_as_array(self.linear), np.array([-centre])))
        return Sum((linear, chain(*layers, Dense(last, np.zeros(1)))))


def fit_network(sample: Sample) -> Layer:
    random = torch.Generator().manual_seed(sample.seed)
    fence, standardise = _standardiser(sample)
    x = torch.tensor(run(chain(fence, standardise), sample.x), dtype=torch.float32)
    worse = torch.tensor(sample.outcomes[:, None] > np.arange(sample.boundaries), dtype=torch.float32)
    network = Network(sample.directions, even_cuts(sample.counts), SHALLOW if len(x) < PLENTY else DEEP, random)
    steps = int(np.clip(EPOCHS * len(x) // BATCH, FEWEST_STEPS, MOST_STEPS))
    unexplained = _train(network, x, worse, steps, 1.0, random)
    if unexplained < NEARLY_CERTAIN:
        # Certain outcomes fix only where the score crosses its cuts. Copies with noise added show what lies near them.
        jitter = torch.tensor(JITTER * sample.numeric, dtype=torch.float32)
        _train(network, x, worse, 4 * steps, unexplained, random, jitter)
    return chain(fence, network.score(standardise, sample.counts))


def _train(
    network: Network,
    x: Tensor,
    worse: Tensor,
    steps: int,
    unexplained: float,
    random: torch.Generator,
    jitter: Tensor | None = None,
) -> float:
    """Adam, at a rate that rises and then falls to 0. Gives the share of the outcome's variance left unexplained."""
    rows, batch = len(x), min(BATCH, len(x))
    groups = [
        {"params": [*network.weights], "decay": DECAY},
        {"params": [network.linear], "decay": DECAY * LINEAR_DECAY},
        {"params": [*network.biases, network.cuts, network.log_softness], "decay": 0},
    ]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
    variance = float(worse.var(0).sum()) or 1
    order = torch.cat([torch.randperm(rows, generator=random) for _ in range(steps * batch // rows + 1)])
    for step, chosen in enumerate(torch.split(order, batch)[:steps], 1):
        patients, events = x[chosen], worse[chosen]
        log_odds = network(patients)
        loss = binary_cross_entropy_with_logits(log_odds, events, reduction="sum")
        if jitter is not None:
            nearby = network(patients + jitter * torch.randn(patients.shape, generator=random))
            loss = loss + binary_cross_entropy_with_logits(nearby / network.log_softness.exp(), events, reduction="sum")
        error = float((log_odds.detach().sigmoid() - events).square().sum()) / (batch * variance)
        unexplained += 0.05 * (error - unexplained)
        for group in optimiser.param_groups:
            group["weight_decay"] = group["decay"] * unexplained**2 / rows
            group["lr"] = LEARNING_RATE * min(step / (0.1 * steps), (steps - step + 1) / (0.9 * steps))
        optimiser.zero_grad()
        torch.autograd.backward(loss / (batch * math.sqrt(worse.shape[1])))
        optimiser.step()
        network.keep_monotone()
    return unexplained


def _as_array(parameter: Tensor) -> Floats:
    return parameter.detach().double().numpy()


def _standardiser(sample: Sample) -> tuple[Chain, Dense]:
    """A fence for far outliers, which would squeeze everyone else together; and a layer that centres and scales."""
    low, high = np.quantile(sample.x[:SCALING_ROWS], [0.01, 0.99], axis=0)
    fenced, margin = sample.numeric & (high > low), (high - low) / 2
    low, high = np.where(fenced, (low - margin).clip(min=0), 0), np.where(fenced, (high + margin).clip(max=1), 1)
    fence = chain(Ramps(low, high)) if (high - low < 1).any() else chain()
    within = replace(sample.first(SCALING_ROWS), x=run(fence, sample.x[:SCALING_ROWS]))
    return fence, Dense(np.diag(1 / within.spreads), -within.x.mean(axis=0) / within.spreads)


def _unit_directions(directions: Integers, widths: Sequence[int]) -> list[Integers]:
    """For each layer's units: 1 or -1 if the unit only rises, or only falls, as a monotone column gets worse.

    A unit marked 0 does not depend on those columns. Both signs are needed, or only convex curves could be learned.
    """
    pattern = [0] if not directions.any() else [1, -1] if directions.all() else [1, -1, 0]
    return [directions, *(np.resize(pattern, width) for width in widths), np.array([1])]


def _weight_limits(sources: Integers, targets: Integers) -> tuple[Tensor, Tensor]:
    """The lowest and highest weights under which each target keeps its direction."""
    free, sign = (sources == 0)[:, None], np.outer(sources, targets)
    low, high = np.where(free | (sign < 0), -np.inf, 0), np.where(free | (sign > 0), np.inf, 0)
    return torch.tensor(low, dtype=torch.float32), torch.tensor(high, dtype=torch.float32)
