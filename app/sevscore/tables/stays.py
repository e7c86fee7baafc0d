"""A table of stays, each of whose rows is scored at a moment, from the observations known by then."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from sevscore.arrays import Floats, Integers
from sevscore.artifact.timed import Layout
from sevscore.errors import InputError
from sevscore.observations.times import BadTime, Clock, check_comparable, read_time, write_time
from sevscore.tables.observations import Observations, whole
from sevscore.tables.read.labels import Coded
from sevscore.tables.read.table import Chunk, Table
from sevscore.tables.times import Times, read_times

MOMENT = "scored_at"
ROWS_AT_ONCE = 5_000
MOST_STEPS = 10_000


class Stays:
    """Which stay and which moment each row means."""

    def __init__(self, table: Table, layout: Layout, observations: Observations) -> None:
        self.id = table.column(layout.id, "--id")
        self.at = None if _is_a_time(table, layout) else table.column(layout.at, "--at")
        self._table, self._layout, self._observations = table, layout, observations
        # The whole column shows how its dates are spelt, which one chunk may not.
        cells, rows = whole(table, [self.at or self.id])
        times = self._read_times(cells, lambda row: table.place(rows[row], self.at))
        if (absent := np.isnan(times.seconds)).any():
            raise InputError(
                f"{table.place(rows[absent.argmax()], self.at)}: the moment of scoring is missing. Fill it in."
            )
        try:
            check_comparable(times.clocks, observations.clocks, layout.zone)
        except BadTime as error:
            raise InputError(f"In {table.name} and {observations.name}, the time {error}.") from None
        self._layout, self._clocks = layout.model_copy(update={"times": times.spelling}), times.clocks

    def read(self, cells: pl.DataFrame) -> tuple[Integers, Floats]:
        """The stays' numbers, and their moments."""
        moments = self._read_times(cells, lambda _: self._table.name)
        return self._observations.stays_of(cells[self.id]), moments.seconds

    def _read_times(self, cells: pl.DataFrame, place: Callable[[int], str]) -> Times:
        texts = cells[self.at] if self.at else pl.repeat(self._layout.at, len(cells), eager=True)
        return read_times(Coded.of(texts), self._layout.times, self._layout.zone, place, early=True)

    def course(self, step: float) -> tuple[Table, Layout]:
        """The table with each row repeated for every `step` seconds, from its first observation up to its moment."""
        at, zone = self.at or MOMENT, self._layout.zone
        clock: Clock = min(self._clocks, default="since admission")
        if clock == "dates" and step % 86_400:
            raise InputError("The times are dates alone, so --every must be whole days, such as 1d.")
        first = np.full(len(self._observations.stays) + 1, np.inf)
        for measured in self._observations.measured.values():
            np.minimum.at(first, measured.stay, measured.known)

        def chunks() -> Iterator[Chunk]:
            for chunk in (part for large in self._table.chunks() for part in large.split(MOST_STEPS // 100)):
                stays, moments = self.read(chunk.cells)
                counts = (moments - np.minimum(first[stays], moments)) // step + 1
                if counts.max(initial=0) > MOST_STEPS:
                    place = self._table.place(chunk.rows[counts.argmax()])
                    raise InputError(f"{place}: the stay has more than {MOST_STEPS:,} steps. Give a longer --every.")
                rows = np.arange(len(stays)).repeat(counts.astype(int))
                steps_back = counts.cumsum()[rows] - np.arange(len(rows)) - 1
                texts = [write_time(each, clock, zone) for each in (moments[rows] - steps_back * step).tolist()]
                yield Chunk(
                    chunk.cells[rows].with_columns(pl.Series(at, texts, pl.String)), chunk.rows[rows], chunk.done
                )

        columns = [*dict.fromkeys([*self._table.columns, at])]
        return replace(self._table, columns=columns, chunks=chunks), self._layout.model_copy(update={"at": at})


def in_small_chunks(table: Table) -> Table:
    """A row of a few cells becomes hundreds of summaries."""
    return replace(table, chunks=lambda: (part for chunk in table.chunks() for part in chunk.split(ROWS_AT_ONCE)))


def _is_a_time(table: Table, layout: Layout) -> bool:
    """Whether `--at` gives one moment for every stay, and names no column."""
    try:
        return not table.find(layout.at) and bool(read_time(layout.at, layout.times, layout.zone))
    except BadTime:
        return False
