"""The linear and additive encoders: a sum of one piecewise-linear curve per column, straight or not.

The score is  s = Σ f[j](x[j]).  Each curve f[j] is a weighted sum of ramps, which rise from 0 to 1 between two knots.
The weights minimise the penalised negative log likelihood of `stereotype.py`, under the prior of `_curve_prior`.

Penalising a curve's rises from knot to knot is the idea of P-splines (Eilers and Marx, 1996), as the JOPS package
describes them: https://rdrr.io/cran/JOPS/man/JOPS.html. The pieces here are straight, and the knots are quantiles.
"""

from dataclasses import dataclass

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore_training import privacy
from sevscore_training.model.head import Head
from sevscore_training.model.inputs import MOST_CELLS, Sample
from sevscore_training.model.layers import Dense, Layer, Pick, Ramps, chain, run
from sevscore_training.model.newton import Block, Component, Estimate, smooth_shape
from sevscore_training.model.stereotype import Stereotype

LINEAR_SLOPE_SD, ADDITIVE_SLOPE_SD = 0.3, 0.1
"""Curves can bend to serve one boundary at the others' cost, so their head's slopes are held closer together."""
MOST_SEGMENTS = 16
SEGMENTS_IN_ALL = 600
"""The curves share about this many segments, so each gets fewer when the columns are many."""


@dataclass(frozen=True)
class Additive:
    basis: Layer
    weights: Floats
    bias: float
    intercepts: Floats
    slopes: Floats
    """(boundaries,): these and the intercepts make the linear head that was fitted together with the encoder."""
    covariance: Floats
    """(weights, weights): the covariance of the estimated weights."""
    effective_parameters: float
    rows: int
    """The fit used this many rows, which may be a sample of the cohort."""

    @property
    def score(self) -> Layer:
        return chain(self.basis, Dense(self.weights[:, None], np.array([self.bias])))

    @property
    def head(self) -> Head:
        # Every column of the basis lies between 0 and 1, which bounds the score.
        ends = self.bias + np.array([self.weights.clip(max=0).sum() - 1e-6, self.weights.clip(min=0).sum() + 1e-6])
        return Head(ends, np.outer(ends, self.slopes) + self.intercepts)


def fit_linear(sample: Sample) -> Additive:
    return _fit(sample, chain(), [np.array([0.0, 1])] * len(sample.numeric), sample.spreads, LINEAR_SLOPE_SD)


def fit_additive(sample: Sample) -> Additive:
    segments = int(np.clip(SEGMENTS_IN_ALL // max(1, sample.numeric.sum()), 3, MOST_SEGMENTS))
    even = np.linspace(0, 1, segments + 1)
    levels = (even + (1 - np.cos(np.pi * even)) / 2)[1:-1] / 2  # Knots are denser in the tails, where the sick are.
    knots = [
        np.union1d([0.0, 1], _inner_knots(column, sample.patients, levels) if numeric else [])
        for column, numeric in zip(sample.x.T, sample.numeric, strict=True)
    ]
    columns = np.arange(len(knots)).repeat([len(own) - 1 for own in knots])
    ramps = Ramps(np.concatenate([own[:-1] for own in knots]), np.concatenate([own[1:] for own in knots]))
    fitted = sample.first(MOST_CELLS // len(columns))
    return _fit(fitted, chain(Pick(columns, len(knots)), ramps), knots, sample.spreads, ADDITIVE_SLOPE_SD)


def _inner_knots(column: Floats, patients: Integers, levels: Floats) -> Floats:
    """Knots are constants of the ONNX file, so none may be a single patient's value."""
    return privacy.cuts(column, patients, privacy.quantiles(column, patients, levels))


def _fit(sample: Sample, basis: Layer, knots: list[Floats], spreads: Floats, slope_sd: float) -> Additive:
    """A weight is its curve's rise between two knots, so a monotone curve is one whose weights share a sign."""
    sizes = [len(own) - 1 for own in knots]
    prior = [
        Block(slice(end - size, end), _curve_prior(column, own, spread))
        for column, own, spread, size, end in zip(sample.x.T, knots, spreads, sizes, np.cumsum(sizes), strict=True)
    ]
    x = run(basis, sample.x)
    means = x.mean(axis=0)
    x -= means
    model = Stereotype(x, sample.outcomes, sample.counts)
    estimate = model.fit(prior, sample.directions.repeat(sizes), slope_sd)
    weights, intercepts, slopes = model.split(estimate.parameters)
    covariance = _covariance(model, estimate, sample)[: len(weights), : len(weights)]
    return Additive(
        basis, weights, -means @ weights, intercepts, slopes, covariance, estimate.effective_parameters, len(x)
    )


def _curve_prior(column: Floats, knots: Floats, spread: float) -> list[Component]:
    """A curve is a straight line, plus a smooth bend, plus a random walk that allows for steps."""
    line = np.diff(knots) / spread
    straight = Component("straight", np.outer(line, line), 0.1)
    if len(knots) == 2:
        return [straight]
    ordered = np.sort(column)
    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / (2 * len(column))
    places = (ranks + np.linspace(0, 1, len(knots))) / 2
    steps = np.diff(places)
    # The factors give each component about the variance that a straight line of unit slope has.
    smooth = 12 * np.outer(steps, steps) * smooth_shape(places[:-1] + steps / 2, 0.3)
    return [straight, Component("smooth", smooth, 0.01), Component("rough", 6 * np.diag(steps), 0.01)]


def _covariance(model: Stereotype, estimate: Estimate, sample: Sample) -> Floats:
    """Where patients have several rows, a sandwich estimate that does not take those rows as independent."""
    patients, owners = np.unique(sample.patients, return_inverse=True)
    if len(patients) == len(owners):
        return estimate.covariance
    gradients = np.zeros((len(patients), len(estimate.parameters)))
    np.add.at(gradients, owners, model.row_gradients(estimate.parameters))
    return estimate.covariance @ (gradients.T @ gradients + estimate.penalty) @ estimate.covariance
