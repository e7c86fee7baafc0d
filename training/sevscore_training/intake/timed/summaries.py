"""Which summaries of each measurement become features.

The outcome has no part in the choice, so validation need not repeat it. A summary pays if it tells something that the
measurement's other summaries do not, and the model's shrinkage then weighs it.
"""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.artifact.measurements import catalogue
from sevscore.artifact.sidecar import Feature
from sevscore.artifact.timed import Summary, Take
from sevscore.errors import InputError
from sevscore.observations.times import SECONDS_IN, read_duration
from sevscore_training.intake import description, quantities

ROUND_HOURS = np.array([1, 2, 3, 6, 12, 24, 48, 72, 168, 336, 720, 2160, 4320, 8760, 43800])
# The shorter windows are at most these shares of the longest.
SHORTER = (1 / 2, 1 / 8)
# A summary must exist for this share of the rows that have the measurement, or a gap would mostly show the routine.
LEAST_COVERAGE = 0.8
# It must also leave this share of its variance, in ranks, unexplained by those before it.
LEAST_NOVELTY = 0.15
ROWS_FOR_EACH = 200


def windows(spans: Floats) -> list[float]:
    """In hours, from the longest down. The longest holds the whole past of three rows in four."""
    hours = np.quantile(spans, 0.75) / SECONDS_IN["hours"]
    longest = ROUND_HOURS[min(int(ROUND_HOURS.searchsorted(hours)), len(ROUND_HOURS) - 1)]
    shorter = [ROUND_HOURS[longest * share >= ROUND_HOURS][-1:] for share in SHORTER]
    return [float(each) for each in dict.fromkeys([longest, *np.concatenate(shorter)])]


def candidates(measurement: Feature, hours: Sequence[float], is_fixed: bool) -> list[Summary]:
    """The summaries to choose from, the most wanted first."""
    name, longest = measurement.name, hours[0]
    if is_fixed:
        return [Summary(of=name, take="latest")]
    # Yesterday's pulse is no latest value, however long the stay.
    entry = catalogue().measurements.get(measurement.measure or "")
    fresh = min(longest, entry.look_back_hours or longest) if entry and measurement.normal else longest
    found = [Summary(of=name, take="latest", hours=fresh)]
    if measurement.kind != "number":
        return found + [Summary(of=name, take="most", hours=longest)] * (measurement.kind == "boolean")
    # A vital sign's mean or change can move toward normal as a reading moves away from it. These two cannot.
    means: list[Take] = ["below", "above"] if measurement.normal and not measurement.monotone else ["mean"]
    found += [Summary(of=name, take=take, hours=each) for each in hours for take in means]
    found += [Summary(of=name, take="change", hours=longest)] * (not measurement.normal and not measurement.monotone)
    return found + [Summary(of=name, take=take, hours=each) for each in hours[:2] for take in ("least", "most")]


def named_in_config(measurement: Feature, labels: Sequence[str]) -> list[Summary]:
    allowed: list[Any] = [*get_args(Take)]
    if measurement.kind != "number":
        allowed = ["latest", "count"] + ["least", "most"] * (measurement.kind == "boolean")
    elif not measurement.normal:
        allowed = [take for take in allowed if take not in ("below", "above")]
    summaries = []
    for label in labels:
        take, _, window = label.strip().partition(" ")
        seconds = read_duration(window)
        if take not in allowed or (window and not seconds):
            raise InputError(
                f'Under [features.{measurement.name}], write each summary as in "latest 24h": one of '
                f"{', '.join(allowed)}, and then its window."
            )
        summaries.append(Summary(of=measurement.name, take=take, hours=seconds and seconds / SECONDS_IN["hours"]))
    return [*dict.fromkeys(summaries)]


def that_pay(values: Floats) -> list[int]:
    """The columns to keep, of one measurement's candidates (rows, candidates). The first is always kept."""
    present = ~np.isnan(values)
    rows = present.any(axis=1)
    covering = present[rows].mean(axis=0) >= LEAST_COVERAGE if rows.any() else np.zeros(values.shape[1], bool)
    kept, basis = [0], [_ranks(values[rows, 0])]
    for column in np.flatnonzero(covering[1:]) + 1:
        if len(kept) > max(2, rows.sum() // ROWS_FOR_EACH):
            break
        ranks, known = _ranks(values[rows, column]), present[rows, column]
        others = np.column_stack(basis)[known]
        rest = ranks[known] - others @ np.linalg.lstsq(others, ranks[known])[0]
        if rest @ rest > LEAST_NOVELTY * (ranks @ ranks):
            kept.append(int(column))
            basis.append(ranks)
    return kept


def _ranks(values: Floats) -> Floats:
    """Ranks that are centred on 0, which is also what a missing value gets."""
    ordered = np.sort(values[~np.isnan(values)])
    ranks = ordered.searchsorted(values) + ordered.searchsorted(values, "right") - len(ordered)
    return np.where(np.isnan(values), 0.0, ranks)


def as_feature(
    measurement: Feature, summary: Summary, values: Floats, patients: Integers
) -> tuple[Feature, Floats] | None:
    """The feature with its training values, unless it is the same for nearly everyone."""
    facts: dict[str, Any] = {"kind": measurement.kind, "levels": measurement.levels, "unit": measurement.unit}
    if summary.take == "count":
        facts = {"kind": "number", "levels": []}
    elif summary.take in ("below", "above"):
        facts["monotone"] = "increasing"
    elif summary.take != "change":
        facts |= {name: getattr(measurement, name) for name in ("limits", "normal", "monotone")}
    name = f"{measurement.name} {summary.label}"
    if summary == Summary(of=measurement.name, take="latest"):
        # It is the measurement itself, and may be given as a fixed feature is.
        name = measurement.name
        facts |= {name: getattr(measurement, name) for name in ("measure", "description", "missing_codes")}
    kind, levels, present = facts["kind"], facts["levels"], values[~np.isnan(values)]
    if description.why_too_rare(kind, levels, values, patients, declared=False) or present.min() == present.max():
        return None
    if kind == "number":
        values = values.clip(*quantities.tame_range(present))
    described = description.describe_values(kind, levels, values, patients, facts.get("limits"))
    return Feature(name=name, summary=summary, **facts, **described), values
