"""What a points card may give points for: yes/no terms of one feature, such as "pulse is 110 or more".

A term can only add points, so the choice of terms alone holds the rules against false reassurance:

- A vital sign has only terms that begin outside its normal range and reach away from it.
- A monotone feature has only terms that reach in its direction.
- A missing value has every term of the typical value, and may have one of its own.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sevscore.arrays import Flags, Floats, Integers
from sevscore.artifact.sidecar import Feature, PointsItem, PointsRow
from sevscore_training import privacy

# Cuts are tried near these quantiles, which are denser in the tails, where the sick are.
CUT_QUANTILES = (1 - np.cos(np.linspace(0, np.pi, 33)[1:-1])) / 2
# A feature with more levels than this would not fit on the page.
MOST_LEVELS = 20


@dataclass(frozen=True)
class Terms:
    """A feature's values fall into bins, with a last bin for a missing value. A term is a set of bins."""

    feature: Feature
    edges: Floats
    """A value on an edge is in the bin above. Each choice has a bin, and levels too rare to store share one."""
    holds: Flags
    """(bins, terms)."""

    @classmethod
    def of(cls, feature: Feature, values: Floats, outcomes: Integers, patients: Integers) -> Self:
        known = ~np.isnan(values)
        if feature.kind == "number":
            edges = _round_cuts(feature, values[known], patients[known])
            measured = _number_terms(feature, edges)
        else:
            edges = np.arange(1.0, len(feature.choices) + 1)
            measured = _choice_terms(feature, values[known].astype(np.intp), outcomes[known], patients[known])
        typical = measured[edges.searchsorted(feature.typical, "right")]
        is_missing = np.arange(len(measured) + 1) == len(measured)
        holds = np.column_stack([np.vstack([measured, typical]), is_missing])
        # A missing value stands for the typical one, so it does not count among the patients behind a measured term.
        sides = [*holds[:, :-1][_bins(edges, values[known])].T]
        enough = [
            privacy.are_enough(patients[known][side]) and privacy.are_enough(patients[known][~side]) for side in sides
        ]
        enough.append(privacy.are_enough(patients[~known]) and privacy.are_enough(patients[known]))
        return cls(feature, edges, holds[:, enough])

    def matrix(self, values: Floats) -> Flags:
        """(rows, terms): which terms hold for each of these values."""
        return self.holds[_bins(self.edges, values)]

    def item(self, points: Integers) -> PointsItem:
        """The card's entry when each term adds these points, shifted so that the best measured value gets none."""
        *measured, missing = (self.holds @ points).tolist()
        choices = self.feature.choices
        measured = measured[: len(choices)] if choices else measured
        least = min(measured)
        if choices:
            rows = [
                PointsRow(
                    choices=[c for c, own in zip(choices, measured, strict=True) if own == given], points=given - least
                )
                for given in sorted({*measured})
            ]
        else:
            changes = np.flatnonzero(np.diff(measured))
            ends = [None, *self.edges[changes].tolist(), None]
            rows = [
                PointsRow(low=low, high=high, points=measured[first] - least)
                for low, high, first in zip(ends[:-1], ends[1:], [0, *changes + 1], strict=True)
            ]
        return PointsItem(feature=self.feature.name, rows=rows, missing=missing - least)


def _bins(edges: Floats, values: Floats) -> Integers:
    return np.where(np.isnan(values), len(edges) + 1, edges.searchsorted(values, "right"))


def _round_cuts(feature: Feature, values: Floats, patients: Integers) -> Floats:
    """Multiples of ... 0.5, 1, 5, 10 ..., in steps that suit the feature's spread and grow along a long tail."""
    if not len(values) or not np.ptp(values):
        return np.empty(0)
    quantiles = np.quantile(values, CUT_QUANTILES)
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75])
    wanted = np.maximum((upper - lower or values.std()) / 3, abs(quantiles - median) / 8)
    decades = 10 ** np.floor(np.log10(wanted))
    steps = decades * np.array([1, 5, 10])[np.sqrt([5, 50]).searchsorted(wanted / decades)]
    if feature.whole:
        steps = steps.clip(min=1)
    # Going through text gives 0.3, where floats would give 0.30000000000000004.
    cuts = [float(f"{cut:z.12g}") for cut in (quantiles / steps).round() * steps]
    # In a count, none against any is a natural cut.
    return privacy.cuts(values, patients, np.array([*cuts, 1] if feature.whole else cuts, float))


def _number_terms(feature: Feature, cuts: Floats) -> Flags:
    """(bins, terms): "this cut or more" and "under this cut", where the rules allow them."""
    normal_low, normal_high = feature.normal or (np.inf, -np.inf)
    at_least = np.arange(len(cuts) + 1)[:, None] > np.arange(len(cuts))
    rising = (cuts > normal_high) & (feature.monotone != "decreasing")
    falling = (cuts <= normal_low) & (feature.monotone != "increasing")
    return np.hstack([at_least[:, rising], ~at_least[:, falling]])


def _choice_terms(feature: Feature, codes: Integers, outcomes: Integers, patients: Integers) -> Flags:
    """(bins, terms): each choice alone, and the two, three and more whose patients fared worst."""
    count = len(feature.choices)
    alone = np.eye(count + 1, count, dtype=bool)
    if count > MOST_LEVELS:
        return alone[:, :0]
    if feature.kind == "boolean":
        return alone[:, [feature.monotone != "increasing", feature.monotone != "decreasing"]]
    sizes, sums = np.bincount(codes, minlength=count), np.bincount(codes, outcomes, count)
    worst_first = np.argsort(-sums[:count] / sizes[:count].clip(min=1), kind="stable")
    common = privacy.common(codes, patients, count)
    alone = alone[:, worst_first[common[worst_first]]]
    terms = np.hstack([alone, np.logical_or.accumulate(alone, axis=1)[:, 1:-1]])
    # A declared level that too few patients have goes with the typical one, whatever became of them.
    terms[np.flatnonzero(~common)] = terms[int(feature.typical)]
    return terms
