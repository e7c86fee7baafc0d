"""The network encoder: a few small ReLU networks beside a linear path, trained side by side and averaged.

Each gives an unbounded score s, and minimises the cross-entropy of every event "worse than category k" under the
cumulative logit of `ordinal.py`, plus weight decay.
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from sevscore.arrays import Floats, Integers
from sevscore_training.model.inputs import Sample
from sevscore_training.model.layers import Activation, Chain, Dense, Layer, Ramps, Sum, chain, rescale, run
from sevscore_training.model.ordinal import centre_of, even_cuts

HIDDEN = (32, 32)
COPIES = 3
# With this many rows, one network is as good as several.
PLENTY = 40_000
BATCH = 256
EPOCHS = 20
FEWEST_STEPS, MOST_STEPS = 200, 6000
LEARNING_RATE = 0.02
# This is the weights' penalty when nothing is explained. It falls with the error, so clean data get a freer network.
DECAY = 60.0
# The outcome is nearly certain when less than this share of its variance is left unexplained.
NEARLY_CERTAIN = 0.1
# In standard deviations of each number.
JITTER = 0.3


class Networks(nn.Module):
    """Several networks of one shape. Each parameter has a first axis of copies, so that one step trains them all."""

    def __init__(self, directions: Integers, cuts: Floats, copies: int, random: torch.Generator) -> None:
        super().__init__()
        units = _unit_directions(directions)
        # The last matrix is the linear path, straight from the inputs to the score.
        self._limits = [_weight_limits(*pair) for pair in [*pairwise(units), (units[0], units[-1])]]
        self._is_constrained = directions.any()
        self.weights = nn.ParameterList(
            torch.randn(copies, *low.shape, generator=random) * 0.7 / math.sqrt(len(low)) for low, _ in self._limits
        )
        nn.init.zeros_(self.weights[-1])
        self.biases = nn.ParameterList(torch.randn(copies, 1, width, generator=random) / 10 for width in HIDDEN)
        self.cuts = nn.Parameter(torch.tensor(cuts, dtype=torch.float32).repeat(copies, 1, 1))
        self.log_softness = nn.Parameter(torch.zeros(1))
        """How much flatter the log odds are for a copy with noise, so that those leave the boundaries sharp."""
        self.keep_monotone()

    def forward(self, x: Tensor) -> Tensor:
        """From inputs (rows, columns) to the log odds (copies, rows, boundaries) of being worse than each category."""
        *hidden, last, linear = self.weights
        x = units = x.expand(len(linear), -1, -1)
        for weight, bias in zip(hidden, self.biases, strict=True):
            units = torch.baddbmm(bias, units, weight).relu()
        return torch.baddbmm(x.bmm(linear), units, last) - self.cuts

    def keep_monotone(self) -> None:
        if self._is_constrained:
            for weight, (low, high) in zip(self.weights, self._limits, strict=True):
                weight.detach().clamp_(low, high)

    def mean_score(self, standardise: Dense, counts: Floats) -> Layer:
        *hidden, last, linear = (weight.detach().double().numpy() for weight in self.weights)
        biases = [bias.detach().double().numpy() for bias in self.biases]
        centre = centre_of(self.cuts.detach().double().numpy().mean(axis=(0, 1)), counts)
        terms = [chain(standardise, Dense(linear.mean(axis=0), np.array([-centre])))]
        for copy in range(len(last)):
            layers: list[Layer] = [standardise]
            for weight, bias in zip(hidden, biases, strict=True):
                layers += [Dense(weight[copy], bias[copy, 0]), Activation("Relu")]
            terms.append(chain(*layers, Dense(last[copy], np.zeros(1)), rescale(1 / len(last))))
        return Sum(tuple(terms))


def fit_network(sample: Sample) -> Layer:
    random = torch.Generator().manual_seed(sample.seed)
    fence, standardise = _standardiser(sample)
    x = torch.tensor(run(chain(fence, standardise), sample.x), dtype=torch.float32)
    worse = torch.tensor(sample.outcomes[:, None] > np.arange(sample.boundaries), dtype=torch.float32)
    networks = Networks(sample.directions, even_cuts(sample.counts), COPIES if len(x) < PLENTY else 1, random)
    steps = int(np.clip(EPOCHS * len(x) // BATCH, FEWEST_STEPS, MOST_STEPS))
    unexplained = _train(networks, x, worse, steps, 1.0, random)
    if unexplained < NEARLY_CERTAIN:
        # Certain outcomes fix only where the score crosses its cuts. Copies with noise added show what lies near them.
        jitter = torch.tensor(JITTER * sample.numeric, dtype=torch.float32)
        _train(networks, x, worse, 2 * steps, unexplained, random, jitter)
    return chain(fence, networks.mean_score(standardise, sample.counts))


def _train(
    networks: Networks,
    x: Tensor,
    worse: Tensor,
    steps: int,
    unexplained: float,
    random: torch.Generator,
    jitter: Tensor | None = None,
) -> float:
    """Adam, at a rate that rises and then falls to 0. Gives the share of the outcome's variance left unexplained."""
    rows, batch = len(x), min(BATCH, len(x))
    groups = [{"params": [*networks.weights]}, {"params": [*networks.biases, networks.cuts, networks.log_softness]}]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
    variance = float(worse.var(0).sum()) or 1
    order = torch.cat([torch.randperm(rows, generator=random) for _ in range(steps * batch // rows + 1)])
    for step, chosen in enumerate(torch.split(order, batch)[:steps], 1):
        log_odds = networks(x[chosen])
        events = worse[chosen].expand_as(log_odds)
        loss = binary_cross_entropy_with_logits(log_odds, events, reduction="sum")
        if jitter is not None:
            nearby = networks(x[chosen] + jitter * torch.randn(batch, len(jitter), generator=random))
            loss = loss + binary_cross_entropy_with_logits(
                nearby / networks.log_softness.exp(), events, reduction="sum"
            )
        error = float((log_odds.detach().sigmoid() - events).square().sum()) / (len(log_odds) * batch * variance)
        unexplained += 0.05 * (error - unexplained)
        optimiser.param_groups[0]["weight_decay"] = DECAY * unexplained / rows
        for group in optimiser.param_groups:
            group["lr"] = LEARNING_RATE * min(step / (0.1 * steps), (steps - step + 1) / (0.9 * steps))
        optimiser.zero_grad()
        torch.autograd.backward(loss / (batch * math.sqrt(worse.shape[1])))
        optimiser.step()
        networks.keep_monotone()
    return unexplained


def _standardiser(sample: Sample) -> tuple[Chain, Dense]:
    """A fence for far outliers, which would squeeze everyone else together; and a layer that centres and scales."""
    low, high = np.quantile(sample.x[:PLENTY], [0.01, 0.99], axis=0)
    fenced, margin = sample.numeric & (high > low), (high - low) / 2
    low, high = np.where(fenced, (low - margin).clip(min=0), 0), np.where(fenced, (high + margin).clip(max=1), 1)
    fence = chain(Ramps(low, high)) if (high - low < 1).any() else chain()
    within = replace(sample.first(PLENTY), x=run(fence, sample.x[:PLENTY]))
    return fence, Dense(np.diag(1 / within.spreads), -within.x.mean(axis=0) / within.spreads)


def _unit_directions(directions: Integers) -> list[Integers]:
    """For each layer's units: 1 or -1 if the unit only rises, or only falls, as a monotone column gets worse.

    A unit marked 0 does not depend on those columns. Both signs are needed, or only convex curves could be learned.
    """
    pattern = [0] if not directions.any() else [1, -1] if directions.all() else [1, -1, 0]
    return [directions, *(np.resize(pattern, width) for width in HIDDEN), np.array([1])]


def _weight_limits(sources: Integers, targets: Integers) -> tuple[Tensor, Tensor]:
    """The lowest and highest weights under which each target keeps its direction."""
    free, sign = (sources == 0)[:, None], np.outer(sources, targets)
    low, high = np.where(free | (sign < 0), -np.inf, 0), np.where(free | (sign > 0), np.inf, 0)
    return torch.tensor(low, dtype=torch.float32), torch.tensor(high, dtype=torch.float32)
