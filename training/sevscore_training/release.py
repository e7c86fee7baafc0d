"""The content of a model folder, for a trained model and a recalibrated one alike."""

import hashlib
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np

from sevscore.arrays import Floats
from sevscore.assessment import categorise, score_quantiles
from sevscore.folder import ONNX, REPORT, SIDECAR
from sevscore.scorer import Scorer
from sevscore.sidecar import FORMAT_VERSION, Check, Provenance, Sidecar
from sevscore_training import evidence, report
from sevscore_training.cohort import Cohort, HeldOut
from sevscore_training.model.head import Calibration
from sevscore_training.thresholds import Rule, shares

SOFTWARE = ("sevscore", "numpy", "scipy", "torch", "lightgbm", "onnx", "onnxruntime")
CANDIDATE_CHECKS = 200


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
        "thresholds": thresholds.tolist(),
        "threshold_rule": str(rule),
        "category_shares": shares(categorise(fitted.training_scores, thresholds), len(cohort.categories)).tolist(),
        "score_quantiles": score_quantiles(fitted.training_scores, thresholds),
        "fit": facts | {"head": {"knots": fitted.head.knots.tolist(), "log_odds": fitted.head.log_odds.tolist()}},
        "metrics": {},
        "provenance": provenance,
        "checks": [],
    }


def files(name: str, draft: Sidecar, onnx: bytes, cohort: Cohort, judged: HeldOut) -> tuple[Sidecar, dict[str, bytes]]:
    """The sidecar, completed with its checks and its evidence, and the folder's files."""
    scorer = Scorer(name, draft, onnx)
    metrics = evidence.gather(cohort, judged, scorer, draft.provenance.seed)
    text = draft.model_copy(update={"checks": _checks(scorer), "metrics": metrics}).model_dump_json(indent=1)
    sidecar = Sidecar.model_validate_json(text)  # As it will be loaded, so that the report names the right version.
    page = report.render(Scorer(name, sidecar, onnx))
    return sidecar, {ONNX: onnx, SIDECAR: f"{text}\n".encode(), REPORT: page.encode()}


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
