"""What is scored and what is refused.

Every interface turns its input into a matrix of values, with NaN for what is missing and `UNREADABLE` for what it
could not read as the feature's kind. The rules then judge that matrix, so they hold alike everywhere.
"""

from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from sevscore.arrays import Flags, Floats
from sevscore.errors import Finding
from sevscore.sidecar import Feature, Sidecar

UNREADABLE = float("inf")
LEVELS_SHOWN = 20


class Code(IntEnum):
    """What was found of one value. From `REQUIRED` up, the patient is refused."""

    FINE = 0
    MISSING = 1
    OUTSIDE_TRAINING_RANGE = 2
    REQUIRED = 3
    TOO_MANY_MISSING = 4
    OUTSIDE_LIMITS = 5
    WRONG_TYPE = 6
    UNKNOWN_LEVEL = 7


@dataclass(slots=True)
class Verdict:
    values: Floats
    """As judged, with missing codes turned into NaN."""
    codes: NDArray[np.uint8]
    """(patients, features), each a `Code`."""
    refused: Flags


class Rules:
    def __init__(self, sidecar: Sidecar) -> None:
        features = sidecar.features
        ranges = np.array([f.training_range or (0, len(f.choices) - 1) for f in features], float)
        self._low, self._high = ranges.T.copy()[:, None]  # Shaped as one patient is, which spares them a broadcast.
        self._floor, self._ceiling = np.array([f.limits or (0, len(f.choices) - 1) for f in features], float).T
        self._if_missing = np.array([Code.MISSING if f.missing_share else Code.REQUIRED for f in features], np.uint8)
        self._if_unreadable = np.array(
            [Code.UNKNOWN_LEVEL if f.levels else Code.WRONG_TYPE for f in features], np.uint8
        )
        self._missing_codes = {i: codes for i, f in enumerate(features) if (codes := _numeric_missing_codes(f))}
        seen = sidecar.most_missing
        self.most_missing = min(seen + max(2, seen // 2), len(features) - 1)
        self._findings = [[self._describe(feature, code) for code in Code] for feature in features]

    def judge(self, values: Floats) -> Verdict | None:
        """Judge a matrix of values; None if there is nothing to say of any."""
        if self._missing_codes:
            values = values.copy()
            for column, missing_codes in self._missing_codes.items():
                values[np.isin(values[:, column], missing_codes), column] = np.nan
        usual = (values >= self._low) & (values <= self._high)
        if np.count_nonzero(usual) == usual.size:
            return None
        rows, columns = np.nonzero(~usual)
        odd = values[rows, columns]
        missing = np.isnan(odd)
        found = np.full(len(odd), Code.OUTSIDE_TRAINING_RANGE, np.uint8)
        found[(odd < self._floor[columns]) | (odd > self._ceiling[columns])] = Code.OUTSIDE_LIMITS
        found = np.where(np.isinf(odd), self._if_unreadable[columns], found)
        found = np.where(missing, self._if_missing[columns], found)
        too_sparse = np.bincount(rows[missing], minlength=len(values)) > self.most_missing
        found[too_sparse[rows] & (found == Code.MISSING)] = Code.TOO_MANY_MISSING
        codes, refused = np.zeros(values.shape, np.uint8), np.zeros(len(values), bool)
        codes[rows, columns] = found
        refused[rows[found >= Code.REQUIRED]] = True
        return Verdict(values, codes, refused)

    def findings(self, codes: list[int]) -> list[Finding]:
        """From one patient's codes: the reasons for refusing them if there are any, else their warnings."""
        least = Code.REQUIRED if max(codes) >= Code.REQUIRED else Code.MISSING
        return [self._findings[column][code].copy() for column, code in enumerate(codes) if code >= least]

    def _describe(self, feature: Feature, code: Code) -> Finding:
        text = {
            Code.MISSING: "is missing, and was scored as such patients were in training",
            Code.OUTSIDE_TRAINING_RANGE: (
                f"is outside the training range of {_span(feature.training_range, feature.unit)},"
                " and was scored as the nearest value in it"
            ),
            Code.REQUIRED: f"is missing, and this model cannot do without it: give {accepts(feature)}",
            Code.TOO_MANY_MISSING: f"is missing, and no more than {self.most_missing} of the features may be",
            Code.OUTSIDE_LIMITS: f"must be {accepts(feature)}: check the value and its unit",
        }.get(code, f"must be {accepts(feature)}")
        return {"feature": feature.name, "code": code.name.lower(), "message": f"{feature.name} {text}."}


def accepts(feature: Feature) -> str:
    if feature.kind == "number":
        return f"a number from {_span(feature.limits, feature.unit)}"
    if feature.kind == "boolean":
        return "true or false"
    more = len(feature.levels) - LEVELS_SHOWN
    return "one of " + ", ".join(feature.levels[:LEVELS_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _span(bounds: tuple[float, float] | None, unit: str | None) -> str:
    return f"{bounds[0]:.10g} to {bounds[1]:.10g} {unit or ''}".rstrip() if bounds else ""


def _numeric_missing_codes(feature: Feature) -> list[float]:
    numbers = []
    for code in feature.missing_codes if feature.kind == "number" else ():
        with suppress(ValueError):
            numbers.append(float(code))
    return numbers
