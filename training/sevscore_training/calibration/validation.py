"""Honest internal validation: the whole of training is repeated without the patients that it is judged on."""

from collections.abc import Callable

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.scoring.assessment import categorise, rounded
from sevscore_training.calibration.thresholds import Rule, place
from sevscore_training.cohort import HeldOut
from sevscore_training.model.folds import Folds
from sevscore_training.model.head import Calibration

Refit = Callable[[int, Integers], tuple[Calibration, Floats]]
"""From a fold and its rows to the head of a model that never saw them, and that model's scores for them."""


def held_out(folds: Folds, refit: Refit, rule: Rule, progress: Callable[[str], None]) -> HeldOut:
    parts = []
    for fold in folds.judged:
        progress(f"Validating on fold {fold + 1} of {len(folds.judged)}")
        rows = folds.inside(fold)
        fitted, scores = refit(fold, rows)
        assigned = categorise(scores, place(rule, fitted)[1])
        parts.append((rows, rounded(scores), fitted.head.probabilities(scores), assigned, folds.of_row[rows]))
    rows, scores, probabilities, assigned, of_row = map(np.concatenate, zip(*parts, strict=True))
    return HeldOut(rows, scores, probabilities, assigned, of_row, folds.method)
