"""The same predictions, split by subgroup."""

import numpy as np

from sevscore.arrays import Integers
from sevscore_training.evidence import metrics
from sevscore_training.evidence.intervals import count_patients, mean, number
from sevscore_training.evidence.performance import Data, Predictions, overall
from sevscore_training.evidence.trade_off import caught

SMALLEST_SUBGROUP = 20
MOST_SUBGROUPS = 100


def subgroups(judged: Predictions, names: list[str], members: Integers, categories: list[str]) -> Data:
    """Small groups are pooled and not named: a name could be an identifier, and the figures someone's outcome."""
    memberships = np.unique(judged.patients * len(names) + members) % len(names)
    sizes = np.bincount(memberships, minlength=len(names))
    largest = np.argsort(-sizes, kind="stable")[:MOST_SUBGROUPS]
    named = sorted(largest[sizes[largest] >= SMALLEST_SUBGROUP])
    groups = [{"name": names[group], **_subgroup(judged[members == group], categories)} for group in named]
    rest = ~np.isin(members, named)
    if count_patients(judged.patients[rest]) >= SMALLEST_SUBGROUP:
        groups.append({"name": None, **_subgroup(judged[rest], categories)})
    return {"groups": groups, "unnamed": int(np.count_nonzero(sizes)) - len(named)}


def _subgroup(judged: Predictions, categories: list[str]) -> Data:
    calibration = []
    for category, risk in enumerate(metrics.risks(judged.probabilities).T, 1):
        events = judged.outcomes >= category
        calibration.append(
            {
                "category": categories[category],
                "observed": number(events.mean()),
                "predicted": number(risk.mean()),
                "gap": mean(events - risk).interval(judged.patients),
                **caught(judged.assigned >= category, events, judged.patients),
            }
        )
    return {
        "rows": len(judged.outcomes),
        "patients": count_patients(judged.patients),
        "overall": overall(judged),
        "boundaries": calibration,
    }
