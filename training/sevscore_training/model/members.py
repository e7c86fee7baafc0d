"""The encoders' fits on parts of a cohort, each made once.

A member fitted without two folds serves the validation of both, and one fitted without a single fold also tunes the
final model. So nested cross-validation on five folds takes at most 16 fits of a member rather than 36.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore_training.cohort import Cohort
from sevscore_training.model.additive import Additive, fit_additive, fit_linear
from sevscore_training.model.folds import ExcludedFolds, Folds
from sevscore_training.model.inputs import Inputs, Sample
from sevscore_training.model.layers import Layer, chain, run
from sevscore_training.model.network import fit_blurred, fit_network
from sevscore_training.model.trees import fit_deep_trees, fit_shallow_trees

ADDITIVE = {"linear": fit_linear, "additive": fit_additive}
FLEXIBLE: dict[str, Callable[[Sample], list[Layer]]] = {
    "network": lambda sample: [fit_network(sample)],
    "shallow trees": fit_shallow_trees,
    "deep trees": fit_deep_trees,
    "blurred network": lambda sample: [fit_blurred(sample)],
}
MOST_TUNING_ROWS = 30_000
"""From each fold."""
MOST_SCALING_ROWS = 100_000


class Members:
    def __init__(self, cohort: Cohort, folds: Folds, seed: int) -> None:
        self.cohort, self.folds, self._seed = cohort, folds, seed
        random = np.random.default_rng(seed)
        self._tuning = {fold: random.permutation(folds.inside(fold))[:MOST_TUNING_ROWS] for fold in folds.judged}
        self.inputs = cache(self._inputs)
        self.additive = cache(self._additive)
        self.stages = cache(self._stages)
        self.unseen_severities = cache(self._unseen_severities)

    def unseen(self, fitted: Callable[[ExcludedFolds], Layer], excluded: ExcludedFolds) -> Floats:
        """For each tuning row, what a layer gives when fitted without the row's fold, and without those named."""
        parts = [
            run(chain(self.inputs(excluded | {fold}), fitted(excluded | {fold})), self.cohort.values, rows)
            for fold, rows in self._tuning_rows(excluded).items()
        ]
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

    def _stages(self, member: str, excluded: ExcludedFolds) -> list[Layer]:
        """From the inputs to severity, at each stage of training that may be chosen."""
        if member in ADDITIVE:
            return [self.additive(member, excluded).severity]
        return FLEXIBLE[member](self._sample(excluded))

    def _unseen_severities(self, member: str, stage: int, excluded: ExcludedFolds) -> Floats:
        return self.unseen(lambda left_out: self.stages(member, left_out)[stage], excluded)
