"""A whole model from its members: the encoder, the score's scale and the head."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Formula, Points
from sevscore_training.cohort import Cohort
from sevscore_training.config import Encoder
from sevscore_training.model.additive import ADDITIVE_SLOPE_SD, Additive
from sevscore_training.model.blend import Blend, blend
from sevscore_training.model.folds import ExcludedFolds
from sevscore_training.model.formula import formula
from sevscore_training.model.head import Calibration, Head, calibrate
from sevscore_training.model.inputs import category_counts
from sevscore_training.model.layers import Layer, chain, rescale, run
from sevscore_training.model.members import LEAST_SLOPE, Members
from sevscore_training.model.newton import Block, Component
from sevscore_training.model.points import layers_of
from sevscore_training.model.stereotype import Stereotype

# The head may bend at these quantiles of the scores: each tenth, and more in the tails, where the rare categories are.
HEAD_KNOTS = (0.01, 0.03, *np.arange(1, 10) / 10, 0.97, 0.99)
LEAST_SPREAD = 1e-6


@dataclass(frozen=True)
class FittedModel:
    name: str
    inputs: Layer
    """From raw values to the columns that the encoder takes."""
    encoder: Layer
    """From those columns to a column of scores, with mean 0 and standard deviation 1 over the training patients."""
    calibration: Calibration
    facts: dict[str, Any] = field(default_factory=dict)
    """What the sidecar records of the fit."""
    formula: Formula | None = None
    points: Points | None = None

    def scores(self, values: Floats, rows: Integers | None = None) -> Floats:
        return run(chain(self.inputs, self.encoder), values, rows)[:, 0]


def fit(members: Members, encoder: Encoder, excluded: ExcludedFolds = frozenset()) -> FittedModel:
    """No step sees a patient of the folds named."""
    if encoder == "linear":
        return _linear(members, excluded)
    if encoder == "points":
        return _points(members, excluded)
    facts: dict[str, Any] = {"summary": "Chosen by the author."}
    if encoder == "auto":
        fitted = blend(members, excluded)
        shares = ", ".join(f"{member} {share:.0%}" for member, share in fitted.shares.items())
        facts = {"shares": fitted.shares, "summary": f"Weighed by cross-validation: {shares}."}
    else:
        fitted = Blend(members.score(encoder, 0, excluded), members.unseen(encoder, 0, excluded), {encoder: 1})
    if encoder == "additive":
        facts |= _size_of(members.additive(encoder, excluded))
    calibration, mean, spread = _calibrated(members, members.seen(fitted.score, excluded), fitted.unseen, excluded)
    standardised = chain(fitted.score, rescale(1 / spread, -mean / spread))
    name = "blend" if encoder == "auto" else encoder
    return FittedModel(name, members.inputs(excluded), standardised, calibration, facts)


def without_unused_features(model: FittedModel, cohort: Cohort) -> tuple[FittedModel, Cohort]:
    """A points model takes only the features on its card, so that no other is asked for or seems to count."""
    if not model.points:
        return model, cohort
    used = [column for column, feature in enumerate(cohort.features) if feature.name not in model.points.unused]
    features = [cohort.features[column] for column in used]
    narrow = replace(
        cohort,
        features=features,
        observed=cohort.observed and cohort.observed.only_for(features),
        values=cohort.values.take(used, axis=1),
        without_outcome=None if cohort.without_outcome is None else cohort.without_outcome.take(used, axis=1),
    )
    return replace(model, inputs=layers_of(model.points.items, narrow.features)[0]), narrow


def _calibrated(
    members: Members, seen: Floats, unseen: Floats, excluded: ExcludedFolds
) -> tuple[Calibration, float, float]:
    """The head over the standardised score, and the mean and standard deviation that standardise it."""
    mean, spread = seen.mean(), max(seen.std(), LEAST_SPREAD)
    scores, tuning = (seen - mean) / spread, (unseen - mean) / spread
    outcomes = members.tuning_outcomes(excluded)
    guess = _straight_head(tuning, outcomes, len(members.cohort.categories), reach=2 * abs(scores).max() + 1)
    head = calibrate(guess, tuning, outcomes)
    training_outcomes = members.cohort.outcomes[members.training_rows(excluded)]
    return Calibration(head, scores, training_outcomes, tuning, outcomes), mean, spread


def _points(members: Members, excluded: ExcludedFolds) -> FittedModel:
    """Each fold chooses its own card, so the head and the validation allow for the luck of that choice."""
    features, fitted = members.cohort.features, members.points(excluded)
    seen = run(fitted.score(features), members.cohort.values, members.training_rows(excluded))[:, 0]
    unseen = members.unseen_by(lambda both: members.points(both).score(features), excluded)
    calibration, mean, spread = _calibrated(members, seen, unseen, excluded)
    used = {item.feature for item in fitted.items}
    unused = [feature for feature in features if feature.name not in used]
    points = Points(
        items=fitted.items,
        intercept=(fitted.offset - mean) / spread,
        per_point=fitted.per_point / spread,
        unused=[feature.name for feature in unused],
        unused_vital_signs=[feature.name for feature in unused if feature.normal],
    )
    summary = f"Chosen by the author. The card uses {len(used)} of {len(features)} features."
    if unused:
        summary += f" It never considers {', '.join(points.unused)}."
    facts = {"summary": summary}
    lines, total = layers_of(fitted.items, features)
    encoder = chain(total, rescale(points.per_point, points.intercept))
    return FittedModel("points", lines, encoder, calibration, facts, points=points)


def _linear(members: Members, excluded: ExcludedFolds) -> FittedModel:
    """The published model. Its head is fitted with it, and shrinkage keeps it calibrated."""
    cohort, inputs, fitted = members.cohort, members.inputs(excluded), members.additive("linear", excluded)
    seen = members.seen(fitted.score, excluded)
    mean, spread = seen.mean(), max(seen.std(), LEAST_SPREAD)
    patients = (seen - mean) / spread, cohort.outcomes[members.training_rows(excluded)]
    head = Head((fitted.head.knots - mean) / spread, fitted.head.log_odds)
    return FittedModel(
        "linear",
        inputs,
        chain(fitted.score, rescale(1 / spread, -mean / spread)),
        Calibration(head, *patients, *patients),
        _size_of(fitted) | {"summary": "Chosen by the author."},
        None if excluded else formula(cohort, inputs, fitted, mean, spread),
    )


def _straight_head(scores: Floats, outcomes: Integers, categories: int, reach: float) -> Head:
    """The linear head that fits these scores, from -reach to reach, with knots at which `calibrate` may bend it."""
    model = Stereotype((scores - scores.mean())[:, None], outcomes, category_counts(outcomes, categories))
    prior = Block(slice(1), [Component("slope", np.full((1, 1), 10.0), 1)])
    (weight,), intercepts, slopes = model.split(model.fit([prior], np.ones(1, np.intp), ADDITIVE_SLOPE_SD).parameters)
    inner = np.quantile(scores, HEAD_KNOTS).round(2)
    knots = np.union1d([-reach, reach], inner[abs(inner) < reach])
    return Head(knots, np.outer(max(weight, LEAST_SLOPE) * (knots - scores.mean()), slopes) + intercepts)


def _size_of(fitted: Additive) -> dict[str, Any]:
    return {"parameters": fitted.effective_parameters - len(fitted.intercepts), "rows_fitted": fitted.rows}
