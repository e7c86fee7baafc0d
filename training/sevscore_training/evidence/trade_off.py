"""What each choice of threshold would cost and catch: alerts, sensitivity and PPV along the score."""

from itertools import pairwise

import numpy as np

from sevscore.arrays import Flags, Floats, Integers
from sevscore_training import privacy
from sevscore_training.evidence.intervals import Interval, number, proportion
from sevscore_training.evidence.performance import Data

ALERT_RATES = np.array([1, 2, 3, 5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90]) / 100
UNMEASURED: Interval = {"value": None, "low": None, "high": None}


def along_the_score(scores: Floats, outcomes: Integers, patients: Integers, categories: list[str]) -> list[Data]:
    """A row for each of some round thresholds, from the highest down. Five patients or more lie between two rows."""
    candidates = np.quantile(scores, 1 - ALERT_RATES).round(2)
    return [
        {
            "threshold": float(threshold),
            "alert_rate": proportion(scores >= threshold, patients),
            "boundaries": [
                {"category": name, **caught(scores >= threshold, outcomes >= category, patients)}
                for category, name in enumerate(categories[1:], 1)
            ],
        }
        for threshold in privacy.cuts(scores, patients, candidates)[::-1]
    ]


def caught(alerts: Flags, events: Flags, patients: Integers) -> dict[str, Interval]:
    """The share of the events that had an alert, and the share of the alerts that came true."""
    return {
        "sensitivity": proportion(alerts[events], patients[events]),
        "ppv": proportion(events[alerts], patients[alerts]),
    }


def read_at(rows: list[Data], threshold: float, boundary: int) -> dict[str, Interval]:
    """The figures at a threshold between two rows of the table; none beyond its ends.

    The value is interpolated. The interval spans those of both rows, so it allows for the interpolation too.
    """
    for above, below in pairwise(rows):
        if below["threshold"] <= threshold <= above["threshold"]:
            part = (threshold - below["threshold"]) / (above["threshold"] - below["threshold"])
            start, end = (row["boundaries"][boundary] | {"alert_rate": row["alert_rate"]} for row in (below, above))
            return {key: _between(start[key], end[key], part) for key in ("sensitivity", "ppv", "alert_rate")}
    return {}


def _between(start: Data, end: Data, part: float) -> Interval:
    if start["value"] is None or end["value"] is None:
        return UNMEASURED
    return {
        "value": number(start["value"] + part * (end["value"] - start["value"])),
        "low": min(start["low"], end["low"]),
        "high": max(start["high"], end["high"]),
    }
