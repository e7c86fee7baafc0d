"""The two plain networks that Csirmaz sets against the bottleneck."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from sevscore.arrays import Floats, Integers
from sevscore_training.cohort import Cohort
from sevscore_training.evidence.design import Design, width
from sevscore_training.studies import stack

Predictor = Callable[[Floats], tuple[Floats, Integers]]
"""From patients' values to their scores and categories."""

UNITS = 8
BATCH = 512
STARTS = 4
"""Networks this narrow often stall. The start with the least training loss is kept."""


def classifier(cohort: Cohort, epochs: int) -> Predictor:
    """Six ReLU layers under a softmax. It has no score of its own, so its expected category stands in."""
    size = len(cohort.categories)
    network = _fit(cohort, 6, size, lambda out, seen: cross_entropy(out.mT, seen, reduction="none"), epochs)

    def predict(values: Floats) -> tuple[Floats, Integers]:
        probabilities = network(values).softmax(-1).numpy()
        return probabilities @ np.arange(size), probabilities.argmax(axis=1)

    return predict


def regression(cohort: Cohort, epochs: int) -> Predictor:
    """Two ReLU layers, fitted to the targets 0, 1 and 2 by squared error."""
    network = _fit(cohort, 2, 1, lambda out, seen: (out[..., 0] - seen) ** 2, epochs)

    def predict(values: Floats) -> tuple[Floats, Integers]:
        scores = network(values)[:, 0].double().numpy()
        return scores, scores.round().clip(0, len(cohort.categories) - 1).astype(np.intp)

    return predict


def _fit(
    cohort: Cohort, depth: int, outputs: int, loss: Callable[[Tensor, Tensor], Tensor], epochs: int
) -> Callable[[Floats], Tensor]:
    design = Design(cohort.features, cohort.values)

    def inputs_for(values: Floats) -> Tensor:
        return torch.tensor(design(values)).expand(STARTS, -1, -1)

    network = nn.Sequential()
    for before, after in pairwise([width(cohort.features), *[UNITS] * depth]):
        network.extend([stack.Linear(STARTS, before, after, gain=math.sqrt(6)), nn.ReLU()])
    network.append(stack.Linear(STARTS, UNITS, outputs))

    inputs, outcomes = inputs_for(cohort.values), torch.tensor(cohort.outcomes).expand(STARTS, -1)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    steps = epochs * math.ceil(len(cohort.outcomes) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=0.01, total_steps=steps)
    for _ in range(epochs):
        for batch in torch.split(torch.randperm(len(cohort.outcomes)), BATCH):
            optimiser.zero_grad()
            torch.autograd.backward(loss(network(inputs[:, batch]), outcomes[:, batch]).mean(dim=1).sum())
            optimiser.step()
            schedule.step()
    network.requires_grad_(False)
    best = loss(network(inputs), outcomes).mean(dim=1).argmin()
    return lambda values: network(inputs_for(values))[best]
