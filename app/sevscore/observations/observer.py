"""A model's features from a history of readings, with what must be said of them."""

from functools import cached_property
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Feature, Observed, Sidecar
from sevscore.artifact.timed import Summary
from sevscore.errors import Finding, InputError
from sevscore.observations.history import History, Readings, Slip
from sevscore.observations.names import Names
from sevscore.observations.plan import Plan
from sevscore.scoring.model import Model
from sevscore.scoring.rules import ASSESS_NOW, Faults, accepts

Trend = Literal["rising", "falling", "steady"]

NO_OBSERVATIONS: Finding = {
    "feature": "",
    "code": "no_observations",
    "message": "No observation that the model uses was known at the moment of scoring. Check the stay and the times.",
}
# A measurement is steady unless it has moved by this share of the spread between its outer deciles in training.
LEAST_MOVE = 0.25


class Observation(NamedTuple):
    """What the readings give for some moments."""

    values: Floats
    """(moments, features), with NaN for a feature that is no summary."""
    warnings: Faults
    faults: Faults


class Observer:
    def __init__(self, sidecar: Sidecar, observed: Observed) -> None:
        self.measurements, self.layout, self.names = observed.measurements, observed.layout, Names(observed)
        self.features = sidecar.features
        self.columns = [column for column, feature in enumerate(self.features) if feature.summary]
        self.plan = Plan(self.measurements, [feature.summary for feature in self.features if feature.summary])

    def observe(self, history: History, stays: Integers, moments: Floats) -> Observation:
        summaries = history.at(stays, moments)
        found = Observation(np.full((len(stays), len(self.features)), np.nan), {}, {})
        found.values[:, self.columns] = summaries.values
        for row, position in np.argwhere(summaries.slips).tolist():
            slip = Slip(summaries.slips[row, position])
            findings = found.warnings if slip == Slip.PASSED_OVER else found.faults
            findings.setdefault(row, []).append(_finding(self.measurements[position], slip))
        for row in np.flatnonzero(~summaries.counts.any(axis=1)).tolist():
            found.faults[row] = [NO_OBSERVATIONS.copy()]
        return found

    def trends(self, readings: Readings, moment: float) -> dict[str, Trend]:
        """For one stay, which way each number has moved over its longest window, if it has two readings there."""
        if not self._trend_plan.summaries:
            return {}
        changes, counts = (
            History(self._trend_plan, readings).at(np.zeros(1, int), np.array([moment])).values.reshape(-1, 2).T
        )
        moves = {
            summary.of: change
            for summary, change, count in zip(self._trend_plan.summaries[::2], changes, counts, strict=True)
            if count > 1
        }
        return {each.name: _trend(each, moves[each.name]) for each in self.measurements if each.name in moves}

    @cached_property
    def _trend_plan(self) -> Plan:
        summaries = [
            Summary(of=each.name, take=take, hours=reach / 3600)
            for each, reach in zip(self.measurements, self.plan.reach, strict=True)
            for take in ("change", "count")
            if each.kind == "number" and np.isfinite(reach)
        ]
        return Plan(self.measurements, summaries)


_observers: WeakKeyDictionary[Model, Observer] = WeakKeyDictionary()


def observer_of(model: Model) -> Observer:
    if model not in _observers:
        if not model.sidecar.observed:
            raise InputError(f"The model {model.name} was not trained on observations. Give its features alone.")
        _observers[model] = Observer(model.sidecar, model.sidecar.observed)
    return _observers[model]


def conflict(feature: Feature) -> Finding:
    message = f"{feature.name} has one value among the fixed features, and another in the observations. Give one."
    return {"feature": feature.name, "code": "conflict", "message": message}


def _trend(measurement: Feature, change: float) -> Trend:
    deciles = (measurement.distribution and measurement.distribution.edges) or [0]
    if abs(change) <= LEAST_MOVE * (deciles[-1] - deciles[0]):
        return "steady"
    return "rising" if change > 0 else "falling"


def _finding(measurement: Feature, slip: Slip) -> Finding:
    wanted = accepts(measurement)
    code, text = {
        Slip.PASSED_OVER: ("passed_over", f"has a reading that is not {wanted}, and was not used. {ASSESS_NOW}"),
        Slip.IMPOSSIBLE: ("outside_limits", f"must be {wanted}: check its readings and their unit. {ASSESS_NOW}"),
        Slip.UNREADABLE: ("unknown_level" if measurement.levels else "wrong_type", f"must be {wanted}"),
        Slip.OTHER_UNIT: ("wrong_unit", f"has a reading in a unit that cannot be converted: give {wanted}"),
    }[slip]
    return {"feature": measurement.name, "code": code, "message": f"{measurement.name} {text}."}
