"""Who the patients are, and how far they lie from those of training."""

import numpy as np
from scipy.special import chdtri

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Distribution, Feature, Sidecar
from sevscore_training.cohort import Cohort
from sevscore_training.evidence.intervals import count_patients, number
from sevscore_training.evidence.performance import SMALLEST_GROUP, Data

SMALLEST_COUNT = 5
LEVELS_SHOWN = 12


def describe(cohort: Cohort) -> Data:
    """Rows in and left out, and each feature by outcome. None stands for a figure of too few patients to show."""
    groups = [np.flatnonzero(cohort.outcomes == category) for category in range(len(cohort.categories))]
    return {
        "rows": len(cohort.outcomes),
        "patients": count_patients(cohort.patients),
        "by_outcome": [len(rows) for rows in groups],
        "left_out": cohort.left_out,
        "notices": cohort.notices,
        "leaking": cohort.leaking,
        "features": [
            _describe_feature(feature, cohort.values[:, column].copy(), groups, cohort.patients)
            for column, feature in enumerate(cohort.features)
        ],
    }


def _describe_feature(feature: Feature, values: Floats, groups: list[Integers], patients: Integers) -> Data:
    known = ~np.isnan(values)
    present = [rows[known[rows]] for rows in groups]
    shown = [values[rows] if count_patients(patients[rows]) >= SMALLEST_GROUP else None for rows in present]
    found: Data = {"feature": feature.name, "missing": int((~known).sum())}
    if feature.kind == "number":
        return found | {"quartiles": [None if v is None else np.quantile(v, [0.25, 0.5, 0.75]).tolist() for v in shown]}
    size = len(feature.choices)
    tallies = [None if v is None else np.bincount(v.astype(np.intp), minlength=size) for v in shown]
    commonest = np.argsort(-np.bincount(values[known].astype(np.intp), minlength=size), kind="stable")
    levels = [1] if feature.kind == "boolean" else sorted(commonest[:LEVELS_SHOWN])
    return found | {
        "levels": [
            {"level": feature.choices[level], "by_outcome": [_cell(tally, level) for tally in tallies]}
            for level in levels
        ]
    }


def _cell(tally: Integers | None, level: int) -> Data | None:
    if tally is None or 0 < tally[level] < SMALLEST_COUNT:
        return None
    return {"rows": int(tally[level]), "share": number(tally[level] / tally.sum())}


def drift(sidecar: Sidecar, cohort: Cohort) -> list[Data]:
    """Each feature against its training distribution, the most changed first."""
    found = []
    for column, feature in enumerate(sidecar.features):
        values = cohort.values[:, column]
        known = ~np.isnan(values)
        low, high = feature.training_range or (-np.inf, np.inf)
        entry: Data = {"feature": feature.name, **dict.fromkeys(["psi", "psi_by_chance", "centre", "training_centre"])}
        if feature.distribution and count_patients(cohort.patients[known]) >= SMALLEST_GROUP:
            entry |= _shift(feature, feature.distribution, values[known])
        entry["missing"], entry["training_missing"] = number(1 - known.mean()), feature.missing_share
        entry["outside_training_range"] = number(((values < low) | (values > high)).mean())
        found.append(entry)
    return sorted(found, key=lambda entry: -(entry["psi"] or 0))


def stability_index(counts: Integers, shares: Floats) -> float:
    """The population stability index of counts against the shares expected. An empty bin counts as half a row."""
    least = 0.5 / counts.sum()
    seen, expected = np.maximum(counts / counts.sum(), least), np.maximum(shares, least)
    return float((seen - expected) @ np.log(seen / expected))


def _shift(feature: Feature, training: Distribution, present: Floats) -> Data:
    """The centre is a number's median, else the share that has training's commonest value."""
    shares = np.array(training.shares)
    counts = np.bincount(np.searchsorted(training.edges, present, "right"), minlength=len(shares))
    if feature.kind == "number":
        centre, before = np.median(present), feature.typical
    else:
        centre, before = np.mean(present == feature.typical), shares[int(feature.typical)]
    return {
        "psi": number(stability_index(counts, shares)),
        # Without drift, rows × PSI is near chi-squared; this is what one sample in a hundred would exceed.
        "psi_by_chance": number(chdtri(max(len(shares) - 1, 1), 0.01) / len(present)),
        "centre": float(centre),
        "training_centre": float(before),
    }
