"""95% confidence intervals that take the patient, not the row, as the unit of sampling.

An estimate carries each row's influence on it. Summed by patient, the influences give the variance that resampling
patients would find (the infinitesimal jackknife), in one pass and with no random error. For an AUC this is DeLong's
variance, and for a regression the cluster-robust one.
"""

import math
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
from scipy.special import expit, logit

from sevscore.arrays import Flags, Floats, Integers
from sevscore_training import privacy
from sevscore_training.normal import Z


class Interval(TypedDict):
    """None stands for what the data do not define."""

    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: Floats
    """(rows,): how far each row moves the value. NaN where too few rows show that."""

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference of two estimates from the same rows."""
        return Estimate(self.value - other.value, self.influence - other.influence)

    def __truediv__(self, other: "Estimate") -> "Estimate":
        if not other.value:
            return undefined(len(self.influence))
        ratio = self.value / other.value
        return Estimate(ratio, (self.influence - ratio * other.influence) / other.value)

    def rescaled(self, factor: float, offset: float = 0) -> "Estimate":
        return Estimate(factor * self.value + offset, factor * self.influence)

    def error(self, patients: Integers) -> float:
        return float(np.linalg.norm(np.bincount(patients, self.influence)))

    def interval(self, patients: Integers, floor: float = -math.inf, ceiling: float = math.inf) -> Interval:
        """Symmetric on a log or logit scale, so that it stays between the bounds that the figure itself has."""
        reach, above, below = Z * self.error(patients), self.value - floor, ceiling - self.value
        sides = np.array([-reach, reach])
        if not min(reach, above, below) > 1e-12:
            ends = sides * math.nan
        elif math.isfinite(above) and math.isfinite(below):
            width = ceiling - floor
            ends = floor + width * expit(logit(above / width) + sides * width / (above * below))
        elif math.isfinite(above):
            ends = floor + above * np.exp(sides / above)
        elif math.isfinite(below):
            ends = ceiling - below * np.exp(-sides / below)
        else:
            ends = self.value + sides
        return _interval(self.value, *ends)


def undefined(rows: int) -> Estimate:
    return Estimate(math.nan, np.full(rows, math.nan))


def mean(values: Floats) -> Estimate:
    value = float(values.mean())
    return Estimate(value, (values - value) / len(values))


def proportion(hits: Flags, patients: Integers) -> Interval:
    """Wilson's interval, on the number of independent rows that these rows are worth."""
    if not privacy.are_enough(patients):
        return _interval(math.nan, math.nan, math.nan)
    estimate = mean(hits.astype(float))
    share, variance = estimate.value, estimate.error(patients) ** 2
    rows = min(share * (1 - share) / variance, len(hits)) if variance > 1e-24 else count_patients(patients)
    centre, reach = share + Z**2 / (2 * rows), Z * math.sqrt(share * (1 - share) / rows + (Z / (2 * rows)) ** 2)
    low, high = np.clip(np.array([centre - reach, centre + reach]) / (1 + Z**2 / rows), 0, 1)
    return _interval(share, min(low, share), max(high, share))


def count_patients(patients: Integers) -> int:
    return int(np.count_nonzero(np.bincount(patients)))


def number(value: float) -> float | None:
    """Round a figure as the sidecar stores it: to six decimals, or None if it is not finite."""
    return round(float(value), 6) if math.isfinite(value) else None


def _interval(value: float, low: float, high: float) -> Interval:
    return {"value": number(value), "low": number(low), "high": number(high)}
