"""The readings of many stays, and their summaries at any moment.

The readings are sorted by stay, measurement and time, so that a window is one run of them. This is the only place that
decides which readings count: those taken within the window, and known by the moment of scoring.
"""

from collections.abc import Callable
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from sevscore.arrays import Flags, Floats, Integers
from sevscore.artifact.timed import Take
from sevscore.observations.plan import Plan
from sevscore.observations.times import EARLIEST, LATEST

OTHER_UNIT = -np.inf
"""The value of a reading in a unit that cannot be converted. One that cannot be read at all is infinity."""
READINGS_AT_ONCE = 200_000
MOST_SLIPS_SHARE = 0.1
DECIMALS = 9


class Readings(NamedTuple):
    """Each field has an item for each reading."""

    stay: Integers
    measurement: Integers
    time: Floats
    known: Floats
    """When the reading became known, which may be long after it was taken."""
    value: Floats
    """As the model takes it, with NaN for a missing one."""

    def pick(self, chosen: Integers | Flags) -> Self:
        return type(self)(*(column[chosen] for column in self))  # type: ignore[arg-type]


class Slip(IntEnum):
    """What was wrong with a measurement's readings. From `IMPOSSIBLE` up, the patient is refused."""

    NONE = 0
    PASSED_OVER = 1
    IMPOSSIBLE = 2
    UNREADABLE = 3
    OTHER_UNIT = 4


class Summaries(NamedTuple):
    values: Floats
    """(moments, summaries), with NaN where a window holds no reading."""
    slips: Integers
    """(moments, measurements), each a `Slip`."""
    counts: Integers
    """(moments, measurements): the readings in the measurement's longest window, slips included."""


class History:
    def __init__(self, plan: Plan, readings: Readings) -> None:
        self._plan = plan
        readings = readings.pick(~np.isnan(readings.value))
        keys = _keys(readings.stay * len(plan.measurements) + readings.measurement, readings.time)
        order = self._order(keys, readings)
        self.readings, self._keys = readings.pick(order), keys[order]

    def _order(self, keys: Integers, readings: Readings) -> Integers:
        """The order of a file's rows has no say. Of two readings at one time, the later known or the worse is last."""
        order = keys.argsort()
        same = np.diff(keys[order]) == 0
        if not same.any():
            return order
        places = np.flatnonzero(np.append(same, False) | np.append(False, same))
        tied = readings.pick(order[places])
        low, high = self._plan.normal_low[tied.measurement], self._plan.normal_high[tied.measurement]
        with np.errstate(invalid="ignore"):
            badness = np.fmax(low - tied.value, tied.value - high)
        columns = np.array([tied.value, badness, tied.known, tied.time, keys[order[places]]])
        ranks = np.lexsort([*columns[:-1], keys[order[places]]])
        order[places] = order[places[ranks]]
        # Overlapping exports repeat a reading, which must not count twice in a mean.
        repeats = (columns[:, ranks[1:]] == columns[:, ranks[:-1]]).all(axis=0) & same[places[:-1]]
        return np.delete(order, places[1:][repeats])

    def at(self, stays: Integers, moments: Floats) -> Summaries:
        """Summarise each of these stays at its moment."""
        count = len(self._plan.measurements)
        series = stays[:, None] * count + np.arange(count)
        starts = self._keys.searchsorted(_keys(series, moments[:, None] - self._plan.reach))
        sizes = self._keys.searchsorted(_keys(series, moments[:, None]), "right") - starts
        blocks = sizes.sum(axis=1).cumsum() // READINGS_AT_ONCE
        edges = [0, *(np.flatnonzero(np.diff(blocks)) + 1), len(stays)]
        parts = [self._summarise(moments[a:b], starts[a:b], sizes[a:b]) for a, b in pairwise(edges)]
        return Summaries(*map(np.concatenate, zip(*parts, strict=True)))

    def _summarise(self, moments: Floats, starts: Integers, sizes: Integers) -> Summaries:
        """A cell is one moment's one measurement. `starts` and `sizes` give each cell's run of readings."""
        plan, shape, lengths = self._plan, sizes.shape, sizes.ravel()
        cells = np.arange(len(lengths)).repeat(lengths)
        places = np.arange(len(cells)) + (starts.ravel() - lengths.cumsum() + lengths).repeat(lengths)
        _, measurement, time, known, value = self.readings.pick(places)
        moment = moments.repeat(sizes.sum(axis=1))
        age = moment - time
        counted = (age >= 0) & (age <= plan.reach[measurement]) & (known <= moment)
        sound = np.isfinite(value) & (value >= plan.floor[measurement]) & (value <= plan.ceiling[measurement])

        def tally(chosen: Flags) -> Integers:
            return np.bincount(cells[chosen], minlength=len(lengths)).reshape(shape)

        counts, slipped = tally(counted), counted & ~sound
        slips = np.zeros(shape, np.intp)
        if slipped.any():
            slips = _judge(
                counts, *(tally(slipped & kind) for kind in (np.isfinite(value), value == np.inf, value == OTHER_UNIT))
            )
            # Text such as "unrecordable" may hide a real and extreme value, for which an older one must not stand in.
            latest = np.flatnonzero(counted)[np.diff(cells[counted], append=-1) != 0]
            slips.flat[cells[latest[value[latest] == np.inf]]] = Slip.UNREADABLE
        values, usable = np.empty((len(moments), len(plan.summaries))), counted & sound
        for seconds, takes in plan.windows.items():
            inside = np.flatnonzero(usable & (age <= seconds))
            window = _Window(plan, value[inside], measurement[inside], tally(inside))  # type: ignore[arg-type]
            for take, (columns, measurements) in takes.items():
                values[:, columns] = window.summary(take)[:, measurements]
        return Summaries(values, slips, counts)


