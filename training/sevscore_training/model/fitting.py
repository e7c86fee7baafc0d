"""A whole model from its members: the encoder, the score's scale and the head."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Formula
from sevscore_training.config import Encoder
from sevscore_training.model.additive import Additive
from sevscore_training.model.folds import ExcludedFolds
from sevscore_training.model.formula import formula
from sevscore_training.model.head import Calibration, Head, calibrate
from sevscore_training.model.inputs import category_counts
from sevscore_training.model.layers import Layer, Sum, chain, rescale, run
from sevscore_training.model.members import Members
from sevscore_training.model.selection import Part, choose, severities, truth_of, with_blurred
from sevscore_training.model.spread import spread_out

HEAD_SEGMENTS = 10
FLAT = 0.05
"""Of the standard deviation that the outcome has, or that the score should have."""


@dataclass(frozen=True)
class FittedModel:
    name: str
    encoder: Layer
    """From raw values to a column of scores."""
    calibration: Calibration
    facts: dict[str, Any] = field(default_factory=dict)
    """For the sidecar."""
    formula: Formula | None = None

    def scores(self, values: Floats, rows: Integers | None = None) -> Floats:
        return run(self.encoder, values, rows)[:, 0]


def fit(members: Members, encoder: Encoder, excluded: ExcludedFolds = frozenset()) -> FittedModel:
    """No step sees a patient of the folds named."""
    parts = choose(members, excluded) if encoder == "auto" else [Part(encoder)]
    if len(parts) == 1 and parts[0].member == "linear":
        model = _linear(members, excluded)
    elif len(parts) == 1 and parts[0].member == "additive":
        model = _additive(members, excluded)
    else:
        model = _blend(parts, members, excluded) or _linear(members, excluded)
    return replace(model, facts=model.facts | {"summary": _in_words(model, encoder)})


def _linear(members: Members, excluded: ExcludedFolds) -> FittedModel:
    """The published model. Its head is fitted with it, and shrinkage keeps it calibrated."""
    cohort, fitted = members.cohort, members.additive("linear", excluded)
    scale = _Scale.of(fitted.score, members, excluded)
    calibration = Calibration(scale.head(fitted.head), scale.scores, scale.outcomes, scale.scores, scale.outcomes)
    model = FittedModel("linear", scale.encoder, calibration, _facts(fitted))
    if excluded:
        return model
    return replace(model, formula=formula(cohort, members.inputs(excluded), fitted, scale.mean, scale.spread))


def _additive(members: Members, excluded: ExcludedFolds) -> FittedModel:
    fitted = members.additive("additive", excluded)
    tuning = members.unseen(lambda left_out: members.additive("additive", left_out).score, excluded)
    low, high = fitted.head.knots
    inner = np.quantile(tuning, np.linspace(0, 1, HEAD_SEGMENTS + 1)[1:-1]).round(3)
    guess = fitted.head.with_knots(np.union1d([low, high], inner[(low < inner) & (inner < high)]))
    scale = _Scale.of(fitted.score, members, excluded)
    return replace(_calibrated("additive", scale, guess, tuning, members, excluded), facts=_facts(fitted))


def _blend(parts: list[Part], members: Members, excluded: ExcludedFolds) -> FittedModel | None:
    """None if it gives nearly everyone the same severity, as a network or trees do where they find no signal."""
    name = parts[0].member if len(parts) == 1 else "blend"
    parts = with_blurred(parts, members, excluded)
    severity = Sum(tuple(chain(members.stages(p.member, excluded)[p.stage], rescale(p.share)) for p in parts))
    tuning, outcomes = severities(parts, members, excluded), members.tuning_outcomes(excluded)
    # Trees fit their own patients too closely to show how new ones will be spread.
    spread_like = tuning if any("trees" in p.member for p in parts) else members.seen(severity, excluded)
    warp, guess = spread_out(spread_like, category_counts(outcomes, len(members.cohort.categories)))
    scale = _Scale.of(chain(severity, warp), members, excluded)
    if min(tuning.std(), spread_like.std()) < FLAT * truth_of(members, excluded).std() or scale.spread < FLAT:
        return None
    model = _calibrated(name, scale, guess, run(warp, tuning[:, None])[:, 0], members, excluded)
    return replace(model, facts={"shares": {part.member: part.share for part in parts}})


def _calibrated(
    name: str, scale: "_Scale", guess: Head, tuning: Floats, members: Members, excluded: ExcludedFolds
) -> FittedModel:
    tuning, outcomes = (tuning - scale.mean) / scale.spread, members.tuning_outcomes(excluded)
    head = calibrate(scale.head(guess), tuning, outcomes)
    return FittedModel(name, scale.encoder, Calibration(head, scale.scores, scale.outcomes, tuning, outcomes))


@dataclass(frozen=True)
class _Scale:
    """Gives a score mean 0 and standard deviation 1 over the training patients."""

    encoder: Layer
    scores: Floats
    outcomes: Integers
    mean: float
    spread: float

    @classmethod
    def of(cls, score: Layer, members: Members, excluded: ExcludedFolds) -> "_Scale":
        scores = members.seen(score, excluded)
        mean, spread = scores.mean(), max(scores.std(), 1e-6)
        encoder = chain(members.inputs(excluded), score, rescale(1 / spread, -mean / spread))
        return cls(
            encoder, (scores - mean) / spread, members.cohort.outcomes[members.training_rows(excluded)], mean, spread
        )

    def head(self, head: Head) -> Head:
        return Head((head.knots - self.mean) / self.spread, head.log_odds)


def _facts(fitted: Additive) -> dict[str, Any]:
    return {"parameters": fitted.effective_parameters - len(fitted.intercepts), "rows_fitted": fitted.rows}


def _in_words(model: FittedModel, asked: Encoder) -> str:
    if asked not in ("auto", model.name):
        return f"The {asked} encoder found no signal, so the {model.name} one stands in."
    chosen = "Chosen by cross-validation." if asked == "auto" else "Chosen by the author."
    shares = [f"{member} {share:.0%}" for member, share in model.facts.get("shares", {}).items()]
    return f"{chosen} Shares: {', '.join(shares)}." if len(shares) > 1 else chosen
