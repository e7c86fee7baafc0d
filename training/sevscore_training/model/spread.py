"""From severity, which piles patients up wherever their outcome is nearly certain, to a score that does not."""

import numpy as np
from scipy.special import ndtri, softmax

from sevscore.arrays import Floats
from sevscore_training.model.head import Head
from sevscore_training.model.layers import Layer, curve

KNOTS = (8, 48)
NARROWEST = 1e-7
"""Between two knots: a steeper segment would magnify rounding errors into the score's sixth decimal."""


def spread_out(severities: Floats, counts: Floats) -> tuple[Layer, Head]:
    """An increasing curve from severity to a score that is about normal, and a guess at the head that undoes it."""
    values, repeats = np.unique(severities.clip(NARROWEST, 1 - NARROWEST), return_counts=True)
    normal = ndtri((repeats.cumsum() - repeats / 2) / len(severities))
    values, normal = np.pad(values, 1, constant_values=(0, 1)), np.r_[normal[0] - 1, normal, normal[-1] + 1]
    # Knots lie evenly along the curve's length, so that they resolve both the piles and the gaps between them.
    length = values + normal.clip(-3, 3) / 6 + normal / 30
    count = int(np.clip(np.sqrt(len(severities)) / 2, *KNOTS))
    inner = np.interp(np.linspace(length[1], length[-2], count), length, values)
    knots = np.unique(np.rint(np.r_[0, inner, 1] / NARROWEST)) * NARROWEST
    scores = np.interp(knots, values, normal)
    return curve(knots, scores[:, None]), Head(scores, _tilted(knots, counts))


def _tilted(knots: Floats, counts: Floats) -> Floats:
    """The log odds (knots, boundaries) of the equal-slope head whose expected category is each knot's severity."""
    tilts, categories = np.linspace(-40, 40, 1601), np.arange(len(counts))
    severities = softmax(np.log(counts) + np.outer(tilts, categories), axis=1) @ categories / categories[-1]
    inside = np.r_[knots[1] / 4, knots[1:-1], 1 - (1 - knots[-2]) / 4]
    return np.add.outer(np.interp(inside, severities, tilts), np.diff(np.log(counts)))
