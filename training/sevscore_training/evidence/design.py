"""A plain design matrix, for the models that ours is compared with.

It shares nothing with `model/inputs.py` on purpose: a rival must not inherit our clipping or our safety constraints.
"""

import numpy as np
from numpy.typing import NDArray

from sevscore.arrays import Floats
from sevscore.artifact.sidecar import Feature


class Design:
    """Standardised numbers with the mean for a missing one, and indicators of levels and of missing values."""

    def __init__(self, features: list[Feature], training: Floats) -> None:
        self._numbers = [column for column, feature in enumerate(features) if not feature.levels]
        self._gaps = [column for column, feature in enumerate(features) if feature.missing_share]
        self._columns = np.repeat(np.arange(len(features)), [len(feature.levels) for feature in features])
        self._levels = np.array([level for feature in features for level in range(len(feature.levels))])
        numbers = np.ma.masked_invalid(training[:, self._numbers])
        self._centre, spread = numbers.mean(axis=0).filled(0), numbers.std(axis=0).filled(0)
        self._spread = np.where(spread > 0, spread, np.inf)

    def __call__(self, values: Floats) -> NDArray[np.float32]:
        """Turn values (rows, features) into the matrix (rows, `width(features)`)."""
        numbers = np.nan_to_num((values[:, self._numbers] - self._centre) / self._spread)
        parts = numbers, values[:, self._columns] == self._levels, np.isnan(values[:, self._gaps])
        return np.hstack(parts, dtype=np.float32)


def width(features: list[Feature]) -> int:
    """The number of columns in their design."""
    return sum(max(len(feature.levels), 1) + (feature.missing_share > 0) for feature in features)
