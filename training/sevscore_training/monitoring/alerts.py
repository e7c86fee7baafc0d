"""What the alerts cost a ward, and how early they came. An alert is a score in a category or a worse one.

These figures use every score from before the outcome, not only the first of each stay.
"""

import numpy as np
import polars as pl

from sevscore.arrays import Floats, Integers
from sevscore_training import privacy
from sevscore_training.evidence.intervals import Interval, count_patients, mean, proportion, undefined
from sevscore_training.evidence.performance import SMALLEST_GROUP, Data
from sevscore_training.monitoring.stays import CLOSED

SECONDS_IN_HOUR = 3600


def burden(scores: pl.DataFrame, categories: list[str]) -> Data:
    """The alerts for each patient-day, open stays included. A patient-day is 24 hours of a stay that hold a score."""
    assigned, stay = pl.col("assigned"), pl.col("stay")
    previous = pl.when(stay == stay.shift()).then(assigned.shift()).otherwise(0)
    by_day = scores.with_columns(previous=previous).group_by("stay", "day", maintain_order=True)
    boundaries = range(1, len(categories))
    days = by_day.agg(
        *((assigned >= boundary).sum().alias(f"all {boundary}") for boundary in boundaries),
        *(
            ((assigned >= boundary) & (pl.col("previous") < boundary)).sum().alias(f"new {boundary}")
            for boundary in boundaries
        ),
    )
    stays = days["stay"].rle_id().to_numpy().astype(np.intp)
    return {
        "patient_days": len(days),
        "scores": len(scores),
        "boundaries": [
            {
                "category": categories[boundary],
                "per_patient_day": _rate(days[f"all {boundary}"].to_numpy().astype(float), stays),
                "new_per_patient_day": _rate(days[f"new {boundary}"].to_numpy().astype(float), stays),
            }
            for boundary in boundaries
        ],
    }


def _rate(alerts: Floats, stays: Integers) -> Interval:
    is_hidden = privacy.are_few(stays[alerts > 0]) or count_patients(stays) < SMALLEST_GROUP
    return (undefined(len(alerts)) if is_hidden else mean(alerts)).interval(stays, 0)


def warning(scores: pl.DataFrame, categories: list[str]) -> list[Data]:
    """For each boundary: who had an alert before their outcome, and how many hours before it the first one came."""
    by_stay = scores.filter(pl.col("state") == CLOSED).group_by("stay", maintain_order=True)
    ahead = (pl.col("outcome_time") - pl.col("time")) / SECONDS_IN_HOUR
    found = []
    for boundary, name in enumerate(categories[1:], 1):
        stays = by_stay.agg(
            happened=pl.col("outcome").first() >= boundary, hours=ahead.filter(pl.col("assigned") >= boundary).max()
        )
        events, hours = stays["happened"].to_numpy(), stays["hours"].to_numpy()
        alerted, patients = ~np.isnan(hours), np.arange(len(stays))
        warned = events & alerted
        quartiles = None
        if warned.sum() >= SMALLEST_GROUP:
            quartiles = privacy.quantiles(hours[warned], patients[warned], [0.25, 0.5, 0.75]).round(2).tolist()
        found.append(
            {
                "category": name,
                "stays": privacy.count(events, patients),
                "warned": proportion(alerted[events], patients[events]),
                "hours": quartiles,
                "alerted_without_outcome": proportion(alerted[~events], patients[~events]),
            }
        )
    return found
