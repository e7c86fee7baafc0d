"""The propagate-sum head, and its calibration.

For each boundary, the head gives the log odds of the worse category against its better neighbour; the logits are
their running sum. Each rises with the score, so the risk of "k or worse" can never fall as the score rises.
The head is that of Csirmaz, "Estimating from no data" (2025), which docs/studies.md reproduces.

Calibration holds the scores fixed. Over a shift d for each boundary and a log factor u for each segment, it minimises

    -Σ log P(outcome | score) + |d|² / (2 SHIFT_SD²) + u'Qu / 2,

where Q is the precision of `_factor_prior`. With two categories and one segment this is a penalised form of Platt
scaling, the "sigmoid" method of scikit-learn's `CalibratedClassifierCV`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from sevscore.arrays import Floats, Integers
from sevscore_training.model.layers import Activation, Dense, Layer, chain, curve
from sevscore_training.model.newton import Block, Component, Evaluation, maximise, smooth_shape

BINS = 200
"""Calibration pools the scores into bins, cut by this many even steps and as many quantiles."""
FACTOR_VARIANCE = 0.04
"""A log factor's variance starts from this guess: a slope may well be a fifth too steep, or too flat."""
SHIFT_SD = 5.0
"""The prior on a shift has this standard deviation, in log odds. It keeps the fit finite if a category is empty."""


def running_sum(boundaries: int) -> Floats:
    """(boundaries, categories): takes the neighbours' log odds to logits."""
    return np.triu(np.ones((boundaries, boundaries + 1)), 1)


def boundary_covariance(at_least: Floats) -> Floats:
    """Give the covariance (n, boundaries, boundaries) of the events "k or worse" from their risks (n, boundaries)."""
    joint = np.minimum(at_least[:, :, None], at_least[:, None])
    return joint - at_least[:, :, None] * at_least[:, None]


@dataclass(frozen=True)
class Head:
    knots: Floats
    """Scores, from the lowest that the encoder can give to the highest. With two, the head is linear."""
    log_odds: Floats
    """(knots, boundaries), joined by straight lines."""

    @property
    def boundaries(self) -> int:
        return int(self.log_odds.shape[1])

    def log_odds_at(self, scores: Floats) -> Floats:
        return np.stack([np.interp(scores, self.knots, column) for column in self.log_odds.T], axis=-1)

    def logits(self, scores: Floats) -> Floats:
        return self.log_odds_at(scores) @ running_sum(self.boundaries)

    def probabilities(self, scores: Floats) -> Floats:
        result: Floats = softmax(self.logits(scores), axis=-1)
        return result

    def with_knots(self, knots: Floats) -> Self:
        return type(self)(knots, self.log_odds_at(knots))

    @property
    def layer(self) -> Layer:
        """From a column of scores to probabilities. Two categories share one sigmoid."""
        log_odds = curve(self.knots, self.log_odds)
        if self.boundaries == 1:
            return chain(log_odds, Activation("Sigmoid"), Dense(np.array([[-1.0, 1]]), np.array([1.0, 0])))
        logits = Dense(running_sum(self.boundaries), np.zeros(self.boundaries + 1))
        return chain(log_odds, logits, Activation("Softmax"))


@dataclass(frozen=True)
class Calibration:
    """A head, and the scores from which thresholds are taken."""

    head: Head
    training_scores: Floats
    training_outcomes: Integers
    tuning_scores: Floats
    """These scores are out of sample, where the encoder is flexible enough for that to matter."""
    tuning_outcomes: Integers


