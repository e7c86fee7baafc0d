"""A model's measurements and summaries, laid out for work on arrays."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sevscore.arrays import Flags, Integers
from sevscore.artifact.sidecar import Feature
from sevscore.artifact.timed import Summary, Take
from sevscore.observations.times import SECONDS_IN


class Wanted(NamedTuple):
    """The summaries that take the same of one window."""

    columns: Integers
    measurements: Integers


class Plan:
    def __init__(self, measurements: Sequence[Feature], summaries: Sequence[Summary]) -> None:
        self.measurements, self.summaries = measurements, summaries
        self.floor, self.ceiling = np.array([each.limits or (-np.inf, np.inf) for each in measurements], float).T
        # Without a normal range, a value's distance from normal is the value itself.
        self.normal_low, self.normal_high = np.array([each.normal or (-np.inf, 0) for each in measurements], float).T
        self.reach = np.zeros(len(measurements))
        """Each measurement's longest window, in seconds."""
        self.users: dict[float, Flags] = defaultdict(lambda: np.zeros(len(measurements), bool))
        """For each window's seconds, which measurements have a summary over it."""
        positions = {each.name: position for position, each in enumerate(measurements)}
        wanted: dict[float, dict[Take, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
        for column, summary in enumerate(summaries):
            position, seconds = positions[summary.of], (summary.hours or np.inf) * SECONDS_IN["hours"]
            self.reach[position] = max(self.reach[position], seconds)
            self.users[seconds][position] = True
            wanted[seconds][summary.take].append((column, position))
        self.windows = {
            seconds: {take: Wanted(*np.transpose(pairs)) for take, pairs in takes.items()}
            for seconds, takes in wanted.items()
        }
