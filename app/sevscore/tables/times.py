"""A column of times."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sevscore.arrays import Floats
from sevscore.artifact.timed import Spelling
from sevscore.errors import InputError
from sevscore.observations.times import UNITS, AmbiguousDate, BadTime, Clock, read_time
from sevscore.tables.read.labels import MISSING, Coded

DATE_ORDERS: tuple[Spelling, ...] = ("day-first", "month-first")
_PAST_THE_HOUR = (
    r"^(?<hour>.*\d{4}.*?[T ]\d\d?):(?<minutes>[0-5]\d)(?::(?<seconds>[0-5]\d(?:\.\d+)?))?(?<rest>(?:[^:\d].*)?)$"
)


@dataclass(frozen=True)
class Times:
    seconds: Floats
    """NaN where the cell is empty."""
    clocks: set[Clock]
    spelling: Spelling | None
    """How the column was read."""


def read_times(
    cells: Coded, spelling: Spelling | None, zone: str | None, place: Callable[[int], str], *, early: bool = False
) -> Times:
    """`place` names a cell by its position. The order of day and month is taken from the column if only one fits."""
    spelling = _unit_in(cells.texts.name) or spelling
    try:
        return _read(cells, spelling, zone, early)
    except _BadCell as bad:
        position, error = bad.args
    fitting = []
    for order in DATE_ORDERS if isinstance(error, AmbiguousDate) else ():
        try:
            fitting.append(_read(cells, order, zone, early))
        except _BadCell as bad:
            # The order that fits the most rows is the one that was meant, so its fault is the one to name.
            position, error = max((position, error), bad.args, key=lambda fault: fault[0])
    if len(fitting) == 1 or (fitting and np.array_equal(fitting[0].seconds, fitting[1].seconds, equal_nan=True)):
        return fitting[0]
    raise InputError(f"{place(position)}: the time {error}.")


class _BadCell(Exception):
    """Its arguments are the cell's position and the `BadTime`."""


def _read(cells: Coded, spelling: Spelling | None, zone: str | None, early: bool) -> Times:
    texts, codes = cells
    # A large table has millions of distinct times, but they fall in few hours. Each hour is read once.
    parts = texts.str.extract_groups(_PAST_THE_HOUR).struct.unnest()
    past_the_hour = parts["minutes"].cast(float).fill_null(0) * 60 + parts["seconds"].cast(float).fill_null(0)
    hours, hour_codes = Coded.of((parts["hour"] + ":00" + parts["rest"]).fill_null(texts))
    seconds, clocks = np.full(len(hours), np.nan), set()
    for code, text in enumerate(hours):
        if text.strip().lower() not in MISSING:
            try:
                seconds[code], clock = read_time(text, spelling, zone, early=early)
            except BadTime as error:
                raise _BadCell(int((hour_codes[codes] == code).argmax()), error) from None
            clocks.add(clock)
    return Times((seconds[hour_codes] + past_the_hour.to_numpy()).round(6).take(codes), clocks, spelling)


def _unit_in(header: str) -> Spelling | None:
    """The unit that a header such as `offset_minutes` or `Time (h)` gives its bare numbers."""
    words = re.findall(r"[a-z]{2,}|(?<=[(\[])[a-z](?=[)\]])", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower())
    units = {UNITS[word] for word in words if word in UNITS}
    return units.pop() if len(units) == 1 else None