class _Window:
    """The usable readings of one window, in a run for each cell that has any."""

    def __init__(self, plan: Plan, value: Floats, measurement: Integers, counts: Integers) -> None:
        self._plan, self._value, self._measurement, self._counts = plan, value, measurement, counts
        self._filled = counts > 0
        self._sizes = counts[self._filled]
        self._last = self._sizes.cumsum() - 1
        self._first = self._last - self._sizes + 1

    def summary(self, take: Take) -> Floats:
        if take == "count":
            return self._counts.astype(float)
        value, plan = self._value, self._plan
        ways: dict[Take, Callable[[], Floats]] = {
            "latest": lambda: value[self._last],
            "least": lambda: np.minimum.reduceat(value, self._first),
            "most": lambda: np.maximum.reduceat(value, self._first),
            "change": lambda: (value[self._last] - value[self._first]).round(DECIMALS),
            "mean": lambda: self._mean(value),
            "below": lambda: self._mean(np.maximum(plan.normal_low[self._measurement] - value, 0)),
            "above": lambda: self._mean(np.maximum(value - plan.normal_high[self._measurement], 0)),
        }
        summaries = np.full(self._counts.shape, np.nan)
        summaries[self._filled] = ways[take]()
        return summaries

    def _mean(self, numbers: Floats) -> Floats:
        means: Floats = (np.add.reduceat(numbers, self._first) / self._sizes).round(DECIMALS)
        return means


def _judge(counts: Integers, impossible: Integers, unreadable: Integers, other_unit: Integers) -> Integers:
    """A few bad readings among many good ones are slips. More show a wrong unit, or a patient whom nobody foresaw."""
    bad = impossible + unreadable
    mostly = (bad > 1) & (2 * bad > counts)
    overall = bad.sum(axis=1, keepdims=True) > MOST_SLIPS_SHARE * counts.sum(axis=1, keepdims=True)
    refusing = (bad > 0) & (mostly | overall)
    return np.select(
        [other_unit > 0, refusing & (impossible >= unreadable), refusing, bad > 0],
        [Slip.OTHER_UNIT, Slip.IMPOSSIBLE, Slip.UNREADABLE, Slip.PASSED_OVER],
    )


def _keys(series: Integers, times: Floats) -> Integers:
    """One number that sorts by series and then by whole second, which is far quicker than sorting by both."""
    keys: Integers = series * (LATEST - EARLIEST + 1) + (times.clip(EARLIEST, LATEST) - EARLIEST).astype(np.int64)
    return keys
