"""The figures month by month. A stay belongs, whole, to the month of its first score, in UTC."""

import polars as pl

from sevscore_training import privacy
from sevscore_training.evidence import transport
from sevscore_training.evidence.performance import SMALLEST_GROUP, Data, Predictions
from sevscore_training.monitoring import alerts
from sevscore_training.monitoring.stays import OPEN, Stays


def describe(stays: Stays, closed: pl.DataFrame, judged: Predictions, categories: list[str]) -> list[Data]:
    """`judged` has a row for each row of `closed`. A month with too few stays has None for its figures."""
    found = []
    for (month,), scores in sorted(stays.scores.partition_by("month", as_dict=True).items()):
        in_month = (closed["month"] == month).to_numpy()
        open_stays = scores.filter(pl.col("state") == OPEN)["stay"].n_unique()
        entry: Data = {"month": f"{month:%Y-%m}", "overall": None, "boundaries": None, "alerts": None}
        entry |= {"patients": shown(int(in_month.sum())), "open": shown(open_stays)}
        if in_month.sum() >= SMALLEST_GROUP:
            entry |= transport.in_brief(judged[in_month], categories)
        if scores["stay"].n_unique() >= SMALLEST_GROUP:
            entry["alerts"] = alerts.burden(scores, categories)
        found.append(entry)
    return found


def shown(stays: int) -> int | None:
    """A number of stays; None if it is one to four."""
    return None if 0 < stays < privacy.FEWEST_PATIENTS else stays
