"""The cumulative logit likelihood, under which the members of a blend are fitted and weighed.

A patient's score s is a hidden severity, seen only through logistic noise and the cuts c between the categories:

    P(category ≤ k) = sigmoid(c[k] − s)

This is McCullagh's proportional odds model. The score is unbounded, so it still orders patients whose category is
nearly certain, where an expected category would be flat.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from sevscore.arrays import Floats, Integers

NARROWEST_CATEGORY = 1e-3
LEAST_PROBABILITY = 1e-12
# This weak penalty on each squared weight keeps the weights finite where a score separates the categories.
RIDGE = 0.01


class Terms(NamedTuple):
    """The negative log likelihood, and its derivatives."""

    loss: float
    by_score: Floats
    """(rows,): the first derivative by each patient's score."""
    curvature: Floats
    """(rows,): the second."""
    by_cut: Floats
    """(boundaries,)."""
    cut_curvature: Floats


def likelihood(scores: Floats, cuts: Floats, outcomes: Integers) -> Terms:
    edges = np.concatenate([[-np.inf], cuts, [np.inf]])
    upper, lower = expit(edges[outcomes + 1] - scores), expit(edges[outcomes] - scores)
    upper_density, lower_density = upper * (1 - upper), lower * (1 - lower)
    # The probability is upper − lower. As a product it keeps its digits where both are near 1.
    gaps = -np.expm1(-np.diff(edges))
    probabilities = np.maximum(upper * (1 - lower) * gaps[outcomes], LEAST_PROBABILITY)
    size, crowding = len(edges) - 1, 1 / gaps - 1
    counts = np.bincount(outcomes, minlength=size)
    raising = np.bincount(outcomes, 1 - upper, size) + counts * crowding
    lowering = np.bincount(outcomes, lower, size) + counts * crowding
    stiffness = counts * crowding / gaps
    return Terms(
        -np.log(probabilities).sum(),
        1 - upper - lower,
        upper_density + lower_density,
        lowering[1:] - raising[:-1],
        (np.bincount(outcomes, upper_density, size) + stiffness)[:-1]
        + (np.bincount(outcomes, lower_density, size) + stiffness)[1:],
    )


def even_cuts(counts: Floats) -> Floats:
    """The cuts that give a score of 0 these shares of the categories."""
    cuts: Floats = logit(counts.cumsum()[:-1] / counts.sum())
    return cuts


def centre_of(cuts: Floats, counts: Floats) -> float:
    """The mean cut, in which those beside few patients count little. Scores are comparable once it is subtracted."""
    return float(np.average(cuts, weights=1 / (1 / counts[1:] + 1 / counts[:-1])))


class Weighing(NamedTuple):
    weights: Floats
    cuts: Floats


def weigh(scores: Floats, outcomes: Integers, counts: Floats, usual: Floats, firmness: float = 0) -> Weighing:
    """The weights, none negative, with which these scores of shape (rows, scores) add up to the likeliest one.

    Their shares of the total are pulled toward the `usual` ones by the penalty  firmness · Σ (share − usual)² / 2.
    """
    size, rows = len(usual), len(outcomes)
    means = scores.mean(axis=0)
    centred = scores - means

    def objective(parameters: Floats) -> tuple[float, Floats]:
        weights, steps = parameters[:size], parameters[size:]
        terms = likelihood(centred @ weights, steps.cumsum(), outcomes)
        total = weights.sum() + 1e-9
        away = weights / total - usual
        loss = terms.loss + (firmness * away @ away + RIDGE * weights @ weights) / 2
        by_weight = terms.by_score @ centred + firmness * (away - away @ weights / total) / total + RIDGE * weights
        return loss / rows, np.concatenate([by_weight, terms.by_cut[::-1].cumsum()[::-1]]) / rows

    steps = np.diff(even_cuts(counts), prepend=0)
    bounds = [(0, None)] * size + [(None, None)] + [(NARROWEST_CATEGORY, None)] * (len(steps) - 1)
    found = minimize(objective, np.concatenate([usual, steps]), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10)
    weights = found.x[:size]
    return Weighing(weights, found.x[size:].cumsum() + means @ weights)
