"""Splitting a cohort for cross-validation."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from sevscore.arrays import Integers
from sevscore.errors import InputError
from sevscore_training.cohort import Cohort

FOLDS = 5
LARGE = 2000
"""From this many rows, two folds are enough to tune a model that only serves the validation."""

ExcludedFolds = frozenset[int]
"""These are the numbers of the folds that a fit must not see. The final model excludes none."""


@dataclass(frozen=True)
class Folds:
    """The division of a cohort's rows into folds."""

    of_row: Integers
    """(rows,): each row's fold, numbered from 0."""
    judged: range
    """The folds that are held out in turn. The others are always trained on."""

    @classmethod
    def of(cls, cohort: Cohort, seed: int, enough_rows: int) -> Self:
        """Split by patient, stratified by outcome. Enough folds are judged to hold `enough_rows`, and at least 2."""
        _, owners = np.unique(cohort.patients, return_inverse=True)
        patients = owners.max() + 1
        if patients < FOLDS:
            raise InputError(f"Validation needs at least {FOLDS} patients, and there are {patients}. Check --id.")
        # A patient counts toward the rarest category among their rows, so that each fold gets its part of it.
        rarity = np.bincount(cohort.outcomes).argsort(kind="stable").argsort()
        strata = np.full(patients, len(rarity))
        np.minimum.at(strata, owners, rarity[cohort.outcomes])
        dealt = np.lexsort([np.random.default_rng(seed).random(patients), strata]).argsort() % FOLDS
        return cls(dealt[owners], range(min(FOLDS, max(2, math.ceil(FOLDS * enough_rows / len(owners))))))

    def inside(self, fold: int) -> Integers:
        return np.flatnonzero(self.of_row == fold)

    def outside(self, excluded: ExcludedFolds) -> Integers:
        return np.flatnonzero(~np.isin(self.of_row, list(excluded)))

    def tuning(self, excluded: ExcludedFolds) -> list[int]:
        """The folds on which a model that must not see some is chosen and calibrated."""
        others, count = [fold for fold in self.judged if fold not in excluded], len(self.judged)
        if excluded and len(self.of_row) >= LARGE:
            return [fold for fold in others if {(fold - 1) % count, (fold + 1) % count} & excluded]
        return others

    @property
    def method(self) -> str:
        whole = f"{FOLDS}-fold cross-validation"
        return whole if len(self.judged) == FOLDS else f"{len(self.judged)} folds of {whole}"
