"""The evidence for a model, as JSON data: `Sidecar.metrics`, and all that the report shows."""

from collections.abc import Sequence

import numpy as np

from sevscore import Scorer
from sevscore.arrays import Integers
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
    rivals,
    sample_size,
    stability,
    trade_off,
    transport,
)
from sevscore_training.evidence.concerns import concerns
from sevscore_training.evidence.intervals import count_patients
from sevscore_training.evidence.performance import SMALLEST_GROUP, Data, Predictions

RIVAL_FOLDS = 5


def gather(cohort: Cohort, held_out: HeldOut, scorer: Scorer, seed: int, by_split: Sequence[HeldOut] = ()) -> Data:
    """The internal validation of a model that was fitted to this cohort, with the predictions for its splits."""
    evidence = _measure(cohort, held_out, scorer, np.random.default_rng(seed))
    shares = np.bincount(cohort.outcomes[held_out.rows]) / len(held_out.rows)
    patients, log_loss = evidence["cohort"]["patients"], evidence["overall"]["log_loss"]["value"]
    evidence["sample_size"] = sample_size.check(scorer.sidecar, patients, shares, log_loss)
    evidence["splits"] = [transport.describe(cohort, *pair) for pair in zip(cohort.splits, by_split, strict=True)]
    return evidence | {"concerns": concerns(evidence, scorer.sidecar)}


def evaluate(cohort: Cohort, scorer: Scorer) -> Data:
    """The validation of a frozen model on new patients."""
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
        folds=rival_folds(cohort.patients, random),
        method="validation of the frozen model on new patients",
    )
    evidence = judge_frozen(cohort, held_out, scorer, random)
    return evidence | {"concerns": concerns(evidence, sidecar)}


def rival_folds(patients: Integers, random: np.random.Generator) -> Integers:
    """Each row's fold. A frozen model needs none: only its rivals are fitted on these."""
    folds: Integers = random.permutation(patients.max() + 1)[patients] % RIVAL_FOLDS
    return folds


def judge_frozen(cohort: Cohort, held_out: HeldOut, scorer: Scorer, random: np.random.Generator) -> Data:
    """The figures for a frozen model's answers, set beside those of its training."""
    sidecar = scorer.sidecar
    evidence = {"model": scorer.id, **_measure(cohort, held_out, scorer, random)}
    evidence["at_training"] = sidecar.metrics.get("overall", {})
    evidence["overlap"] = round(overlap.fitted_share(sidecar, cohort, evidence["cohort"], head_too=True), 2)
    evidence["drift"] = population.drift(sidecar, cohort)
    return evidence


def _measure(cohort: Cohort, held_out: HeldOut, scorer: Scorer, random: np.random.Generator) -> Data:
    judged, names = Predictions.of(cohort, held_out), cohort.categories
    return {
        "method": held_out.method,
        "rows": len(held_out.rows),
        "patients": count_patients(judged.patients),
        "overall": performance.overall(judged),
        "boundaries": performance.boundaries(judged, names),
        "trade_off": trade_off.along_the_score(judged.scores, judged.outcomes, judged.patients, names),
        **rivals.compare(cohort.existing_scores, held_out, judged, names),
        "categories": performance.categories(judged, names),
        "confusion": performance.confusion(judged),
        "scores": behaviour.scores(judged, scorer, cohort.values, random),
        "effects": behaviour.effects(scorer, cohort.values),
        "stability": stability.describe(cohort, scorer, random),
        "cohort": population.describe(cohort),
        "blank_outcomes": blanks.compare(cohort, scorer),
        "multinomial": multinomial.compare(cohort, held_out, judged, random),
        "subgroups": {
            column: comparisons.subgroups(judged, split.names, split.members[held_out.rows], names)
            for column, split in cohort.subgroups.items()
        },
    }
