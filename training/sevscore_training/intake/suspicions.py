"""What the author should know of features that are used all the same."""

import re

import numpy as np
from scipy.stats import mannwhitneyu

from sevscore.arrays import Flags, Floats, Integers
from sevscore.artifact.sidecar import Feature
from sevscore.tables.read.table import listing

USUAL_CODES = (-9999, -999, -99, -9, -1, 9, 88, 97, 98, 99, 888, 997, 998, 999, 999.9, 9999, 99999)
MOST_ROWS = 100_000

# These match a name in lower case, with all but its letters taken out.
_SPAN = "(time|t|days?|weeks?|months?|mos?|years?|yrs?|duration|period|length)"
_ENDPOINT = "(death|event|censor(ing|ed)?|last(contact|followup|seen)|relapse|recurrence)"
_FOLLOW_UP = "(follow(ed)?(up)?|fup?|(overall)?surv(ival)?|os|pfs|dfs|rfs|efs)"
_NAMES_FOLLOW_UP = re.compile(
    f"({_FOLLOW_UP}|{_ENDPOINT})(in)?{_SPAN}+|{_SPAN}+(of)?{_FOLLOW_UP}{_SPAN}?|{_SPAN}+(to|until){_ENDPOINT}{_SPAN}?"
)
_MAY_NAME_FOLLOW_UP = re.compile(f"[dsn]?{_SPAN}+|{_FOLLOW_UP}|tte|len(fol|follow)")
SHORTER = 0.4
"""A time's AUC for the worst outcome lies below this if that outcome cuts it short."""


def leaks(feature: Feature, values: Floats, outcomes: Integers) -> bool:
    """Whether the feature seems to be known only once the outcome is."""
    return gives_away(feature, values, outcomes) or is_follow_up_time(feature, values, outcomes)


def is_follow_up_time(feature: Feature, values: Floats, outcomes: Integers) -> bool:
    """A name such as `futime` decides. One such as `time` counts if the worst outcome clearly comes with less of it."""
    name = re.sub("[^a-z]", "", feature.name.lower())
    if feature.kind != "number" or np.nanmin(values) < 0:
        return False
    if _NAMES_FOLLOW_UP.fullmatch(name):
        return True
    known, worst = ~np.isnan(values), outcomes == outcomes.max()
    ended, others = values[known & worst], values[known & ~worst]
    if not (_MAY_NAME_FOLLOW_UP.fullmatch(name) and len(ended) and len(others)):
        return False
    test = mannwhitneyu(ended, others, alternative="less")
    return bool(test.statistic < SHORTER * len(ended) * len(others) and test.pvalue < 0.001)


def gives_away(feature: Feature, values: Floats, outcomes: Integers) -> bool:
    """Whether this feature alone tells, almost without error, some category or run of categories from the others."""
    step = -(-len(values) // MOST_ROWS)
    distinct, groups = np.unique(values[::step], return_inverse=True)
    count = int(outcomes.max()) + 1
    table = np.bincount(groups * count + outcomes[::step], minlength=len(distinct) * count).reshape(-1, count)
    worse = table[:, ::-1].cumsum(axis=1)[:, ::-1]
    for inside in [*worse.T[1:], *table.T[1:-1]]:
        outside = table.sum(axis=1) - inside
        rarer = min(inside.sum(), outside.sum())
        if rarer >= 10:
            ordered = feature.kind == "number" and len(distinct) > count + 1
            errors = _fewest_errors_of_a_cut(inside, outside, np.isnan(distinct)) if ordered else None
            if (np.minimum(inside, outside).sum() if errors is None else errors) <= 0.05 * rarer:
                return True
    # One value that means the worst outcome, such as death in hospital for death within a year.
    sizes, worst = table.sum(axis=1), table[:, -1]
    certain = (worst >= 0.97 * sizes) & (sizes >= 50) & (worst >= worst.sum() / 2)
    return bool(certain.any() and worst.sum() < 0.8 * sizes.sum())


def _fewest_errors_of_a_cut(inside: Integers, outside: Integers, missing: Flags) -> int:
    below_inside, below_outside = np.r_[0, inside[~missing].cumsum()], np.r_[0, outside[~missing].cumsum()]
    wrong = below_inside + below_outside[-1] - below_outside
    present = below_inside[-1] + below_outside[-1]
    return int(min(wrong.min(), present - wrong.max()) + np.minimum(inside, outside)[missing].sum())


def full_sets_of_dummies(features: list[Feature], values: Floats) -> list[str]:
    chosen = [i for i, feature in enumerate(features) if feature.kind == "boolean" and not feature.missing_share]
    dummies = values[:MOST_ROWS, chosen]
    if len(dummies) <= 2 * len(chosen):
        return []
    weights = np.linalg.lstsq(dummies.T @ dummies, dummies.sum(axis=0), rcond=1e-10)[0]
    if not chosen or not np.allclose(dummies @ weights, 1):
        return []
    names = [features[i].name for i, weight in zip(chosen, weights, strict=True) if abs(weight) > 1e-6]
    return [
        f"These columns hold a full set of dummies, so only differences between their effects count: {listing(names)}."
    ]


def hidden_codes(features: list[Feature], values: Floats) -> list[str]:
    """Numbers that seem to stand for something else."""
    numbers = [(f.name, column) for f, column in zip(features, values.T, strict=True) if f.kind == "number"]
    notices = []
    coded = [name for name, column in numbers if _has_missing_code(column[~np.isnan(column)])]
    if coded:
        notices.append(
            f"A value such as 99 or -1 lies far from all others in {listing(coded)}. "
            "If it means a missing value, declare it as `missing` for that column."
        )
    return notices


def _has_missing_code(present: Floats) -> bool:
    usual = np.isin(present, USUAL_CODES)
    if usual.all() or not usual.any():
        return False
    low, high = present[~usual].min(), present[~usual].max()
    return bool(present.max() > max(2 * high - low, 2 * high) or present.min() < 0 <= low)
