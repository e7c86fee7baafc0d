"""The nearest value of each feature at which the model would give a patient another category."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from typing_extensions import TypedDict

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Feature, Value
from sevscore.scoring.model import Model

# The first sweep scores about this many patients, and shares them among the numbers within these bounds.
SWEEP, FEWEST_POINTS, MOST_POINTS = 1600, 8, 128
# Each later round scores about this many, and at least one for each change that it closes in on.
ROUND = 300
DIGITS = 4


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
    search, features = _Search(model, patient), model.sidecar.features
    free = [
        column
        for column, feature in enumerate(features)
        if not np.isnan(patient[column]) and not (feature.summary and feature.summary.hours)
    ]
    candidates = [(column, float(code)) for column in free for code in range(len(features[column].choices))]
    numbers = np.array([column for column in free if np.ptp(features[column].training_range or 0)], np.intp)
    if len(numbers):
        candidates += search.changes(numbers)
    return [*search.nearest(*map(np.array, zip(*candidates, strict=True)))] if candidates else []


class _Grids(NamedTuple):
    """Some numbers' training ranges in steps of a power of ten, so that the value shown is the value that was scored.

    Each field is a column with a row for each number.
    """

    low: Floats
    high: Floats
    decimals: Floats

    @classmethod
    def of(cls, features: list[Feature]) -> "_Grids":
        low, high = np.array([feature.training_range for feature in features], float).T[:, :, None]
        decimals = DIGITS - 1 - np.floor(np.log10(high - low))
        whole = np.array([[feature.whole] for feature in features])
        return cls(low, high, np.where(whole, decimals.clip(max=0), decimals))

    def steps(self, values: Floats) -> Floats:
        return values * 10**self.decimals

    def values(self, steps: Floats) -> Floats:
        # Only the whole powers of ten are exact.
        values: Floats = steps * 10 ** (-self.decimals).clip(min=0) / 10 ** self.decimals.clip(min=0)
        return values.clip(self.low, self.high)

    def pick(self, rows: Integers) -> "_Grids":
        return _Grids(*(field[rows] for field in self))


class _Search:
    """Tries one patient with other values, one feature at a time. All features share each run of the model."""

    def __init__(self, model: Model, patient: Floats) -> None:
        assessed, _ = model.score_matrix(patient[None])
        self._model, self._patient, self._score, self._category = model, patient, assessed.score, assessed.category

    def changes(self, columns: Integers) -> list[tuple[int, float]]:
        """These numbers' first values, below and above the patient's, at which the category gets worse or better."""
        grids = _Grids.of([self._model.sidecar.features[column] for column in columns])
        points = int(np.clip(SWEEP // len(columns), FEWEST_POINTS, MOST_POINTS))
        swept = _between(np.ceil(grids.steps(grids.low)), np.floor(grids.steps(grids.high)), points)
        _, moves = self._try(columns[:, None], grids.values(swept))
        own = grids.steps(self._patient[columns, None])

        # Each change lies between an inner step, where it has not happened yet, and an outer one, where it has.
        brackets = []
        for sign in (1, -1):
            for side in (-1, 1):
                outward, start = side * swept[:, ::side], np.floor(side * own)
                tipped = (sign * moves[:, ::side] > 0) & (outward >= side * own)
                rows = np.flatnonzero(tipped.any(axis=1))
                first = tipped[rows].argmax(axis=1)
                inner = np.maximum(outward[rows, np.maximum(first - 1, 0)], start[rows, 0])
                brackets.append((rows, np.full(len(rows), sign), side * inner, side * outward[rows, first]))
        rows, signs, inner, outer = map(np.concatenate, zip(*brackets, strict=True))

        while len(wide := np.flatnonzero(abs(outer - inner) > 1)):
            steps = _between(inner[wide, None], outer[wide, None], max(1, ROUND // len(wide)) + 2)
            _, moves = self._try(columns[rows[wide], None], grids.pick(rows[wide]).values(steps[:, 1:-1]))
            first = np.column_stack([signs[wide, None] * moves > 0, np.ones(len(wide), bool)]).argmax(axis=1)
            inner[wide], outer[wide] = steps[np.arange(len(wide)), [first, first + 1]]
        return [*zip(columns[rows].tolist(), grids.pick(rows).values(outer[:, None])[:, 0].tolist(), strict=True)]

    def nearest(self, columns: Integers, values: Floats) -> Iterator[TippingPoint]:
        """Of these values, the nearest for each feature and direction that changes the category."""
        sidecar = self._model.sidecar
        scores, moves = self._try(columns, values)
        is_number = np.array([sidecar.features[column].kind == "number" for column in columns])
        # Levels have no order, so the nearest is the one that moves the score least.
        gaps = np.where(is_number, abs(values - self._patient[columns]), abs(scores - self._score))
        best: dict[tuple[int, bool], int] = {}
        for trial in np.lexsort([gaps, moves < 0, columns]).tolist():
            if moves[trial]:
                best.setdefault((columns[trial], moves[trial] > 0), trial)
        for (column, is_worse), trial in best.items():
            feature, reached = sidecar.features[column], self._category[0] + moves[trial]
            value = feature.decode(values[trial])
            yield {
                "feature": feature.name,
                "value": value,
                "direction": "worse" if is_worse else "better",
                "category": sidecar.categories[reached],
                "score": float(scores[trial]),
                "message": f"With {feature.name} at {feature.show(value)} and all else the same,"
                f" the model would place the patient in {sidecar.band_names[reached]}.",
            }

    def _try(self, columns: Integers, values: Floats) -> tuple[Floats, Integers]:
        """The patient's score with each of the values in its column, and by how many categories they then move."""
        cells = np.arange(values.size), np.broadcast_to(columns, values.shape).ravel()
        patients = np.tile(self._patient, (values.size, 1))
        patients[cells] = values.ravel()
        assessed, verdict = self._model.score_matrix(patients)
        moves = assessed.category - self._category
        if verdict:
            moves[verdict.codes[cells] > 0] = 0  # This is a code for "missing" that lies inside the range.
        return assessed.score.reshape(values.shape), moves.reshape(values.shape)


def _between(first: Floats, last: Floats, count: int) -> Floats:
    """For each row of these two columns, so many whole numbers evenly from the first to the last."""
    steps: Floats = np.rint(first + (last - first) * np.linspace(0, 1, count))
    return steps
