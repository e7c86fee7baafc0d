"""A whole model from its members: the encoder, the score's scale and the head."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sevscore.arrays import Floats
from sevscore.sidecar import Formula
from sevscore_training.config import Encoder
from sevscore_training.folds import Without
from sevscore_training.model.additive import Additive
from sevscore_training.model.formula import formula
from sevscore_training.model.head import Calibration, Head, calibrate
from sevscore_training.model.inputs import category_counts
from sevscore_training.model.layers import Layer, Sum, chain, rescale, run
from sevscore_training.model.members import Members
from sevscore_training.model.selection import Part, choose, severities, with_blurred
from sevscore_training.model.spread import spread_out

HEAD_SEGMENTS = 10


@dataclass(frozen=True)
class Model:
    name: str
    encoder: Layer
    """From raw values to a column of scores."""
    calibration: Calibration
    facts: dict[str, Any] = field(default_factory=dict)
    """For the sidecar."""
    formula: Formula | None = None

    def scores(self, values: Floats) -> Floats:
        return run(self.encoder, values)[:, 0]


def fit(members: Members, encoder: Encoder, without: Without = frozenset()) -> Model:
    """No step sees a patient of the folds named."""
    parts = choose(members, without) if encoder == "auto" else [Part(encoder)]
    if len(parts) == 1 and parts[0].member == "linear":
        model = _linear(members, without)
    elif len(parts) == 1 and parts[0].member == "additive":
        model = _additive(members, without)
    else:
        model = _blend(parts, members, without)
    how = "Cross-validation chose" if encoder == "auto" else "The author chose"
    return replace(model, facts=model.facts | {"summary": f"{how} {_in_words(model)}."})


def _linear(members: Members, without: Without) -> Model:
    """The published model. Its head is fitted with it, and shrinkage keeps it calibrated."""
    cohort, fitted = members.cohort, members.additive("linear", without)
    scale = _Scale.of(fitted.score, members, without)
    outcomes = cohort.outcomes[members.folds.outside(without)]
    calibration = Calibration(scale.head(fitted.head), scale.scores, scale.scores, outcomes)
    model = Model("linear", scale.encoder, calibration, _facts(fitted))
    if without:
        return model
    return replace(model, formula=formula(cohort, members.inputs(without), fitted, scale.mean, scale.spread))


def _additive(members: Members, without: Without) -> Model:
    fitted = members.additive("additive", without)
    tuning = members.unseen(lambda left_out: [members.additive("additive", left_out).score], without)[:, 0]
    low, high = fitted.head.knots
    inner = np.quantile(tuning, np.linspace(0, 1, HEAD_SEGMENTS + 1)[1:-1]).round(3)
    guess = fitted.head.with_knots(np.union1d([low, high], inner[(low < inner) & (inner < high)]))
    return replace(_calibrated("additive", fitted.score, guess, tuning, members, without), facts=_facts(fitted))


def _blend(parts: list[Part], members: Members, without: Without) -> Model:
    name = parts[0].member if len(parts) == 1 else "blend"
    parts = with_blurred(parts, members, without)
    tuning = severities(parts, members, without)
    warp, guess = spread_out(tuning, category_counts(members.tuning_outcomes(without), len(members.cohort.categories)))
    severity = Sum(tuple(chain(members.stages(p.member, without)[p.stage], rescale(p.share)) for p in parts))
    model = _calibrated(name, chain(severity, warp), guess, run(warp, tuning[:, None])[:, 0], members, without)
    return replace(model, facts={"shares": {part.member: part.share for part in parts}})


def _calibrated(name: str, score: Layer, guess: Head, tuning: Floats, members: Members, without: Without) -> Model:
    scale = _Scale.of(score, members, without)
    tuning, outcomes = (tuning - scale.mean) / scale.spread, members.tuning_outcomes(without)
    head = calibrate(scale.head(guess), tuning, outcomes)
    return Model(name, scale.encoder, Calibration(head, scale.scores, tuning, outcomes))


@dataclass(frozen=True)
class _Scale:
    """Gives a score mean 0 and standard deviation 1 over the training patients."""

    encoder: Layer
    scores: Floats
    mean: float
    spread: float

    @classmethod
    def of(cls, score: Layer, members: Members, without: Without) -> "_Scale":
        encoder = chain(members.inputs(without), score)
        scores = run(encoder, members.cohort.values)[members.folds.outside(without), 0]
        mean, spread = scores.mean(), scores.std() if scores.std() > 1e-9 else 1
        return cls(chain(encoder, rescale(1 / spread, -mean / spread)), (scores - mean) / spread, mean, spread)

    def head(self, head: Head) -> Head:
        return Head((head.knots - self.mean) / self.spread, head.log_odds)


def _facts(fitted: Additive) -> dict[str, Any]:
    return {"parameters": fitted.freedom - len(fitted.intercepts), "rows_fitted": fitted.rows}


def _in_words(model: Model) -> str:
    shares = model.facts.get("shares", {})
    if len(shares) < 2:
        return f"the {model.name} encoder"
    return "a blend: " + ", ".join(f"{member} {share:.0%}" for member, share in shares.items())
