"""Each shadow beside the live model, on the same stays at the same moment. A difference is shadow minus live."""

import math

import numpy as np
import polars as pl

from sevscore.arrays import Flags, Integers
from sevscore.store.monitoring import Served
from sevscore_training import privacy
from sevscore_training.evidence import metrics
from sevscore_training.evidence.intervals import Estimate, mean, undefined
from sevscore_training.evidence.performance import SMALLEST_GROUP, Data, Predictions
from sevscore_training.monitoring.answers import stated_probabilities
from sevscore_training.monitoring.months import shown
from sevscore_training.monitoring.stays import CLOSED, OPEN, Stays

SAME_REQUEST = ["request_id", "patient", "time"]


def compare(served: Served, stays: Stays, categories: list[str]) -> list[Data]:
    """A stay is represented by the first of its live scores that the shadow saw too."""
    shadowed = served.records.filter("shadow").select(*SAME_REQUEST, "number", "model", "version", "score", "category")
    pairs = stays.scores.join(shadowed, on=SAME_REQUEST, suffix="_shadow").sort("stay", "time", "number_shadow")
    found = []
    for (name, version), own in sorted(pairs.partition_by("model_shadow", "version_shadow", as_dict=True).items()):
        first = own.filter(pl.col("stay").is_first_distinct())
        closed = first.filter(pl.col("state") == CLOSED)
        both = closed.drop_nulls("score_shadow")
        entry: Data = {
            "model": {"name": name, "version": version},
            "patients": shown(len(both)),
            "open": shown(int((first["state"] == OPEN).sum())),
            "refused": shown(len(closed) - len(both)),
            "overall": {},
            "boundaries": [],
        }
        found.append(entry | _figures(served, both, categories) if len(both) >= SMALLEST_GROUP else entry)
    return found


def _figures(served: Served, pairs: pl.DataFrame, categories: list[str]) -> Data:
    both = [_predictions(served, pairs, categories, suffix) for suffix in ("", "_shadow")]
    outcomes, patients = both[0].outcomes, both[0].patients
    overall = {"orc": _paired([metrics.concordance(each.ranks, outcomes) for each in both], patients)}
    totals = both[1].probabilities.sum(axis=1)
    if not np.allclose(totals, 1, atol=1e-3):
        # The shadow has other categories, so only its ranking can be compared.
        return {"overall": overall}
    skills = [metrics.skill(each.probabilities, outcomes) for each in both]
    losses = [metrics.log_loss(each.probabilities, outcomes) for each in both]
    overall["skill"] = _paired(skills, patients, -math.inf, 100)
    overall["log_loss"] = _paired(losses, patients, 0, math.inf)
    boundaries = []
    for boundary, name in enumerate(categories[1:], 1):
        events, alerts = outcomes >= boundary, [each.assigned >= boundary for each in both]
        estimates = {
            "auc": [metrics.concordance(each.ranks, events) for each in both],
            "sensitivity": [_share(own, events) for own in alerts],
            "ppv": [_share(events, own) for own in alerts],
            "alert_rate": [_share(own, np.ones(len(own), bool)) for own in alerts],
        }
        boundaries.append({"category": name} | {key: _paired(pair, patients) for key, pair in estimates.items()})
    return {"overall": overall, "boundaries": boundaries}


def _predictions(served: Served, pairs: pl.DataFrame, categories: list[str], suffix: str) -> Predictions:
    probabilities = stated_probabilities(served, pairs[f"number{suffix}"], categories)
    places = {name: place for place, name in enumerate(categories)}
    assigned = pairs[f"category{suffix}"].replace_strict(places, default=0, return_dtype=pl.Int64)
    scores, outcomes = pairs[f"score{suffix}"].to_numpy(), pairs["outcome"].to_numpy()
    return Predictions(scores, probabilities, assigned.to_numpy(), outcomes, np.arange(len(pairs)))


def _share(hits: Flags, among: Flags) -> Estimate:
    """The share of some stays that are hits, with an influence for every stay, so that two shares can be paired."""
    if among.sum() < privacy.FEWEST_PATIENTS:
        return undefined(len(hits))
    return mean((hits & among).astype(float)) / mean(among.astype(float))


def _paired(pair: list[Estimate], patients: Integers, floor: float = 0, ceiling: float = 1) -> Data:
    live, shadow = pair
    return {
        "live": live.interval(patients, floor, ceiling),
        "shadow": shadow.interval(patients, floor, ceiling),
        "difference": (shadow - live).interval(patients),
    }
