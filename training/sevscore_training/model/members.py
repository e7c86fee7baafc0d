"""The encoders' fits on parts of a cohort, each made once.

A member fitted without two folds serves the validation of both, and one fitted without a single fold also tunes the
final model. So nested cross-validation on five folds takes at most 16 fits of a member rather than 36.
"""

import math
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore_training.cohort import Cohort
from sevscore_training.model.additive import Additive, fit_additive, fit_linear
from sevscore_training.model.folds import ExcludedFolds, Folds
from sevscore_training.model.inputs import Inputs, Sample
from sevscore_training.model.layers import Layer, Sum, chain, rescale, run
from sevscore_training.model.network import fit_network
from sevscore_training.model.ordinal import centre_of, weigh
from sevscore_training.model.points import PointsFit
from sevscore_training.model.trees import Boosting

ADDITIVE = {"linear": fit_linear, "additive": fit_additive}
# The trees start from a mixture of the smooth scores, in these shares.
TREES_START = {"linear": 2 / 3, "additive": 1 / 3}
# The trees keep this much of a start that explains nothing, so that they always have one.
LEAST_START = 1e-6
LOGISTIC_VARIANCE = math.pi**2 / 3
# Each fold gives at most this many rows to weigh the members and to calibrate the head.
MOST_TUNING_ROWS = 30_000
MOST_SCALING_ROWS = 100_000
# A score that says nothing keeps this slope, so that it still has an order.
LEAST_SLOPE = 0.01


class Members:
    def __init__(self, cohort: Cohort, folds: Folds, seed: int) -> None:
        self.cohort, self.folds, self._seed = cohort, folds, seed
        random = np.random.default_rng(seed)
        self._tuning = {fold: random.permutation(folds.inside(fold))[:MOST_TUNING_ROWS] for fold in folds.judged}
        self.inputs = cache(self._inputs)
        self.additive = cache(self._additive)
        self.trees = cache(self._trees)
        self.trees_start = cache(self._trees_start)
        self.points = cache(self._points)
        self.score = cache(self._score)

    def weighted(self, weights: Mapping[str, float], excluded: ExcludedFolds) -> Layer:
        """The weighted sum of the scores of these members, which have no stages."""
        scores = {member: self.score(member, 0, excluded) for member, weight in weights.items() if weight}
        return Sum(tuple(chain(score, rescale(weights[member])) for member, score in scores.items()))

    def unseen(self, member: str, stage: int, excluded: ExcludedFolds) -> Floats:
        """For each tuning row, a member's score when fitted without the row's fold, and without those named."""
        return self.unseen_by(lambda both: chain(self.inputs(both), self.score(member, stage, both)), excluded)

    def unseen_by(self, fitted_without: Callable[[ExcludedFolds], Layer], excluded: ExcludedFolds) -> Floats:
        """The same for any fit that goes from raw values to a score."""
        tuning = self._tuning_rows(excluded).items()
        parts = [run(fitted_without(excluded | {fold}), self.cohort.values, rows) for fold, rows in tuning]
        return np.vstack(parts)[:, 0]

    def seen(self, layer: Layer, excluded: ExcludedFolds) -> Floats:
        """What a layer over the inputs gives for the `training_rows`."""
        return run(chain(self.inputs(excluded), layer), self.cohort.values, self.training_rows(excluded))[:, 0]

    def training_rows(self, excluded: ExcludedFolds) -> Integers:
        """All of them for the final model; enough of them for one that only serves the validation."""
        rows = self.folds.outside(excluded)
        return rows[:: math.ceil(len(rows) / MOST_SCALING_ROWS)] if excluded else rows

    def tuning_outcomes(self, excluded: ExcludedFolds) -> Integers:
        return np.concatenate([self.cohort.outcomes[rows] for rows in self._tuning_rows(excluded).values()])

    def _tuning_rows(self, excluded: ExcludedFolds) -> dict[int, Integers]:
        return {fold: self._tuning[fold] for fold in self.folds.tuning(excluded)}

    def _inputs(self, excluded: ExcludedFolds) -> Inputs:
        return Inputs.fit(self.cohort.features, self.cohort.values, self.training_rows(excluded))

    def _sample(self, excluded: ExcludedFolds) -> Sample:
        return Sample.of(self.cohort, self.folds.outside(excluded), self.inputs(excluded), self._seed)

    def _additive(self, member: str, excluded: ExcludedFolds) -> Additive:
        return ADDITIVE[member](self._sample(excluded))

    def _trees(self, excluded: ExcludedFolds) -> Boosting:
        return Boosting(self._sample(excluded), self.weighted(self.trees_start(excluded), excluded))

    def _trees_start(self, excluded: ExcludedFolds) -> dict[str, float]:
        """The weights of the smooth scores that the trees start from.

        The more certain the outcome, the more often trees are flat and need a start to keep the order. On a noisy one
        it only passes on its own noise. So the weights add up to the share of the hidden severity's variance that the
        linear score explains, which is the R² of McKelvey and Zavoina.
        """
        variance = float(self.seen(self.score("linear", 0, excluded), excluded).var())
        explained = max(variance / (variance + LOGISTIC_VARIANCE), LEAST_START)
        return {member: share * explained for member, share in TREES_START.items()}

    def _points(self, excluded: ExcludedFolds) -> PointsFit:
        return PointsFit.of(self.cohort, self.folds.outside(excluded), self._seed)

    def _score(self, member: str, stage: int, excluded: ExcludedFolds) -> Layer:
        """From the inputs to a score on the cumulative logit's scale, with 0 at the centre of its cuts."""
        if member == "trees":
            start = self.weighted(self.trees_start(excluded), excluded)
            return Sum((start, self.trees(excluded).added([0] * (stage - 1) + [1])))
        sample = self._sample(excluded)
        if member == "network":
            return fit_network(sample)
        score, sample = self.additive(member, excluded).score, sample.first(MOST_TUNING_ROWS)
        (slope,), cuts = weigh(run(score, sample.x), sample.outcomes, sample.counts, np.ones(1))
        return chain(score, rescale(max(slope, LEAST_SLOPE), -centre_of(cuts, sample.counts)))
