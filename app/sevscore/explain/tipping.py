"""The nearest value of each feature at which the model would give a patient another category."""

from collections.abc import Iterator
from math import ceil, floor, log10
from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Feature, Value
from sevscore.scoring.model import Model

COARSE_POINTS = 128
DIGITS = 4
DIRECTIONS: dict[Literal["worse", "better"], int] = {"worse": 1, "better": -1}


class TippingPoint(TypedDict):
    """What the model does when this feature alone changes. It is no advice on treatment."""

    feature: str
    """The feature's name."""
    value: Value
    """Its nearest value that changes the category."""
    direction: Literal["worse", "better"]
    """What that category is, against the patient's."""
    category: str
    """The category at that value."""
    score: float
    """The score at that value."""
    message: str
    """The same, in a sentence."""


def tipping_points(model: Model, patient: Floats) -> list[TippingPoint]:
    """A feature that is missing has no nearest value, and so no tipping point. Nor has a summary over a window,
    which cannot change alone.
    """
    assessed, _ = model.score_matrix(patient[None])
    return [
        point
        for column in np.flatnonzero(~np.isnan(patient)).tolist()
        if not (summary := model.sidecar.features[column].summary) or not summary.hours
        for point in _Search(model, patient, column, assessed.score[0], assessed.category[0]).points()
    ]


class _Search:
    """Along one feature: a coarse sweep of its range, then every value just before the first change on each side."""

    def __init__(self, model: Model, patient: Floats, column: int, score: float, category: int) -> None:
        self.model, self.patient, self.column, self.score, self.category = model, patient, column, score, category
        self.feature = model.sidecar.features[column]

    def points(self) -> Iterator[TippingPoint]:
        values = self._candidates() if self.feature.training_range else np.arange(float(len(self.feature.choices)))
        scores, moves = self._try(values)
        # Levels have no order, so the nearest is the one that moves the score least.
        gaps = abs(values - self.patient[self.column]) if self.feature.training_range else abs(scores - self.score)
        for direction, sign in DIRECTIONS.items():
            if len(tipped := np.flatnonzero(moves * sign > 0)):
                best = tipped[gaps[tipped].argmin()]
                value = self.feature.decode(values[best])
                sidecar, reached = self.model.sidecar, self.category + moves[best]
                yield {
                    "feature": self.feature.name,
                    "value": value,
                    "direction": direction,
                    "category": sidecar.categories[reached],
                    "score": float(scores[best]),
                    "message": f"With {self.feature.name} at {self.feature.show(value)} and all else the same,"
                    f" the model would place the patient in {sidecar.band_names[reached]}.",
                }

    def _candidates(self) -> Floats:
        values = _readable_values(self.feature)
        coarse = np.unique(np.linspace(0, len(values) - 1, COARSE_POINTS).round().astype(int))
        _, moves = self._try(values[coarse])
        start = int(values[coarse].searchsorted(self.patient[self.column]))
        near = [values[:0]]
        for sign in DIRECTIONS.values():
            tipped = np.flatnonzero(moves * sign > 0)
            for below in tipped[tipped < start][-1:]:
                near.append(values[coarse[below] : coarse[min(below + 1, len(coarse) - 1)] + 1])
            for above in tipped[tipped >= start][:1]:
                near.append(values[coarse[max(above - 1, 0)] : coarse[above] + 1])
        return np.concatenate(near)

    def _try(self, values: Floats) -> tuple[Floats, Integers]:
        """The patient's score at each value, and by how many categories they move."""
        patients = np.tile(self.patient, (len(values), 1))
        patients[:, self.column] = values
        assessed, verdict = self.model.score_matrix(patients)
        moves = assessed.category - self.category
        if verdict:
            moves[verdict.codes[:, self.column] > 0] = 0  # A code for "missing" that lies inside the range.
        return assessed.score, moves


def _readable_values(feature: Feature) -> Floats:
    """The training range in steps of a power of ten, so that the value shown is the value that was scored."""
    low, high = feature.training_range or (0, 0)
    if low == high:
        return np.array([low], float)
    decimals = DIGITS - 1 - floor(log10(high - low))
    decimals = min(decimals, 0) if feature.whole else decimals
    steps = np.arange(ceil(low * 10**decimals), floor(high * 10**decimals) + 1, dtype=float)
    values: Floats = (steps / 10**decimals if decimals > 0 else steps * 10**-decimals).clip(low, high)
    return values
