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
from sevscore.artifact.sidecar import Feature, Sidecar
from sevscore.errors import Finding

UNREADABLE = float("inf")
LEVELS_SHOWN = 20
# A number is far outside the training range if it passes an end by this share of that end's distance from typical.
FAR = 0.2
ASSESS_NOW = "If the value is right, the patient is outside what the model knows and needs to be assessed now"

Faults = dict[int, list[Finding]]
"""By row, what was found wrong with a patient before their values were judged, such as a name that is no feature."""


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
    BEYOND_TRAINING = 8


@dataclass(slots=True)
class Verdict:
    values: Floats
    """As judged, with missing codes turned into NaN."""
    codes: NDArray[np.uint8]
    """(patients, features), each a `Code`."""
    refused: Flags
    far_outside: Flags
    """The patients with a value far outside the training range, whose score decides whether they are refused."""

    faults: Faults
    remarks: Faults
    """Warnings that were found before the values were judged, such as of a reading that was passed over."""

    def settle(self, in_worst_category: Flags) -> None:
        """Refuse the patients who are far outside, but for those whom the range's end puts in the worst category.

        Nothing about such an answer is reassuring, and a refusal would hide it.
        """
        rows = np.flatnonzero(self.far_outside & in_worst_category & ~self.refused)
        codes = self.codes[rows]
        self.codes[rows] = np.where(codes == Code.BEYOND_TRAINING, Code.OUTSIDE_TRAINING_RANGE, codes)
        self.refused |= self.far_outside & ~in_worst_category


