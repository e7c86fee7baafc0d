"""From raw values to the columns that every encoder takes, each between 0 and 1."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor

from sevscore.arrays import Flags, Floats, Integers
from sevscore.artifact.sidecar import Feature
from sevscore.errors import InputError
from sevscore_training.cohort import Cohort
from sevscore_training.model.graph import GraphBuilder
from sevscore_training.model.layers import Layer, Pick, Ramps, chain, run

MOST_COLUMNS = 2000
MOST_CELLS = 20_000_000
"""A fit takes a random sample of the rows that would make a larger matrix."""
LEAST_SPREAD = 1e-3
"""A column's standard deviation counts as at least this, which is what one outlier in a million rows gives."""
DIRECTIONS = {None: 0, "increasing": 1, "decreasing": -1}


class Column(NamedTuple):
    """A model input that rises from 0 to 1 as a feature's value goes from `start` to `end`."""

    feature: int
    start: float
    end: float
    direction: int
    """1 if risk may only rise with this column, -1 if it may only fall, else 0."""


@dataclass(frozen=True)
class Inputs:
    """Numbers and yes/no features, clipped to their range; then a flag for each level; then flags for missing.

    The rules against false reassurance are built in here, and hold for any encoder that honours `directions`:

    - A vital sign becomes how far it lies below its normal range and how far above, and risk only rises with each.
    - A missing value becomes the typical value and a flag, and risk only rises with the flag.
    """

    fill: Floats
    """For each feature, what stands in for a missing value."""
    ramps: list[Column]
    levelled: Pick
    levels: Floats
    flagged: Pick

    @classmethod
    def fit(cls, features: list[Feature], values: Floats, rows: Integers) -> Self:
        """The ranges and typical values are the features' own, which are rounded so as to be no patient's."""
        ramps: list[Column] = []
        # The summaries of one window are missing together, so one flag serves them all.
        flagged: dict[object, int] = {}
        for index, feature in enumerate(features):
            if np.isnan(values[rows, index]).any():
                flagged.setdefault((feature.subject, feature.summary and feature.summary.hours), index)
            if not feature.levels:
                ramps += _ramps(index, feature, *(feature.training_range or (0, 1)))
        counts = np.array([len(feature.levels) for feature in features])
        width = len(ramps) + counts.sum()
        if width > MOST_COLUMNS:
            raise InputError(
                f"The features and their levels make {width:,} columns, and a model takes up to {MOST_COLUMNS:,}."
                " Leave some out with --ignore, or merge levels."
            )
        return cls(
            np.array([feature.typical for feature in features]),
            ramps,
            Pick(np.arange(len(features)).repeat(counts), len(features)),
            np.concatenate([np.arange(count, dtype=float) for count in counts]),
            Pick(np.array([*flagged.values()], np.intp), len(features)),
        )

    @property
    def directions(self) -> Integers:
        of_ramps = [ramp.direction for ramp in self.ramps]
        return np.array(of_ramps + [0] * len(self.levels) + [1] * len(self.flagged.columns))

    @cached_property
    def _scaled(self) -> Layer:
        features, starts, ends, _ = np.array(self.ramps, float).reshape(-1, 4).T
        in_place = np.array_equal(features, np.arange(len(self.fill)))
        return chain(*([] if in_place else [Pick(features.astype(np.intp), len(self.fill))]), Ramps(starts, ends))

    def __call__(self, x: Tensor) -> Tensor:
        missing = x.isnan()
        filled = torch.where(missing, torch.tensor(self.fill), x)
        flags = [self.levelled(filled) == torch.tensor(self.levels), self.flagged(missing)]
        return torch.cat([self._scaled(filled), *(flag.double() for flag in flags)], 1)

    def write(self, graph: GraphBuilder, x: str) -> str:
        missing = graph.add("IsNaN", x)
        filled = graph.add("Where", missing, self.fill, x)
        parts = [self._scaled.write(graph, filled)] if self.ramps else []
        if len(self.levels):
            is_level = graph.add("Equal", self.levelled.write(graph, filled), self.levels)
            parts.append(graph.add("Cast", is_level, to=TensorProto.DOUBLE))
        if len(self.flagged.columns):
            parts.append(self.flagged.write(graph, graph.add("Cast", missing, to=TensorProto.DOUBLE)))
        return graph.add("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]


def _ramps(index: int, feature: Feature, low: float, high: float) -> list[Column]:
    """The columns of a number or a yes/no feature whose range runs from `low` to `high`."""
    if not feature.normal:
        return [Column(index, low, high, DIRECTIONS[feature.monotone])]
    normal_low, normal_high = np.clip(feature.normal, low, high).tolist()
    sides = []
    # A declared direction rules out the side on which risk would have to go the other way.
    if low < normal_low and feature.monotone != "increasing":
        sides.append(Column(index, normal_low, low, 1))
    if high > normal_high and feature.monotone != "decreasing":
        sides.append(Column(index, normal_high, high, 1))
    return sides or [Column(index, low, low, 1)]


def category_counts(outcomes: Integers, categories: int) -> Floats:
    """Never 0, though a resample may lack a rare category."""
    return np.maximum(np.bincount(outcomes, minlength=categories), 0.5)


@dataclass(frozen=True)
class Sample:
    """What an encoder is fitted to. Its rows are in random order."""

    x: Floats
    """(rows, columns), from `Inputs`."""
    outcomes: Integers
    patients: Integers
    boundaries: int
    """One fewer than the categories."""
    numeric: Flags
    directions: Integers
    """For each column: 1 if risk may only rise with it, -1 if it may only fall, else 0."""
    seed: int

    @classmethod
    def of(cls, cohort: Cohort, rows: Integers, inputs: Inputs, seed: int) -> Self:
        directions = inputs.directions
        rows = np.random.default_rng(seed).permutation(rows)[: MOST_CELLS // len(directions)]
        numeric = np.zeros(len(directions), bool)
        numeric[: len(inputs.ramps)] = [cohort.features[ramp.feature].kind == "number" for ramp in inputs.ramps]
        return cls(
            run(inputs, cohort.values, rows),
            cohort.outcomes[rows],
            cohort.patients[rows],
            len(cohort.categories) - 1,
            numeric,
            directions,
            seed,
        )

    def first(self, rows: int) -> Self:
        return replace(self, x=self.x[:rows], outcomes=self.outcomes[:rows], patients=self.patients[:rows])

    @property
    def counts(self) -> Floats:
        return category_counts(self.outcomes, self.boundaries + 1)

    @property
    def spreads(self) -> Floats:
        """The change in each column that counts as one step. A rare flag's is no smaller, so its effect is shrunk."""
        return np.where(self.numeric, np.maximum(self.x.std(axis=0), LEAST_SPREAD), 0.5)
