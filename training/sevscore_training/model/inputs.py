"""From raw values to the columns that every encoder takes, each between 0 and 1."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor

from sevscore.arrays import Flags, Floats, Integers
from sevscore.errors import InputError
from sevscore.sidecar import Feature
from sevscore_training.cohort import Cohort
from sevscore_training.model.graph import GraphBuilder
from sevscore_training.model.layers import Pick, Ramps, run

MOST_COLUMNS = 2000
MOST_CELLS = 20_000_000
"""A fit takes a random sample of the rows that would make a larger matrix."""
LEAST_SPREAD = 1e-3
"""That of a million rows with one outlier, which a sample of them may have missed."""
DIRECTIONS = {None: 0, "increasing": 1, "decreasing": -1}


@dataclass(frozen=True)
class Inputs:
    """Numbers and yes/no features, clipped to their range; then a flag for each level; then flags for missing."""

    fill: Floats
    """For each feature, what stands in for a missing value."""
    scaled: Pick
    ranges: Ramps
    levelled: Pick
    levels: Floats
    flagged: Pick

    @classmethod
    def fit(cls, features: list[Feature], values: Floats, rows: Integers) -> Self:
        summaries = [_summarise(feature, values[rows, column]) for column, feature in enumerate(features)]
        fill, low, high, missing = np.array(summaries, float).T
        counts = np.array([len(feature.levels) for feature in features])
        scaled = np.flatnonzero(counts == 0)
        if (width := len(scaled) + counts.sum()) > MOST_COLUMNS:
            raise InputError(
                f"The features and their levels make {width:,} columns, and a model takes up to {MOST_COLUMNS:,}."
                " Leave some out with --ignore, or merge levels."
            )
        return cls(
            fill,
            Pick(scaled),
            Ramps(low[scaled], high[scaled]),
            Pick(np.arange(len(features)).repeat(counts)),
            np.concatenate([np.arange(count, dtype=float) for count in counts]),
            Pick(np.flatnonzero(missing)),
        )

    @property
    def width(self) -> int:
        return len(self.scaled.columns) + len(self.levels) + len(self.flagged.columns)

    def __call__(self, x: Tensor) -> Tensor:
        missing = x.isnan()
        filled = torch.where(missing, torch.tensor(self.fill), x)
        flags = [self.levelled(filled) == torch.tensor(self.levels), self.flagged(missing)]
        return torch.cat([self.ranges(self.scaled(filled)), *(flag.double() for flag in flags)], 1)

    def write(self, graph: GraphBuilder, x: str) -> str:
        missing = graph.add("IsNaN", x)
        filled = graph.add("Where", missing, self.fill, x)
        parts, flags = [], []
        if len(self.scaled.columns):
            parts.append(self.ranges.write(graph, self.scaled.write(graph, filled) if len(self.levels) else filled))
        if len(self.levels):
            flags.append(graph.add("Equal", self.levelled.write(graph, filled), self.levels))
        if len(self.flagged.columns):
            flags.append(self.flagged.write(graph, missing))
        parts += [graph.add("Cast", flag, to=TensorProto.DOUBLE) for flag in flags]
        return graph.add("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]


def _summarise(feature: Feature, values: Floats) -> tuple[float, float, float, bool]:
    """The median or mode, the lowest and highest values, and whether any is missing."""
    present = values[~np.isnan(values)]
    if not len(present):
        return 0, 0, 0, False
    typical = np.median(present) if feature.kind == "number" else np.bincount(present.astype(int)).argmax()
    return float(typical), present.min(), present.max(), len(present) < len(values)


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
        rows = np.random.default_rng(seed).permutation(rows)[: MOST_CELLS // inputs.width]
        scaled = [cohort.features[column] for column in inputs.scaled.columns]
        flags = inputs.width - len(scaled)
        return cls(
            run(inputs, cohort.values, rows),
            cohort.outcomes[rows],
            cohort.patients[rows],
            len(cohort.categories) - 1,
            np.array([feature.kind == "number" for feature in scaled] + [False] * flags),
            np.array([DIRECTIONS[feature.monotone] for feature in scaled] + [0] * flags),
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