class Rules:
    def __init__(self, sidecar: Sidecar) -> None:
        features = sidecar.features
        ranges = np.array([f.training_range or (0, len(f.choices) - 1) for f in features], float)
        self._low, self._high = ranges.T.copy()[:, None]  # Shaped as one patient is, which spares them a broadcast.
        self._floor, self._ceiling = np.array([*map(_limits, features)], float).T
        subjects = {subject.name: subject for subject in sidecar.subjects}
        self._near_low, self._near_high = np.array([_near_range(f, subjects[f.subject]) for f in features], float).T
        self._normal_low, self._normal_high = np.array([f.normal or (np.nan, np.nan) for f in features], float).T
        self._if_missing = np.array([Code.MISSING if f.missing_share else Code.REQUIRED for f in features], np.uint8)
        self._if_unreadable = np.array(
            [Code.UNKNOWN_LEVEL if f.levels else Code.WRONG_TYPE for f in features], np.uint8
        )
        self._missing_codes = {i: codes for i, f in enumerate(features) if (codes := numeric_missing_codes(f))}
        seen = sidecar.most_missing
        self.most_missing = min(seen + max(2, seen // 2), len(features) - 1)
        self._findings = [[self._describe(f, subjects[f.subject], code) for code in Code] for f in features]

    def without_missing_codes(self, values: Floats) -> Floats:
        """The values, with NaN for each code that stands for a missing one."""
        if self._missing_codes:
            values = values.copy()
            for column, missing_codes in self._missing_codes.items():
                values[np.isin(values[:, column], missing_codes), column] = np.nan
        return values

    def judge(self, values: Floats, faults: Faults | None = None, remarks: Faults | None = None) -> Verdict | None:
        """Judge a matrix of values; None if there is nothing to say of any. Once they are scored, `settle` it."""
        values = self.without_missing_codes(values)
        usual = (values >= self._low) & (values <= self._high)
        if np.count_nonzero(usual) == usual.size and not (faults or remarks):
            return None
        rows, columns = np.nonzero(~usual)
        odd = values[rows, columns]
        missing = np.isnan(odd)
        found = np.full(len(odd), Code.OUTSIDE_TRAINING_RANGE, np.uint8)
        far = (odd < self._near_low[columns]) | (odd > self._near_high[columns])
        normal = (odd >= self._normal_low[columns]) & (odd <= self._normal_high[columns])
        found[far & ~normal] = Code.BEYOND_TRAINING
        found[(odd < self._floor[columns]) | (odd > self._ceiling[columns])] = Code.OUTSIDE_LIMITS
        found = np.where(np.isinf(odd), self._if_unreadable[columns], found)
        found = np.where(missing, self._if_missing[columns], found)
        too_sparse = np.bincount(rows[missing], minlength=len(values)) > self.most_missing
        found[too_sparse[rows] & (found == Code.MISSING)] = Code.TOO_MANY_MISSING
        codes = np.zeros(values.shape, np.uint8)
        codes[rows, columns] = found
        refused, far_outside = np.zeros((2, len(values)), bool)
        refused[rows[(found >= Code.REQUIRED) & (found != Code.BEYOND_TRAINING)]] = True
        far_outside[rows[found == Code.BEYOND_TRAINING]] = True
        if faults:
            refused[[*faults]] = True
        return Verdict(values, codes, refused, far_outside, faults or {}, remarks or {})

    def reasons(self, verdict: Verdict, row: int) -> list[Finding]:
        """Why this patient is refused."""
        codes = verdict.codes[row].tolist()
        return verdict.faults.get(row, []) + (self.findings(codes) if max(codes) >= Code.REQUIRED else [])

    def findings(self, codes: list[int]) -> list[Finding]:
        """From one patient's codes: the reasons for refusing them if there are any, else their warnings."""
        least = Code.REQUIRED if max(codes) >= Code.REQUIRED else Code.MISSING
        found = (self._findings[column][code] for column, code in enumerate(codes) if code >= least)
        # The summaries of one measurement share their messages.
        return [finding.copy() for finding in {finding["message"]: finding for finding in found}.values()]

    def _describe(self, feature: Feature, subject: Feature, code: Code) -> Finding:
        outside = f"outside the training range of {_span(subject.training_range, subject.unit)}"
        timed = feature.summary and feature.summary.hours
        missing = "has no recent reading" if timed else "is missing"
        slightly = "has been outside what training saw" if timed else f"is {outside}"
        text = {
            Code.MISSING: f"{missing}, so the score cannot show it if it is abnormal",
            Code.OUTSIDE_TRAINING_RANGE: f"{slightly}, and was scored as the nearest value in it",
            Code.BEYOND_TRAINING: f"is far {outside}: check the value and its unit. {ASSESS_NOW}",
            Code.REQUIRED: f"{missing}, and this model cannot do without it: give {accepts(subject)}",
            Code.TOO_MANY_MISSING: f"{missing}, and no more than {self.most_missing} of the features may be",
            Code.OUTSIDE_LIMITS: f"must be {accepts(feature)}: check the value and its unit. {ASSESS_NOW}",
        }.get(code, f"must be {accepts(feature)}")
        name = feature.name if code in (Code.OUTSIDE_LIMITS, Code.WRONG_TYPE, Code.UNKNOWN_LEVEL) else subject.name
        return {"feature": name, "code": code.name.lower(), "message": f"{name} {text}."}


def accepts(feature: Feature) -> str:
    if feature.kind == "number":
        if feature.limits:
            return f"a number from {_span(feature.limits, feature.unit)}"
        return f"a number, in {feature.unit}" if feature.unit else "a number"
    if feature.kind == "boolean":
        return "true or false"
    more = len(feature.levels) - LEVELS_SHOWN
    return "one of " + ", ".join(feature.levels[:LEVELS_SHOWN]) + (f" and {more} more" if more > 0 else "")


def _limits(feature: Feature) -> tuple[float, float]:
    return feature.limits or ((-np.inf, np.inf) if feature.kind == "number" else (0, len(feature.choices) - 1))


def _near_range(feature: Feature, subject: Feature) -> tuple[float, float]:
    """The training range, with the margins in which a value is only a little outside it.

    Of a measurement's readings only the latest can be far outside, and it is held against all those of training. An
    earlier one may be a slip among hundreds, and is scored as the range's end.
    """
    if feature.summary and feature.summary.take != "latest":
        return -np.inf, np.inf
    ends = subject.training_range or _limits(subject)
    # Rounding keeps a value that is exactly a fifth outside, such as 12.8 for 14 and 20, on the near side.
    low, high = (float(f"{end + FAR * (end - subject.typical):.14g}") for end in ends)
    return low, high


def _span(bounds: tuple[float, float] | None, unit: str | None) -> str:
    return f"{bounds[0]:.10g} to {bounds[1]:.10g} {unit or ''}".rstrip() if bounds else ""


def numeric_missing_codes(feature: Feature) -> list[float]:
    numbers = []
    for code in feature.missing_codes if feature.kind == "number" else ():
        with suppress(ValueError):
            numbers.append(float(code))
    return numbers
