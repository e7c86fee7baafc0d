"""How well predictions match outcomes: overall, by boundary and by category."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sevscore.arrays import Flags, Floats, Integers
from sevscore_training import privacy
from sevscore_training.cohort import Cohort, HeldOut
from sevscore_training.evidence import metrics
from sevscore_training.evidence.intervals import Interval, count_patients, number, proportion

Data = dict[str, Any]
"""Evidence is plain data that JSON can hold."""

SMALLEST_GROUP = 10
"""No summary describes fewer patients."""
CUT_OFFS = np.concatenate([np.arange(1, 10) / 200, np.arange(5, 20) / 100, np.arange(10, 50) / 50])
ROWS_PER_POINT = 50
EVENTS_PER_POINT = 10
# A group is halved if its upper half has this many times the risk of its lower half.
STEEP_RISE = 1.5


@dataclass(frozen=True)
class Predictions:
    """What a model said of rows that it never saw, beside what happened."""

    scores: Floats
    probabilities: Floats
    assigned: Integers
    outcomes: Integers
    patients: Integers

    @classmethod
    def of(cls, cohort: Cohort, held_out: HeldOut) -> "Predictions":
        happened = cohort.outcomes[held_out.rows], cohort.patients[held_out.rows]
        return cls(held_out.scores, held_out.probabilities, held_out.assigned, *happened)

    def __getitem__(self, rows: Flags) -> "Predictions":
        parts = self.scores[rows], self.probabilities[rows], self.assigned[rows], self.outcomes[rows]
        return Predictions(*parts, np.unique(self.patients[rows], return_inverse=True)[1])

    @cached_property
    def ranks(self) -> Integers:
        return metrics.ranks(self.scores)


def overall(judged: Predictions) -> dict[str, Interval]:
    probabilities, assigned, outcomes, patients = (
        judged.probabilities,
        judged.assigned,
        judged.outcomes,
        judged.patients,
    )
    return {
        "orc": metrics.concordance(judged.ranks, outcomes).interval(patients, 0, 1),
        "skill": metrics.skill(probabilities, outcomes).interval(patients, ceiling=100),
        "rps": metrics.ranked_probability_score(probabilities, outcomes).interval(patients, 0, 1),
        "log_loss": metrics.log_loss(probabilities, outcomes).interval(patients, 0),
        "kappa": metrics.weighted_kappa(assigned, outcomes).interval(patients, -1, 1),
        "accuracy": proportion(assigned == outcomes, patients),
        "under_triage": proportion(assigned < outcomes, patients),
        "over_triage": proportion(assigned > outcomes, patients),
    }


def boundaries(judged: Predictions, names: list[str]) -> list[Data]:
    """For each category but the first, the figures of "this category or worse"."""
    patients, found = judged.patients, []
    for category, risk in enumerate(np.ascontiguousarray(metrics.risks(judged.probabilities).T), 1):
        events, alerts = judged.outcomes >= category, judged.assigned >= category
        found.append(
            {
                "category": names[category],
                "auc": metrics.concordance(judged.ranks, events).interval(patients, 0, 1),
                "sensitivity": proportion(alerts[events], patients[events]),
                "specificity": proportion(~alerts[~events], patients[~events]),
                "ppv": proportion(events[alerts], patients[alerts]),
                "npv": proportion(~events[~alerts], patients[~alerts]),
                "alert_rate": proportion(alerts, patients),
                "calibration": calibration(risk, events, patients),
                "net_benefit": {
                    "risk": CUT_OFFS.tolist(),
                    "model": metrics.net_benefit(risk, events, CUT_OFFS).round(4).tolist(),
                    "everyone": metrics.net_benefit(np.ones(len(risk)), events, CUT_OFFS).round(4).tolist(),
                },
            }
        )
    return found


def categories(judged: Predictions, names: list[str]) -> list[Data]:
    found = []
    for category, name in enumerate(names):
        events, given = judged.outcomes == category, judged.assigned == category
        found.append(
            {
                "category": name,
                "observed": int(events.sum()),
                "patients": count_patients(judged.patients[events]),
                "assigned": privacy.count(given, judged.patients),
                "recall": proportion(given[events], judged.patients[events]),
                "calibration": calibration(judged.probabilities[:, category].copy(), events, judged.patients),
            }
        )
    return found


def confusion(judged: Predictions) -> list[list[int | None]]:
    """A row for each outcome, and a column for each category given. None stands for too few patients to show."""
    each = range(judged.probabilities.shape[1])
    return [
        [privacy.count((judged.outcomes == outcome) & (judged.assigned == given), judged.patients) for given in each]
        for outcome in each
    ]


def calibration(risk: Floats, events: Flags, patients: Integers) -> Data:
    return {
        "observed": number(events.mean()),
        "predicted": number(risk.mean()),
        "intercept": metrics.calibration_intercept(risk, events).interval(patients),
        "slope": metrics.calibration_slope(risk, events).interval(patients),
        "error": number(metrics.calibration_error(risk, events)),
        "curve": calibration_curve(risk, events, patients),
    }


def calibration_curve(risk: Floats, events: Flags, patients: Integers) -> list[Data]:
    """Observed against predicted, in groups of rising risk."""
    rarer = min(events.sum(), (~events).sum())
    points = min(len(risk) // ROWS_PER_POINT, max(rarer // EVENTS_PER_POINT, 3), 10 if len(risk) < 5000 else 20)
    groups = metrics.risk_groups(risk, points)
    members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
    members[-1:] = _split_tail(members[-1], risk, patients)
    return [
        {"predicted": number(risk[rows].mean()), "observed": proportion(events[rows], patients[rows])}
        for rows in members
        if count_patients(patients[rows]) >= SMALLEST_GROUP
    ]


def _split_tail(rows: Integers, risk: Floats, patients: Integers) -> list[Integers]:
    """Halve the highest risks again and again: a rare outcome's alerts are a small part of the last group."""
    is_upper = metrics.risk_groups(risk[rows], 2) == 1
    lower, upper = rows[~is_upper], rows[is_upper]
    if min(count_patients(patients[lower]), count_patients(patients[upper])) < SMALLEST_GROUP:
        return [rows]
    if risk[upper].mean() < STEEP_RISE * risk[lower].mean():
        return [rows]
    return [lower, *_split_tail(upper, risk, patients)]
