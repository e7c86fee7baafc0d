"""Honest internal validation: the whole of training is repeated without the patients that it is judged on."""

from collections.abc import Sequence

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.scoring.assessment import categorise, rounded
from sevscore_training.calibration.thresholds import Rule, place
from sevscore_training.cohort import HeldOut
from sevscore_training.model.folds import Folds
from sevscore_training.model.head import Calibration
from sevscore_training.model.uncertainty import sampling_variance


def held_out(folds: Folds, refits: Sequence[Calibration], unseen: Sequence[Floats], rule: Rule) -> HeldOut:
    """For each judged fold, `refits` has the head of a model that never saw it, and `unseen` that model's scores."""
    parts = []
    for fold, fitted, scores in zip(folds.judged, refits, unseen, strict=True):
        rows = folds.inside(fold)
        parts.append((rows, *predict(fitted, scores, rule), folds.of_row[rows]))
    rows, scores, probabilities, assigned, of_row = map(np.concatenate, zip(*parts, strict=True))
    return HeldOut(rows, scores, probabilities, assigned, of_row, folds.method)


def predict(fitted: Calibration, scores: Floats, rule: Rule) -> tuple[Floats, Floats, Integers]:
    """What a refitted model answers for these scores: the rounded scores, the probabilities and the categories."""
    return rounded(scores), fitted.head.probabilities(scores), categorise(scores, place(rule, fitted)[1])


def threshold_sd(thresholds: Floats, rule: Rule, refits: Sequence[Calibration]) -> list[float]:
    """How much each threshold would vary over other such samples."""
    variances = sampling_variance(thresholds, [place(rule, refit)[1] for refit in refits])
    sd: list[float] = rounded(np.sqrt(variances)).tolist()
    return sd
