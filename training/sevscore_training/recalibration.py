"""Adapting a model to a new site: a new head and thresholds over the same score."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from sevscore.arrays import Integers
from sevscore.artifact.sidecar import Sidecar
from sevscore.errors import InputError
from sevscore.scorer import Scorer
from sevscore_training.calibration.thresholds import parse_rule, settle
from sevscore_training.calibration.validation import held_out, threshold_sd
from sevscore_training.cohort import Cohort
from sevscore_training.evidence import overlap, population
from sevscore_training.export.onnx_file import replace_head, verify_head
from sevscore_training.model.folds import FOLDS, Folds
from sevscore_training.model.head import Calibration, calibrate
from sevscore_training.release import TrainedModel, complete, describe, stored_head, validate

MOST_REFUSED = 0.2
"""The model may refuse this share of the rows. More point to a fault, such as another unit, that biases the rest."""


def recalibrate(
    parent: Scorer,
    cohort: Cohort,
    *,
    thresholds: str | None = None,
    seed: int = 0,
    progress: Callable[[str], None] = lambda stage: None,
) -> TrainedModel:
    """Refit the head and thresholds, in memory. Without `thresholds`, the parent's rule applies."""
    _check_patients(cohort)
    _check_patients_are_new(parent.sidecar, cohort)
    old_head = stored_head(parent)
    thresholds = thresholds or parent.sidecar.fit["rule"]
    rule = parse_rule(thresholds, len(cohort.categories))
    folds = Folds.of(cohort, seed, len(cohort.outcomes))
    scores, _ = parent.graph.run(cohort.values)

    def calibrated(rows: Integers) -> Calibration:
        own, outcomes = scores[rows], cohort.outcomes[rows]
        return Calibration(calibrate(old_head, own, outcomes), own, outcomes, own, outcomes)

    with threadpool_limits(1):
        fitted = calibrated(folds.outside(frozenset()))
        held_rule, cuts = settle(rule, fitted, cohort.categories)
        onnx = replace_head(parent.onnx, fitted.head)
        verify_head(onnx, fitted.head, cohort.values, scores)
        progress("Validating")
        refits = [calibrated(folds.outside(frozenset({fold}))) for fold in folds.judged]
        judged = held_out(folds, refits, [scores[folds.inside(fold)] for fold in folds.judged], rule)

        progress("Writing the report")
        facts = parent.sidecar.fit | {"rule": thresholds, overlap.RECALIBRATION: overlap.sketch(cohort)}
        changed = describe(cohort, onnx, fitted, held_rule, cuts, seed, facts, parent.version)
        draft = Sidecar(**dict(parent.sidecar) | changed | {"threshold_sd": threshold_sd(cuts, rule, refits)})
        return complete(draft, onnx, validate(draft, onnx, cohort, judged), judged)


def _check_patients_are_new(parent: Sidecar, cohort: Cohort) -> None:
    """Refuse training patients. Those of an earlier recalibration may return: the score never learned from them."""
    share = overlap.fitted_share(parent, cohort, population.describe(cohort), head_too=False)
    if share:
        raise InputError(
            f"{overlap.in_words(share)}, so the new risks would be too extreme and their validation too good."
            " Give new patients only. To move the thresholds alone, run:"
            " sevscore thresholds MODEL --rule RULE --out DIR"
        )


def _check_patients(cohort: Cohort) -> None:
    refused = cohort.left_out.get("refused by the model", 0)
    if refused > MOST_REFUSED * (refused + len(cohort.outcomes)):
        raise InputError(
            f"{' '.join(cohort.notices)} Risks fitted to the rest could be wrong for the site."
            " Correct those rows, or remove them if such patients will never be scored."
        )
    for index, category in enumerate(cohort.categories):
        patients = len(np.unique(cohort.patients[cohort.outcomes == index]))
        if patients < FOLDS:
            raise InputError(
                f"Recalibration needs at least {FOLDS} patients in each category, and {category!r} has {patients}."
                " Give a file with more patients."
            )
