"""The linear bottleneck with a linear head: Anderson's ordered stereotype model.

A row x has the score s = x·w. At the boundary between categories k - 1 and k,

    log(P(k) / P(k - 1)) = a[k] + b[k] s,    with b[k] > 0.

The fit minimises, over w, a and log b,

    -Σ log P(outcome | x) + w'Qw / 2 + |a|² / (2 INTERCEPT_SD²) + |log b|² / (2 slope_sd²) + PIN m² / 2,

where Q is the precision of the weights' prior and m is a weighted mean of log b.

The model is that of Anderson (1984), as Stata's manual describes it: https://www.stata.com/manuals/rslogit.pdf.
Positive slopes, which keep the categories in order, and the penalties are additions to it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from scipy.linalg import block_diag

from sevscore.arrays import Floats, Integers
from sevscore_training.model.head import running_sum
from sevscore_training.model.newton import Block, Estimate, Evaluation, maximise

INTERCEPT_SD = 100.0
"""The prior on each intercept has this standard deviation, in log odds. It only keeps the fit finite."""
PIN = 1e6
"""This penalty holds the mean log slope at 0. Otherwise weights could double and slopes halve, to no effect."""
BLOCK = 4096
"""The likelihood is summed over this many rows at a time."""


@dataclass(frozen=True)
class Stereotype:
    """The likelihood. Its parameters are the weights, then each boundary's intercept, then each one's log slope."""

    x: Floats
    """(rows, columns), centred."""
    outcomes: Integers
    """(rows,): each row's category."""
    counts: Floats
    """(categories,): the number of rows in each."""

    def fit(self, prior: Sequence[Block], signs: Integers, slope_sd: float) -> Estimate:
        """Starts from equal slopes, where the problem is convex. An empty prior leaves the weights unpenalised.

        `signs` has 1 or -1 for each weight that must keep that sign, and 0 for a free one. `slope_sd` is the standard
        deviation of the prior on each log slope, without which a slope beside a rare category runs to 0.
        """
        columns, boundaries = self.x.shape[1], len(self.counts) - 1
        start = np.concatenate([np.zeros(columns), np.diff(np.log(self.counts)), np.zeros(boundaries)])
        # Encoder and head share one scale. It is pinned by the mean log slope, in which well-known slopes count most.
        known = 1 / (1 / self.counts[1:] + 1 / self.counts[:-1])
        pin = PIN * np.outer(known, known) / known.sum() ** 2
        unit = np.eye(boundaries)
        penalty = block_diag(np.zeros((columns, columns)), unit / INTERCEPT_SD**2, unit / slope_sd**2 + pin)
        return maximise(self, start, prior, penalty, np.pad(signs, (0, 2 * boundaries)))

    def split(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """Unpack the weights (columns,), the intercepts (boundaries,) and the slopes (boundaries,)."""
        intercepts, log_slopes = parameters[self.x.shape[1] :].reshape(2, -1)
        return parameters[: self.x.shape[1]], intercepts, np.exp(log_slopes.clip(-30, 30))

    def __call__(self, parameters: Floats) -> Evaluation:
        blocks = (self._block(parameters, slice(start, start + BLOCK)) for start in range(0, len(self.x), BLOCK))
        return reduce(lambda total, more: Evaluation(*map(add, total, more)), blocks)

    def row_gradients(self, parameters: Floats) -> Floats:
        """Give the gradient of each row's loss, as (rows, parameters)."""
        scores, _, residuals, _ = self._predict(parameters, slice(None))
        slopes = self.split(parameters)[2]
        return np.hstack([self.x * (slopes @ residuals)[:, None], residuals.T, (residuals * scores).T * slopes])

    def _predict(self, parameters: Floats, rows: slice) -> tuple[Floats, Floats, Floats, float]:
        """Scores; probabilities (categories, rows); residuals of "k or worse" (boundaries, rows); and the loss."""
        weights, intercepts, slopes = self.split(parameters)
        outcomes, summing = self.outcomes[rows], running_sum(len(slopes))
        scores = self.x[rows] @ weights
        logits = np.outer(slopes @ summing, scores) + (intercepts @ summing)[:, None]
        logits -= logits.max(axis=0)
        odds = np.exp(logits)
        totals = odds.sum(axis=0)
        probabilities = odds / totals
        loss = np.log(totals).sum() - logits[outcomes, np.arange(len(outcomes))].sum()
        return scores, probabilities, summing @ probabilities - summing[:, outcomes], loss

    def _block(self, parameters: Floats, rows: slice) -> Evaluation:
        x, slopes = self.x[rows], self.split(parameters)[2]
        scores, probabilities, residuals, loss = self._predict(parameters, rows)
        summing = running_sum(len(slopes))
        by_weight, by_slope = slopes[:, None] * (residuals @ x), slopes * (residuals @ scores)
        gradient = np.concatenate([by_weight.sum(axis=0), residuals.sum(axis=1), by_slope])
        remainder, of_weights, of_slopes = np.zeros((len(gradient),) * 2), slice(x.shape[1]), slice(-len(slopes), None)
        remainder[of_slopes, of_slopes] = np.diag(by_slope)
        remainder[of_slopes, of_weights], remainder[of_weights, of_slopes] = by_weight, by_weight.T

        # The information is the covariance, over a patient's possible outcomes, of the derivatives of its logit.
        by_score = (slopes @ summing)[:, None] - (slopes @ summing) @ probabilities
        weighted = x * np.sqrt((probabilities * by_score**2).sum(axis=0))[:, None]
        with_score = summing @ (probabilities * by_score)
        mixed = np.vstack([with_score, with_score * scores * slopes[:, None]]) @ x
        at_least, worse = summing @ probabilities, np.maximum.outer(*[np.arange(len(slopes))] * 2)
        plain, once, twice = (
            (at_least @ factor)[worse] - (at_least * factor) @ at_least.T for factor in np.vander(scores, 3, True).T
        )
        head = np.block([[plain, once * slopes], [(once * slopes).T, twice * np.outer(slopes, slopes)]])
        return Evaluation(loss, gradient, np.block([[weighted.T @ weighted, mixed.T], [mixed, head]]), remainder)
