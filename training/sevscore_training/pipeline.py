"""From a cohort to a published model: fit, calibrate, cut, export, validate and report."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from sevscore.artifact.folder import DEMO_NOTICE
from sevscore.artifact.sidecar import Card, Sidecar
from sevscore.errors import InputError
from sevscore_training.calibration.thresholds import Rule, parse_rule, settle
from sevscore_training.calibration.validation import held_out, predict, threshold_sd
from sevscore_training.cohort import Cohort, HeldOut, Split
from sevscore_training.config import Encoder
from sevscore_training.evidence import overlap
from sevscore_training.export.onnx_file import export, verify
from sevscore_training.export.publish import check_destination
from sevscore_training.model.fitting import fit, without_unused_features
from sevscore_training.model.folds import Folds
from sevscore_training.model.members import Members
from sevscore_training.model.uncertainty import fit_spread
from sevscore_training.release import TrainedModel, complete, describe, save, validate

ENOUGH_HELD_OUT = {"linear": 100_000, "additive": 50_000, "points": 20_000, "network": 9000, "auto": 9000}
"""Validation stops adding folds once they hold this many rows. A slower encoder stops sooner."""


def train(
    cohort: Cohort,
    out: Path,
    *,
    encoder: Encoder = "auto",
    thresholds: str = "auto",
    seed: int = 0,
    card: Card = Card(),  # noqa: B008 (frozen)
    replace: bool = False,
    progress: Callable[[str], None] = lambda stage: None,
) -> Sidecar:
    """Fit a model and save it as the folder `out`. An unusable `out` is refused before the fit begins."""
    check_destination(out, replace)
    model = fit_model(cohort, encoder=encoder, thresholds=thresholds, seed=seed, card=card, progress=progress)
    save(model, out, replace=replace)
    return model.sidecar


def fit_model(
    cohort: Cohort,
    *,
    encoder: Encoder = "auto",
    thresholds: str = "auto",
    seed: int = 0,
    card: Card = Card(),  # noqa: B008 (frozen)
    progress: Callable[[str], None] = lambda stage: None,
) -> TrainedModel:
    """Fit, calibrate, export and validate a model, in memory.

    `thresholds` is a rule as `--thresholds` takes it. `progress` is called with the name of each stage as it begins.
    """
    rule = parse_rule(thresholds, len(cohort.categories))
    folds = Folds.of(cohort, seed, ENOUGH_HELD_OUT[encoder])
    members = Members(cohort, folds, seed)

    # On one thread, sums run in one order, so a seed gives the same model however many cores there are.
    with threadpool_limits(1):
        progress("Fitting")
        model = fit(members, encoder)
        if np.ptp(model.calibration.training_scores) < 1:
            raise InputError(
                "No feature tells the outcomes apart, so every patient would get one score. Check the features,"
                " and that --order and any monotone declarations run the right way."
            )
        held_rule, cuts = settle(rule, model.calibration, cohort.categories)
        refits = []
        for fold in folds.judged:
            progress(f"Validating on fold {fold + 1} of {len(folds.judged)}")
            refits.append(fit(members, encoder, frozenset({fold})))
        heads = [refit.calibration for refit in refits]
        unseen = [refit.scores(cohort.values, folds.inside(fold)) for fold, refit in enumerate(refits)]
        judged = held_out(folds, heads, unseen, rule)
        by_split = []
        for number, split in enumerate(cohort.splits, 1):
            progress(f"Validating across time and sites, {number} of {len(cohort.splits)}")
            by_split.append(_hold_out(cohort, split, encoder, rule, seed))

        spread = fit_spread(model, refits, cohort.values, seed)
        model, cohort = without_unused_features(model, cohort)
        onnx = export(model, spread, len(cohort.features), DEMO_NOTICE if card.demo else "")
        verify(onnx, model, spread, cuts, cohort.features, cohort.values)

        progress("Writing the report")
        facts = model.facts | {"rule": thresholds, overlap.TRAINING: overlap.sketch(cohort)}
        draft = Sidecar(
            **describe(cohort, onnx, model.calibration, held_rule, cuts, seed, facts),
            threshold_sd=threshold_sd(cuts, rule, heads),
            features=cohort.features,
            observed=cohort.observed,
            bands=cohort.bands,
            most_missing=int(np.isnan(cohort.values).sum(axis=1).max()),
            encoder=model.name,
            formula=model.formula,
            points=model.points,
            card=card,
        )
        return complete(draft, onnx, validate(draft, onnx, cohort, judged, by_split), judged)


def _hold_out(cohort: Cohort, split: Split, encoder: Encoder, rule: Rule, seed: int) -> HeldOut:
    """Repeat all of training on one side of a split, and predict the other side."""
    training = cohort.part(split.training)
    folds = Folds.of(training, seed, ENOUGH_HELD_OUT[encoder])
    model = fit(Members(training, folds, seed), encoder)
    predictions = predict(model.calibration, model.scores(cohort.values, split.judged), rule)
    return HeldOut(split.judged, *predictions, np.zeros_like(split.judged), f"held out by {split.column}")
