"""The evidence for a model, as JSON data: `Sidecar.metrics`, and all that the report shows."""

import numpy as np

from sevscore import Scorer
from sevscore.errors import InputError
from sevscore.scoring.assessment import categorise, rounded
from sevscore_training.cohort import Cohort, HeldOut
from sevscore_training.evidence import (
    behaviour,
    blanks,
    comparisons,
    multinomial,
    overlap,
    performance,
    population,
    sample_size,
    stability,
)
from sevscore_training.evidence.concerns import concerns
from sevscore_training.evidence.intervals import count_patients
from sevscore_training.evidence.performance import SMALLEST_GROUP, Data, Predictions

RIVAL_FOLDS = 5


def gather(cohort: Cohort, held_out: HeldOut, scorer: Scorer, seed: int) -> Data:
    """The internal validation of a model that was fitted to this cohort."""
    evidence = _measure(cohort, held_out, scorer, np.random.default_rng(seed))
    shares = np.bincount(cohort.outcomes[held_out.rows]) / len(held_out.rows)
    patients, log_loss = evidence["cohort"]["patients"], evidence["overall"]["log_loss"]["value"]
    evidence["sample_size"] = sample_size.check(scorer.sidecar, patients, shares, log_loss)
    return evidence | {"concerns": concerns(evidence, scorer.sidecar)}


def evaluate(cohort: Cohort, scorer: Scorer, compare: str | None = None, lower_is_worse: bool = False) -> Data:
    """The validation of a frozen model on new patients. `compare` names the cohort's existing score."""
    if count_patients(cohort.patients) < SMALLEST_GROUP or np.ptp(cohort.outcomes) == 0:
        raise InputError(
            f"A validation needs at least {SMALLEST_GROUP} patients that the model can score, with at least two "
            "different outcomes among them. Give a larger file."
        )
    sidecar, random = scorer.sidecar, np.random.default_rng(0)
    scores, probabilities = scorer.graph.run(cohort.values)
    held_out = HeldOut(
        rows=np.arange(len(scores)),
        scores=rounded(scores),
        probabilities=probabilities,
        assigned=categorise(scores, np.array(sidecar.thresholds)),
        # The model is frozen: only its rival, multinomial regression, is fitted on these folds.
        folds=random.permutation(cohort.patients.max() + 1)[cohort.patients] % RIVAL_FOLDS,
        method="validation of the frozen model on new patients",
    )
    evidence = {"model": scorer.id, **_measure(cohort, held_out, scorer, random)}
    evidence["at_training"] = sidecar.metrics.get("overall", {})
    evidence["overlap"] = round(overlap.fitted_share(sidecar, cohort, evidence["cohort"], head_too=True), 2)
    evidence["drift"] = population.drift(sidecar, cohort)
    if cohort.existing_score is not None:
        theirs = -cohort.existing_score if lower_is_worse else cohort.existing_score
        if np.isnan(theirs).all():
            raise InputError(f"The column {compare} has no value for any of these patients. Compare with another.")
        compared = comparisons.existing_score(_judged(cohort, held_out), theirs, cohort.categories)
        evidence["existing_score"] = {"column": compare, "lower_is_worse": lower_is_worse, **compared}
    return evidence | {"concerns": concerns(evidence, sidecar)}


def _judged(cohort: Cohort, held_out: HeldOut) -> Predictions:
    happened = cohort.outcomes[held_out.rows], cohort.patients[held_out.rows]
    return Predictions(held_out.scores, held_out.probabilities, held_out.assigned, *happened)


def _measure(cohort: Cohort, held_out: HeldOut, scorer: Scorer, random: np.random.Generator) -> Data:
    judged, names = _judged(cohort, held_out), cohort.categories
    return {
        "method": held_out.method,
        "rows": len(held_out.rows),
        "patients": count_patients(judged.patients),
        "overall": performance.overall(judged),
        "boundaries": performance.boundaries(judged, names),
        "categories": performance.categories(judged, names),
        "confusion": performance.confusion(judged),
        "scores": behaviour.scores(judged, scorer, cohort.values, random),
        "effects": behaviour.effects(scorer, cohort.values, random),
        "stability": stability.describe(cohort, scorer, random),
        "cohort": population.describe(cohort),
        "blank_outcomes": blanks.compare(cohort, scorer),
        "multinomial": multinomial.compare(cohort, held_out, judged, random),
        "subgroups": {
            column: comparisons.subgroups(judged, split.names, split.members[held_out.rows], names)
            for column, split in cohort.subgroups.items()
        },
    }
