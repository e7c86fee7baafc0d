"""Whether the patients whose outcome is blank differ from those who have one.

If they do, as when follow-up ended early for those who were still alive, risks fitted to the rest are biased.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from sevscore import Scorer
from sevscore.arrays import Floats
from sevscore.artifact.sidecar import Feature
from sevscore_training.cohort import Cohort
from sevscore_training.evidence.intervals import count_patients, number
from sevscore_training.evidence.performance import SMALLEST_GROUP, Data

MANY = 0.1
"""From this share of the rows up, blank outcomes are looked into."""
IMBALANCE = 0.1
"""A difference of fewer standard deviations than this is negligible."""
FALSE_ALARMS = 0.001
"""The chance that outcomes which are blank at random seem to differ, over all comparisons together."""


def compare(cohort: Cohort, scorer: Scorer) -> Data | None:
    """The clear standardised differences, blank minus known, largest first. None where few outcomes are blank."""
    blank, known = cohort.without_outcome, cohort.values
    if blank is None or len(blank) < max(SMALLEST_GROUP, MANY * (len(blank) + len(known))):
        return None
    assessed, verdict = scorer.score_matrix(blank)
    scores = np.where(verdict.refused, np.nan, assessed.score) if verdict else assessed.score
    is_blank = np.arange(len(known) + len(blank)) >= len(known)
    # The score adds up differences that are each too small to show.
    ranks = _ranks(np.concatenate([scorer.graph.run(known)[0], scores]))
    found: list[tuple[str | None, float, float]] = [(None, *_difference(ranks[is_blank], ranks[~is_blank]))]
    for column, feature in enumerate(cohort.features):
        for values in _aspects(feature, np.concatenate([known[:, column], blank[:, column]])):
            found.append((feature.name, *_difference(values[is_blank], values[~is_blank])))

    # One patient's rows are not independent, so each patient counts once. The bound is Bonferroni's.
    bound = -ndtri(FALSE_ALARMS / 2 / len(found)) * np.sqrt(len(known) / count_patients(cohort.patients))
    clear: dict[str | None, float | None] = {}
    for name, difference, error in sorted(found, key=lambda entry: -abs(entry[1])):
        if abs(difference) > max(IMBALANCE, bound * error):
            clear.setdefault(name, number(difference))
    return {"share": number(is_blank.mean()), "score": clear.pop(None, None), "features": clear}


def _aspects(feature: Feature, values: Floats) -> Iterator[Floats]:
    """What is compared of a feature: whether it is missing, and its ranks or each of its levels."""
    yield np.isnan(values).astype(float)
    if feature.levels:
        yield from ((values == level).astype(float) for level in range(len(feature.levels)))
    else:
        yield _ranks(values)


def _ranks(values: Floats) -> Floats:
    """Ranks give one wild value no more say than any other."""
    ranks: Floats = rankdata(values, nan_policy="omit")
    return ranks


def _difference(blank: Floats, known: Floats) -> tuple[float, float]:
    """The difference of the means in standard deviations, and its standard error."""
    blank, known = blank[~np.isnan(blank)], known[~np.isnan(known)]
    if min(len(blank), len(known)) < SMALLEST_GROUP:
        return 0, 0
    variance = np.concatenate([blank, known]).var()
    if not variance:
        return 0, 0
    # For a rare level, either the pooled variance or a group's own can be far too small. The larger is safe.
    error = np.sqrt(sum(max(group.var() / variance, 1) / len(group) for group in (blank, known)))
    return float((blank.mean() - known.mean()) / np.sqrt(variance)), float(error)
