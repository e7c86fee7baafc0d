"""What a points card's totals mean, as the service would answer."""

from typing import NamedTuple

import numpy as np

from sevscore.arrays import Floats
from sevscore.artifact.sidecar import Points
from sevscore.scoring.assessment import categorise


class Band(NamedTuple):
    category: int
    totals: list[int]
    scores: Floats


def bands(points: Points, thresholds: list[float]) -> list[Band]:
    """Every total that the card can give, by category from the mildest. One that no total reaches is left out."""
    reached = {0}
    for item in points.items:
        given = {item.missing, *(row.points for row in item.rows)}
        reached = {total + more for total in reached for more in given}
    totals = np.array(sorted(reached))
    scores = points.intercept + points.per_point * totals
    categories = categorise(scores, np.array(thresholds))
    return [Band(int(k), totals[categories == k].tolist(), scores[categories == k]) for k in np.unique(categories)]