def calibrate(guess: Head, scores: Floats, outcomes: Integers) -> Head:
    """Refit a head to patients whom the encoder never saw.

    Each boundary's log odds shift, and each of their segments is steepened or flattened by a positive factor. The
    factors are shrunk toward each other and toward 1, so few patients move the guess little.
    """
    boundaries, segments = guess.boundaries, len(guess.knots) - 1
    centres, counts = _binned(guess, scores, outcomes)
    totals, summing = counts.sum(axis=1), running_sum(boundaries)
    rises = np.diff(guess.log_odds, axis=0).T

    def ramps(at: Floats) -> Floats:
        return np.clip((at[:, None] - guess.knots[:-1]) / np.diff(guess.knots), 0, 1)

    # Each boundary pivots about the patients on its two sides, so that a change of slope alone shifts it little.
    beside = counts[:, :-1] + counts[:, 1:] + 1e-9
    pivots = (beside.T @ ramps(centres)) / beside.sum(axis=0)[:, None]
    levels = guess.log_odds[0] + (pivots * rises).sum(axis=1)

    def log_odds(parameters: Floats, at: Floats) -> tuple[Floats, Floats]:
        """(n, boundaries), and their derivatives (n, boundaries, segments) by the log factors."""
        factors = np.exp(parameters[boundaries:].clip(-30, 30)).reshape(boundaries, segments)
        parts = (ramps(at)[:, None] - pivots) * rises * factors
        return levels + parameters[:boundaries] + parts.sum(axis=2), parts

    owner = np.concatenate([np.arange(boundaries), np.arange(boundaries).repeat(segments)])
    is_shift = np.arange(len(owner)) < boundaries

    def likelihood(parameters: Floats) -> Evaluation:
        fitted, parts = log_odds(parameters, centres)
        log_p = log_softmax(fitted @ summing, axis=1)
        at_least = np.exp(log_p) @ summing.T
        derivatives = np.hstack([np.ones_like(fitted), parts.reshape(len(centres), -1)])
        residuals = totals[:, None] * at_least - counts @ summing.T
        covariance = totals[:, None, None] * boundary_covariance(at_least)
        information = np.empty((len(owner), len(owner)))
        for boundary in range(boundaries):
            own = owner == boundary
            information[own] = derivatives[:, own].T @ (covariance[:, boundary, owner] * derivatives)
        gradient = (residuals[:, owner] * derivatives).sum(axis=0)
        return Evaluation(-np.sum(counts * log_p), gradient, information, np.diag(np.where(is_shift, 0, gradient)))

    shift_penalty = np.diag(is_shift / SHIFT_SD**2)
    prior = Block(slice(boundaries, None), _factor_prior(guess))
    estimate = maximise(likelihood, np.zeros(len(owner)), [prior], shift_penalty, np.zeros_like(owner))
    return Head(guess.knots, log_odds(estimate.parameters, guess.knots)[0])


def _binned(guess: Head, scores: Floats, outcomes: Integers) -> tuple[Floats, Floats]:
    """Narrow bins of the scores: each one's mean, and its count of each category."""
    pieces = np.arange(0, len(guess.knots) - 1, (len(guess.knots) - 1) / BINS)
    edges = np.union1d(
        np.interp(pieces, np.arange(len(guess.knots)), guess.knots), np.quantile(scores, np.linspace(0, 1, BINS))
    )
    _, bins = np.unique(edges.searchsorted(scores), return_inverse=True)
    counts = np.zeros((bins.max() + 1, guess.boundaries + 1))
    np.add.at(counts, (bins, outcomes), 1)
    return np.bincount(bins, scores) / counts.sum(axis=1), counts


def _factor_prior(guess: Head) -> list[Component]:
    """The log factors: one for all, one for each boundary, and smooth bends, shared or a boundary's own."""
    boundaries, segments = guess.boundaries, len(guess.knots) - 1
    shared, own = np.ones((boundaries, boundaries)), np.eye(boundaries)
    straight = np.ones((segments, segments))
    bent = smooth_shape(np.linspace(0, 1, segments), 0.15) + 0.05 * np.eye(segments)
    kinds = {"slope": (shared, straight), "own slope": (own, straight), "bend": (shared, bent), "own bend": (own, bent)}
    return [Component(name, np.kron(*factors).astype(float), FACTOR_VARIANCE) for name, factors in kinds.items()]
