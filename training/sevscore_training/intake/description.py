"""What a model stores of a feature's values, under the rule of `privacy.py`.

A level that too few patients have is not stored. Its rows get the index after the last stored level, so they stay in
training, are not missing, and take no level's effect.
"""

from typing import Any

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Distribution, Kind
from sevscore_training import privacy

DECILES = np.arange(1, 10) / 10


def without_rare_levels(levels: list[str], values: Floats, patients: Integers) -> tuple[list[str], Floats]:
    """The levels that may be stored, and the values as indices into those."""
    known = ~np.isnan(values)
    codes = values[known].astype(np.intp)
    common = privacy.common(codes, patients[known], len(levels))
    recoded = values.copy()
    recoded[known] = np.where(common, common.cumsum() - 1, common.sum())[codes]
    return [level for level, stored in zip(levels, common, strict=True) if stored], recoded


def rare_level_notices(name: str, stored: list[str], values: Floats, patients: Integers) -> list[str]:
    rows = privacy.count(values == len(stored), patients)
    if rows == 0:
        return []
    affected = "The rows of fewer than five patients" if rows is None else f"{rows:,} rows"
    return [
        f"{affected} have a level of {name} too rare to store. They are kept in training, but a level that fewer "
        "than five patients have is refused in scoring. To keep it, declare the column's `levels` in the config."
    ]


def why_too_rare(kind: Kind, levels: list[str], values: Floats, patients: Integers, declared: bool) -> str | None:
    """Why a feature would describe too few patients, if it would. `declared` says that the config gives its choices."""
    known = ~np.isnan(values)
    present, owners = values[known], patients[known]
    if not privacy.are_enough(owners):
        return "filled for fewer than five patients"
    if declared:
        return None
    if kind == "level":
        return (
            None if len(levels) > 1 else "without two levels that five patients have (to keep it, declare its `levels`)"
        )
    if privacy.are_few(owners[present != np.quantile(present, 0.5, method="lower")]):
        return "constant but for fewer than five patients" + ' (to keep it, declare kind = "boolean")' * (
            kind == "boolean"
        )
    return None


def describe_values(
    kind: Kind, levels: list[str], values: Floats, patients: Integers, limits: tuple[float, float] | None = None
) -> dict[str, Any]:
    """The fields of a `Feature` that come from its training values, which have NaN where one is missing."""
    missing = np.isnan(values)
    present, owners = values[~missing], patients[~missing]
    facts = _of_number(present, owners, limits) if kind == "number" else _of_choice(present, owners, len(levels) or 2)
    return facts | {"missing_share": privacy.share(missing, patients)}


def _of_number(present: Floats, patients: Integers, limits: tuple[float, float] | None) -> dict[str, Any]:
    floor, ceiling = limits or (-np.inf, np.inf)
    deciles = privacy.quantiles(present, patients, DECILES)
    typical = float(deciles[len(deciles) // 2].clip(floor, ceiling))
    low, high = privacy.outer_range(present, patients, typical)
    whole = bool((present == np.floor(present)).all())
    edges = privacy.cuts(present, patients, deciles)
    above = present > typical
    if not len(edges) and above.any():
        # Nearly every patient has the lowest value, so the others get a bin of their own.
        edges = privacy.cuts(present, patients, privacy.quantiles(present[above], patients[above], [0]))
    shares = np.bincount(edges.searchsorted(present, "right"), minlength=len(edges) + 1) / len(present)
    return {
        "typical": typical,
        "training_range": (max(min(low, typical), floor), min(max(high, typical), ceiling)),
        "whole": whole,
        "distribution": Distribution(edges=edges.tolist(), shares=shares.tolist()),
    }


def _of_choice(present: Floats, patients: Integers, choices: int) -> dict[str, Any]:
    """A choice that is declared, but that too few patients have, is given a share of 0."""
    codes = present.astype(np.intp)
    counts = np.bincount(codes, minlength=choices)[:choices] * privacy.common(codes, patients, choices)
    edges = (np.arange(1, choices) - 0.5).tolist()
    distribution = Distribution(edges=edges, shares=(counts / counts.sum()).tolist()) if counts.any() else None
    return {"typical": float(counts.argmax()), "distribution": distribution}
