"""Adapting a model to a new site: a new head and thresholds over the same score."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from sevscore.arrays import Floats, Integers
from sevscore.errors import InputError, ModelError
from sevscore.scorer import Scorer
from sevscore.sidecar import Sidecar
from sevscore_training.cohort import Cohort
from sevscore_training.export import replace_head, verify_head
from sevscore_training.folds import FOLDS, Folds
from sevscore_training.model.head import Calibration, Head, calibrate
from sevscore_training.publish import check_destination, publish
from sevscore_training.release import describe, files
from sevscore_training.thresholds import parse_rule, settle
from sevscore_training.validation import held_out

MOST_REFUSED = 0.2
"""Of the rows. More point to a fault, such as another unit, that picks which patients are left."""


def recalibrate(
    parent: Scorer,
    cohort: Cohort,
    out: Path,
    *,
    thresholds: str | None = None,
    seed: int = 0,
    replace: bool = False,
    progress: Callable[[str], None] = lambda stage: None,
) -> Sidecar:
    """Without `thresholds`, the rule is the one that the parent was trained under."""
    check_destination(out, replace)
    _check_patients(cohort)
    facts = parent.sidecar.fit
    if "head" not in facts:
        raise ModelError(f"{parent.name} does not record its head. Give a model that `sevscore train` wrote.")
    old_head = Head(np.array(facts["head"]["knots"]), np.array(facts["head"]["log_odds"]))
    thresholds = thresholds or facts["rule"]
    rule = parse_rule(thresholds, len(cohort.categories))
    folds = Folds.of(cohort, seed, len(cohort.outcomes))
    scores, _ = parent.graph.run(cohort.values)

    def calibrated(rows: Integers) -> Calibration:
        own, outcomes = scores[rows], cohort.outcomes[rows]
        return Calibration(calibrate(old_head, own, outcomes), own, outcomes, own, outcomes)

    def refit(fold: int, rows: Integers) -> tuple[Calibration, Floats]:
        return calibrated(folds.outside(frozenset({fold}))), scores[rows]

    with threadpool_limits(1):
        fitted = calibrated(folds.outside(frozenset()))
        held_rule, cuts = settle(rule, fitted, cohort.categories)
        onnx = replace_head(parent.onnx, fitted.head)
        verify_head(onnx, fitted.head, cohort.values, scores)
        judged = held_out(folds, refit, rule, progress)

        progress("Writing the report")
        changed = describe(cohort, onnx, fitted, held_rule, cuts, seed, facts | {"rule": thresholds}, parent.version)
        sidecar, content = files(out.resolve().name, Sidecar(**dict(parent.sidecar) | changed), onnx, cohort, judged)
    publish(out, content, replace)
    return sidecar


def _check_patients(cohort: Cohort) -> None:
    refused = cohort.left_out.get("refused by the model", 0)
    if refused > MOST_REFUSED * (refused + len(cohort.outcomes)):
        raise InputError(
            f"{' '.join(cohort.notices)} Risks fitted to the rest could be wrong for the site."
            " Correct those rows, or remove them if such patients will never be scored."
        )
    for index, category in enumerate(cohort.categories):
        if (patients := len(np.unique(cohort.patients[cohort.outcomes == index]))) < FOLDS:
            raise InputError(
                f"Recalibration needs at least {FOLDS} patients in each category, and {category!r} has {patients}."
                " Give a file with more patients."
            )
