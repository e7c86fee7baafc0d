"""A trained model in memory, and saving it as a folder.

Training, recalibrating and moving thresholds each end in `complete`, which touches no file. Only `save` writes.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.artifact.approval import how_to_approve, stops_of
from sevscore.artifact.folder import ONNX, POINTS_CARD, REPORT, SIDECAR, read_folder
from sevscore.artifact.sidecar import FORMAT_VERSION, Check, Provenance, Sidecar
from sevscore.errors import InputError, ModelError
from sevscore.scorer import Scorer
from sevscore.scoring.assessment import categorise, score_quantiles
from sevscore_training import evidence, privacy, report
from sevscore_training.calibration.thresholds import Rule
from sevscore_training.cohort import Cohort, HeldOut
from sevscore_training.export.publish import publish
from sevscore_training.model.head import Calibration, Head
from sevscore_training.report import points_card

SOFTWARE = ("sevscore", "numpy", "scipy", "torch", "lightgbm", "onnx", "onnxruntime")
CANDIDATE_CHECKS = 200
"""The sidecar's checks are chosen from this many made-up patients."""


@dataclass(frozen=True)
class TrainedModel:
    """A finished model. `Scorer(name, model.sidecar, model.onnx)` scores with it, saved or not."""

    sidecar: Sidecar
    onnx: bytes
    held_out: HeldOut | None
    """The validation's prediction for each row, which is never saved. None if only the thresholds were moved."""


def describe(
    cohort: Cohort,
    onnx: bytes,
    fitted: Calibration,
    rule: Rule,
    thresholds: Floats,
    seed: int,
    facts: dict[str, Any],
    parent: str | None = None,
) -> dict[str, Any]:
    """The sidecar's fields that follow from the head, the thresholds and the patients."""
    digest = hashlib.sha256(np.ascontiguousarray(cohort.values).data)
    digest.update(cohort.outcomes.astype(np.int64).data)
    provenance = Provenance(
        trained_on=datetime.now(UTC).date().isoformat(),
        rows=len(cohort.outcomes),
        seed=seed,
        data_sha256=digest.hexdigest(),
        software={name: version(name) for name in SOFTWARE},
        parent=parent,
    )
    return {
        "format_version": FORMAT_VERSION,
        "onnx_sha256": hashlib.sha256(onnx).hexdigest(),
        "outcome": cohort.outcome,
        "categories": cohort.categories,
        **describe_thresholds(fitted.training_scores, cohort.patients, rule, thresholds),
        "fit": facts | {"head": {"knots": fitted.head.knots.tolist(), "log_odds": fitted.head.log_odds.tolist()}},
        "metrics": {},
        "provenance": provenance,
        "checks": [],
    }


def describe_thresholds(scores: Floats, patients: Integers, rule: Rule, thresholds: Floats) -> dict[str, Any]:
    """The sidecar's fields that follow from the thresholds and the training scores. No patient's own is stored."""
    given = categorise(scores, thresholds)
    groups = [given == category for category in range(len(thresholds) + 1)]
    shares = np.array([privacy.share(rows, patients) for rows in groups])
    blurred = np.concatenate([privacy.blurred(scores[rows], patients[rows]) for rows in groups])
    return {
        "thresholds": thresholds.tolist(),
        "threshold_rule": str(rule),
        "category_shares": (shares / shares.sum()).tolist(),
        "score_quantiles": score_quantiles(blurred, thresholds),
    }


def stored_head(scorer: Scorer) -> Head:
    """The head that `describe` recorded."""
    if "head" not in scorer.sidecar.fit:
        raise ModelError(f"{scorer.name} does not record its head. Give a model that `sevscore train` wrote.")
    head = scorer.sidecar.fit["head"]
    return Head(np.array(head["knots"]), np.array(head["log_odds"]))


def validate(
    draft: Sidecar, onnx: bytes, cohort: Cohort, judged: HeldOut, by_split: Sequence[HeldOut] = ()
) -> dict[str, Any]:
    """Measure the held-out predictions and the model's behaviour, for the sidecar's `metrics`."""
    return evidence.gather(cohort, judged, Scorer("draft", draft, onnx), draft.provenance.seed, by_split)


def complete(draft: Sidecar, onnx: bytes, metrics: dict[str, Any], held_out: HeldOut | None = None) -> TrainedModel:
    """Add the checks and the evidence to a draft sidecar."""
    checks = _checks(Scorer("draft", draft, onnx))
    text = draft.model_copy(update={"checks": checks, "metrics": metrics}).model_dump_json()
    # Reading the sidecar back from JSON gives it the version that it will have when it is loaded from a folder.
    return TrainedModel(Sidecar.model_validate_json(text), onnx, held_out)


def save(model: TrainedModel, out: Path, *, replace: bool = False) -> None:
    """Render the report and any points card, and write the model folder, whole or not at all."""
    _protect_sound_model(out, model.sidecar)
    scorer, points = Scorer(out.resolve().name, model.sidecar, model.onnx), model.sidecar.points
    page = report.render(scorer)
    card = points_card.render(scorer, points, stored_head(scorer)).encode() if points else None
    text = model.sidecar.model_dump_json(indent=1)
    publish(out, {ONNX: model.onnx, SIDECAR: f"{text}\n".encode(), REPORT: page.encode(), POINTS_CARD: card}, replace)


def _protect_sound_model(out: Path, new: Sidecar) -> None:
    """A model with a Stop never takes the place of one without."""
    try:
        old, _ = read_folder(out)
    except ModelError:
        return  # No usable model is there.
    if stops_of(new) and not stops_of(old):
        raise InputError(
            f"{out} was not replaced: its model has no Stop, and the new one has."
            + "".join(f"\nStop: {stop}" for stop in stops_of(new))
            + f"\nWrite the new model to another folder with --out NEW. {how_to_approve('NEW')}"
            + f"\nThen run: sevscore promote {out} NEW"
        )


def _checks(scorer: Scorer) -> list[Check]:
    """Made-up patients: the typical one, and of many random ones the lowest, the highest and those near thresholds."""
    features, random = scorer.sidecar.features, np.random.default_rng(0)
    columns = [
        random.uniform(*feature.training_range, CANDIDATE_CHECKS)
        if feature.training_range
        else random.integers(len(feature.choices), size=CANDIDATE_CHECKS)
        for feature in features
    ]
    # Some keep most values typical: with many features, wholly random patients are all extreme.
    varied = random.random((CANDIDATE_CHECKS, len(features))) < np.linspace(0, 1, CANDIDATE_CHECKS)[:, None]
    patients = np.where(varied, np.column_stack(columns), scorer.typical)
    assessed, verdict = scorer.score_matrix(patients)
    usable = np.flatnonzero(~verdict.refused) if verdict else np.arange(CANDIDATE_CHECKS)
    scores = assessed.score[usable]
    nearest = np.abs(scores - np.array(scorer.sidecar.thresholds)[:, None]).argmin(axis=1)
    chosen = patients[usable[np.unique([0, scores.argmin(), scores.argmax(), *nearest])]]
    return [scorer.check_for({f.name: f.decode(x) for f, x in zip(features, row, strict=True)}) for row in chosen]
