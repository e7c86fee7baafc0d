"""How far a patient's score, and each threshold, would move if the model were trained on other such patients.

Validation trains the whole model again without each fold. Such a refit shares four fifths of the final model's
patients, so the two differ with a quarter of the variance that the final model has over all possible samples.

Running the refits for every patient would multiply the cost of scoring. So a small model is fitted to their
differences d, by maximising the likelihood of d ~ Normal(0, sd²) with

    sd = curve(score) · √(1 + Σ weight[j] · z[j]²)

where z[j] is how many standard deviations input j lies from its mean. For a linear score with independent inputs,
the root is the textbook standard error of a prediction. The curve lets it vary along the scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from sevscore.arrays import Floats
from sevscore_training.model.fitting import FittedModel
from sevscore_training.model.folds import FOLDS
from sevscore_training.model.graph import GraphBuilder
from sevscore_training.model.layers import Dense, Layer, curve, run

# The variance over samples is this many times that of a refit's difference.
REFIT_TO_SAMPLE = FOLDS - 1
PROBES = 4000
# A probe takes this share of its values from another patient, so that no model has seen it.
SWAPPED = 0.3
KNOT_QUANTILES = (0.01, 0.15, 0.5, 0.85, 0.99)
# An input that fewer patients have than this counts as no rarer: its effect is shrunk, and so varies less.
RAREST = 10
# A few refits say little of any one input, so each log weight is pulled toward 0, and each step of the curve
# toward level, with these standard deviations.
WEIGHT_SD, CURVE_SD = 1.0, 0.3
LEAST_VARIANCE = 1e-8


@dataclass(frozen=True)
class Spread:
    """From the inputs and the score to the score's standard deviation."""

    means: Floats
    leverage: Dense
    along_the_score: Layer

    def __call__(self, x: Tensor, scores: Tensor) -> Tensor:
        return self.leverage((x - torch.tensor(self.means)).square()).sqrt() * self.along_the_score(scores)

    def write(self, graph: GraphBuilder, x: str, scores: str) -> str:
        centred = graph.add("Sub", x, self.means)
        leverage = self.leverage.write(graph, graph.add("Mul", centred, centred))
        return graph.add("Mul", graph.add("Sqrt", leverage), self.along_the_score.write(graph, scores))


def fit_spread(model: FittedModel, refits: Sequence[FittedModel], values: Floats, seed: int) -> Spread:
    random = np.random.default_rng(seed)
    own, others = values[random.choice(len(values), (2, PROBES))]
    probes = np.where(random.random(own.shape) < SWAPPED, others, own)
    scores, x = model.scores(probes), run(model.inputs, probes)
    variances = sampling_variance(scores, [refit.scores(probes) for refit in refits]) + LEAST_VARIANCE

    means, units = x.mean(axis=0), x.var(axis=0) + RAREST / len(values) * np.isin(x, (0, 1)).all(axis=0) + 1e-6
    squares = (x - means) ** 2 / units
    knots = np.union1d(np.quantile(scores, KNOT_QUANTILES).round(1), [-1, 1])
    hats = np.column_stack([np.interp(scores, knots, peak) for peak in np.eye(len(knots))])
    # The probes' errors move together, so a refit is worth about as many independent values as it has inputs.
    evidence = len(refits) * (x.shape[1] + len(knots)) / PROBES

    def objective(parameters: Floats) -> tuple[float, Floats]:
        log_heights, log_weights = parameters[: len(knots)], parameters[len(knots) :]
        leverage = 1 + squares @ np.exp(log_weights)
        log_variances = 2 * hats @ log_heights + np.log(leverage)
        ratios = variances / np.exp(log_variances)
        steps, unevenness = np.diff(log_heights) / CURVE_SD, log_weights / WEIGHT_SD
        loss = evidence * np.sum(log_variances + ratios) + steps @ steps + unevenness @ unevenness
        pull = evidence * (1 - ratios)
        by_height = 2 * pull @ hats - 2 * np.diff(steps, prepend=0, append=0) / CURVE_SD
        by_weight = (pull / leverage) @ squares * np.exp(log_weights) + 2 * unevenness / WEIGHT_SD
        return loss, np.concatenate([by_height, by_weight])

    level = np.log(variances.mean() / (1 + x.shape[1])) / 2
    start = np.concatenate([np.full(len(knots), level), np.zeros(x.shape[1])])
    found = np.exp(minimize(objective, start, jac=True, method="L-BFGS-B").x)
    heights, weights = found[: len(knots)], found[len(knots) :]
    return Spread(means, Dense((weights / units)[:, None], np.ones(1)), curve(knots, heights[:, None]))


def sampling_variance(final: Floats, refits: Sequence[Floats]) -> Floats:
    """Of each of the final model's figures, from the same figures of the refits."""
    variances: Floats = REFIT_TO_SAMPLE * np.mean((np.array(refits) - final) ** 2, axis=0)
    return variances
