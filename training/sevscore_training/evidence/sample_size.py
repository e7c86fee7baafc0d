"""Riley's criteria for the size of a development sample (Riley et al. 2018, doi:10.1002/sim.7992).

They are stated for two outcomes. One score serves every category, so we apply the first two to the likelihood of
the whole ordered outcome, and the third to each "this category or worse". With two categories nothing changes.
"""

import math

import numpy as np
from scipy.special import entr

from sevscore.arrays import Floats
from sevscore.artifact.sidecar import Sidecar
from sevscore_training.evidence.intervals import number
from sevscore_training.evidence.metrics import risks
from sevscore_training.evidence.performance import Data
from sevscore_training.normal import Z

SHRINKAGE = 0.9
OPTIMISM = 0.05
MARGIN = 0.05


def check(sidecar: Sidecar, patients: int, shares: Floats, log_loss: float) -> Data:
    """The Cox–Snell R² comes from the held-out log loss, so overfitting cannot flatter it."""
    parameters = count_parameters(sidecar)
    r_squared = 1 - math.exp(-2 * (entr(shares).sum() - log_loss))
    needed = riley(parameters, r_squared, shares)
    return {
        "patients": patients,
        "parameters": parameters,
        "r_squared": number(r_squared),
        "criteria": needed,
        "needed": max(filter(None, needed.values())) if r_squared > 0 else None,
    }


def riley(parameters: int, r_squared: float, shares: Floats) -> dict[str, int | None]:
    """The patients that each criterion asks for; None where its formula has no answer."""

    def for_shrinkage(factor: float) -> int | None:
        if not 0 < r_squared < factor:
            return None
        return math.ceil(parameters / ((factor - 1) * math.log(1 - r_squared / factor)))

    largest = 1 - math.exp(-2 * entr(shares).sum())
    worse = risks(shares[None])
    return {
        "shrinkage": for_shrinkage(SHRINKAGE),
        "optimism": for_shrinkage(r_squared / (r_squared + OPTIMISM * largest)) if r_squared > 0 else None,
        "overall_risk": math.ceil((Z / MARGIN) ** 2 * np.max(worse * (1 - worse))),
    }


def count_parameters(sidecar: Sidecar) -> int:
    """Those of a linear score on these features, unless the fit states more, and the head's further slopes."""
    slopes = len(sidecar.categories) - 1
    if sidecar.provenance.parent:
        return slopes
    linear = sum(max(len(feature.levels) - 1, 1) + (feature.missing_share > 0) for feature in sidecar.features)
    if sidecar.points:
        linear += len(sidecar.points.unused)  # The criteria count every candidate, chosen or not.
    stated: float = sidecar.fit.get("parameters", 0)
    return max(linear + slopes - 1, math.ceil(stated))
