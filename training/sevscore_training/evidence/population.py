"""Who the patients are, and how far they lie from those of training."""

import numpy as np
from scipy.special import chdtri

from sevscore.arrays import Flags, Floats, Integers
from sevscore.artifact.sidecar import Distribution, Feature, Sidecar
from sevscore_training import privacy
from sevscore_training.cohort import Cohort
from sevscore_training.evidence.intervals import count_patients, number
from sevscore_training.evidence.performance import SMALLEST_GROUP, Data

LEVELS_SHOWN = 12


def describe(cohort: Cohort) -> Data:
    """Rows in and left out, and each feature by outcome. None stands for a figure of too few patients to show."""
    groups = [np.flatnonzero(cohort.outcomes == category) for category in range(len(cohort.categories))]
    return {
        "rows": len(cohort.outcomes),
        "patients": count_patients(cohort.patients),
        "by_outcome": [len(rows) for rows in groups],
        "left_out": cohort.left_out,
        "notices": [*map(privacy.without_row_numbers, cohort.notices)],
        "leaking": cohort.leaking,
        "features": [
            _describe_feature(feature, cohort.values[:, column].copy(), groups, cohort.patients)
            for column, feature in enumerate(cohort.features)
        ],
    }


def _describe_feature(feature: Feature, values: Floats, groups: list[Integers], patients: Integers) -> Data:
    known = ~np.isnan(values)
    present = [rows[known[rows]] for rows in groups]
    shown = [rows if count_patients(patients[rows]) >= SMALLEST_GROUP else None for rows in present]
    found: Data = {"feature": feature.name, "missing": privacy.count(~known, patients)}
    if feature.kind == "number":
        quartiles = [
            None if rows is None else privacy.quantiles(values[rows], patients[rows], [0.25, 0.5, 0.75]).tolist()
            for rows in shown
        ]
        return found | {"quartiles": quartiles}
    size = len(feature.choices)
    commonest = np.argsort(-np.bincount(values[known].astype(np.intp), minlength=size)[:size], kind="stable")
    levels = []
    for level in [1] if feature.kind == "boolean" else sorted(commonest[:LEVELS_SHOWN]):
        has = values == level
        # Of a rare level, even the outcomes that none of its patients had would tell theirs.
        rare = _singles_out(has[known], patients[known])
        cells = [None if rare or rows is None else _cell(has[rows], patients[rows]) for rows in shown]
        levels.append({"level": feature.choices[level], "by_outcome": cells})
    return found | {"levels": levels}


def _singles_out(has: Flags, patients: Integers) -> bool:
    return privacy.are_few(patients[has]) or privacy.are_few(patients[~has])


def _cell(has: Flags, patients: Integers) -> Data | None:
    return None if _singles_out(has, patients) else {"rows": int(has.sum()), "share": number(has.mean())}


def drift(sidecar: Sidecar, cohort: Cohort) -> list[Data]:
    """Each feature against its training distribution, the most changed first."""
    found = []
    for column, feature in enumerate(sidecar.features):
        values = cohort.values[:, column]
        known = ~np.isnan(values)
        low, high = feature.training_range or (-np.inf, np.inf)
        entry: Data = {"feature": feature.name, **dict.fromkeys(["psi", "psi_by_chance", "centre", "training_centre"])}
        if feature.distribution and count_patients(cohort.patients[known]) >= SMALLEST_GROUP:
            entry |= _shift(feature, feature.distribution, values[known], cohort.patients[known])
        entry["missing"] = number(privacy.share(~known, cohort.patients))
        entry["training_missing"] = feature.missing_share
        entry["outside_training_range"] = number(privacy.share((values < low) | (values > high), cohort.patients))
        found.append(entry)
    return sorted(found, key=lambda entry: -(entry["psi"] or 0))


def stability_index(counts: Integers, shares: Floats) -> float:
    """The population stability index of counts against the shares expected. An empty bin counts as half a row."""
    least = 0.5 / counts.sum()
    seen, expected = np.maximum(counts / counts.sum(), least), np.maximum(shares, least)
    return float((seen - expected) @ np.log(seen / expected))


def _shift(feature: Feature, training: Distribution, present: Floats, patients: Integers) -> Data:
    """The centre is a number's median, else the share that has training's commonest value."""
    shares = np.array(training.shares)
    counts = np.bincount(np.searchsorted(training.edges, present, "right"), minlength=len(shares))
    if feature.kind == "number":
        centre, before = privacy.quantiles(present, patients, [0.5])[0], feature.typical
    else:
        centre, before = privacy.share(present == feature.typical, patients), shares[int(feature.typical)]
    return {
        "psi": number(stability_index(counts, shares)),
        # Without drift, rows × PSI is near chi-squared; this is what one sample in a hundred would exceed.
        "psi_by_chance": number(chdtri(max(len(shares) - 1, 1), 0.01) / len(present)),
        "centre": float(centre),
        "training_centre": float(before),
    }
