"""The readings of many stays, and their summaries at any moment.

The readings are sorted by measurement, stay and time, so that a window is one run of them. This is the only place that
decides which readings count: those taken within the window, and known by the moment of scoring.
"""

from collections.abc import Callable
from enum import IntEnum
from itertools import pairwise, starmap
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sevscore.arrays import Flags, Floats, Integers
from sevscore.artifact.timed import Take
from sevscore.observations.plan import Plan
from sevscore.observations.times import EARLIEST, LATEST
from sevscore.threads import in_threads

OTHER_UNIT = -np.inf
"""The value of a reading in a unit that cannot be converted. One that cannot be read at all is infinity."""
READINGS_AT_ONCE = 150_000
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
        self._plan, self._readings = plan, readings
        self._stays = int(readings.stay.max(initial=0)) + 1
        keys = self._keys_of(readings.measurement, readings.stay, readings.time)
        # An export is nearly in this order already, which makes a stable sort the quickest.
        order = keys.argsort(kind="stable")
        keys = keys.take(order)
        repeats = self._settle_ties(order, keys)
        kept = ~np.isnan(readings.value)[order]
        kept[repeats] = False
        self._order, self._keys = order[kept], keys[kept]

    def _keys_of(self, measurements: Integers, stays: Integers, times: Floats) -> Integers:
        """One number that sorts by all three, to the second. That is far quicker than sorting by each."""
        # The stays that have no reading share one number.
        keys = measurements * (self._stays + 1) + np.minimum(stays, self._stays)
        keys *= LATEST - EARLIEST + 1
        keys += (times.clip(EARLIEST, LATEST) - EARLIEST).astype(np.int64)
        return keys

    def _settle_ties(self, order: Integers, keys: Integers) -> Integers:
        """Mend the order, so that of two readings at one time the later known, or else the worse, is last.

        Gives the places in it that only repeat a reading, as overlapping exports do. Those must not count in a mean.
        """
        same = keys[1:] == keys[:-1]
        if not same.any():
            return order[:0]
        places = np.flatnonzero(np.append(same, False) | np.append(False, same))
        tied = self._readings.pick(order[places])
        low, high = self._plan.normal_low[tied.measurement], self._plan.normal_high[tied.measurement]
        with np.errstate(invalid="ignore"):
            badness = np.fmax(low - tied.value, tied.value - high)
        columns = np.array([tied.value, badness, tied.known, tied.time])
        ranks = np.lexsort([*columns, keys[places]])
        order[places] = order[places[ranks]]
        repeats: Flags = (columns[:, ranks[1:]] == columns[:, ranks[:-1]]).all(axis=0) & same[places[:-1]]
        return places[1:][repeats]

    def at(self, stays: Integers, moments: Floats) -> Summaries:
        """Summarise each of these stays at its moment."""
        # The searches go a measurement at a time, as the keys do, which keeps those in the processor's cache.
        series = np.arange(len(self._plan.measurements))[:, None], stays
        starts = self._keys.searchsorted(self._keys_of(*series, moments - self._plan.reach[:, None])).T
        sizes = self._keys.searchsorted(self._keys_of(*series, moments), "right").T - starts
        blocks = sizes.sum(axis=1).cumsum() // READINGS_AT_ONCE
        edges = [0, *(np.flatnonzero(np.diff(blocks)) + 1), len(stays)]
        parts = in_threads(
            lambda some: self._summarise(moments[some], starts[some], sizes[some]), starmap(slice, pairwise(edges))
        )
        return Summaries(*map(np.concatenate, zip(*parts, strict=True)))

    def _summarise(self, moments: Floats, starts: Integers, sizes: Integers) -> Summaries:
        """A cell is one moment's one measurement. `starts` and `sizes` give each cell's run of readings."""
        plan, shape, lengths = self._plan, sizes.shape, sizes.ravel()
        edges = np.append(0, lengths.cumsum())
        places = np.arange(edges[-1]) + (starts.ravel() - edges[:-1]).repeat(lengths)
        chosen, moment = self._order.take(places), moments.repeat(sizes.sum(axis=1))
        value, age = self._readings.value.take(chosen), moment - self._readings.time.take(chosen)
        reach, floor, ceiling = (_for_each_reading(each, sizes) for each in (plan.reach, plan.floor, plan.ceiling))
        counted = (age >= 0) & (age <= reach) & (self._readings.known.take(chosen) <= moment)
        sound = np.isfinite(value) & (value >= floor) & (value <= ceiling)

        def tally(positions: Integers) -> Integers:
            return np.diff(positions.searchsorted(edges)).reshape(shape)

        counting, slipped = np.flatnonzero(counted), np.flatnonzero(counted & ~sound)
        counts, slips = tally(counting), np.zeros(shape, np.intp)
        if len(slipped):
            bad = value[slipped]
            slips = _judge(
                counts, *(tally(slipped[kind]) for kind in (np.isfinite(bad), bad == np.inf, bad == OTHER_UNIT))
            )
            # Text such as "unrecordable" may hide a real and extreme value, for which an older one must not stand in.
            latest = counting[counts.cumsum().reshape(shape) - 1]
            slips[(counts > 0) & (value[latest] == np.inf)] = Slip.UNREADABLE
        values, usable = np.empty((len(moments), len(plan.summaries))), counted & sound
        for seconds, takes in plan.windows.items():
            inside = np.flatnonzero(usable & (age <= seconds) & _for_each_reading(plan.users[seconds], sizes))
            window = _Window(plan, value.take(inside), tally(inside))
            for take, (columns, measurements) in takes.items():
                values[:, columns] = window.summary(take)[:, measurements]
        return Summaries(values, slips, counts)


class _Window:
    """The usable readings of one window, in a run for each cell that has any."""

    def __init__(self, plan: Plan, value: Floats, counts: Integers) -> None:
        self._plan, self._value, self._counts = plan, value, counts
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
            "below": lambda: self._mean(np.maximum(_for_each_reading(plan.normal_low, self._counts) - value, 0)),
            "above": lambda: self._mean(np.maximum(value - _for_each_reading(plan.normal_high, self._counts), 0)),
        }
        summaries = np.full(self._counts.shape, np.nan)
        summaries[self._filled] = ways[take]()
        return summaries

    def _mean(self, numbers: Floats) -> Floats:
        means: Floats = (np.add.reduceat(numbers, self._first) / self._sizes).round(DECIMALS)
        return means


def _for_each_reading(by_measurement: NDArray[Any], counts: Integers) -> NDArray[Any]:
    """`counts` (moments, measurements) gives the length of each run of readings."""
    return np.broadcast_to(by_measurement, counts.shape).repeat(counts.ravel())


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
