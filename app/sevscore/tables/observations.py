"""A table of timed observations, whether it has a row for each reading or a column for each measurement."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from sevscore.arrays import Flags, Floats, Integers
from sevscore.artifact.sidecar import Feature
from sevscore.artifact.timed import Layout
from sevscore.clinical.fhir import bulk
from sevscore.errors import InputError
from sevscore.observations.history import OTHER_UNIT
from sevscore.observations.times import Clock
from sevscore.observations.units import conversion_to
from sevscore.tables.binding import read_choices
from sevscore.tables.options import Decimal, Reading
from sevscore.tables.read.labels import MISSING, Coded, as_text, key
from sevscore.tables.read.numbers import Notation, find_notations
from sevscore.tables.read.opening import open_table
from sevscore.tables.read.quantities import Quantities, read_quantities
from sevscore.tables.read.table import Chunk, Table, listing
from sevscore.tables.times import Times, read_times
from sevscore.threads import in_threads

MOST_NAMES = 5_000

Coding = Callable[[pl.Series], Coded]


@dataclass(frozen=True)
class Measured:
    """The readings that go by one name, with their values still as they were written."""

    stay: Integers
    time: Floats
    known: Floats
    cells: pl.Series
    units: pl.Series | None
    notation: Notation

    def pick(self, chosen: Flags) -> Self:
        units = None if self.units is None else self.units.filter(chosen)
        arrays = {name: getattr(self, name)[chosen] for name in ("stay", "time", "known")}
        return replace(self, **arrays, cells=self.cells.filter(chosen), units=units)

    def quantities(self, missing_codes: list[str], unit: str | None) -> Quantities:
        """The numbers, each with the unit that its own cell names, or else its row."""
        found = read_quantities(self.cells, self.notation, missing_codes, unit)
        if self.units is None:
            return found
        names, codes = Coded.of(self.units)
        for positions in found.units.values():
            codes[positions] = -1
        units = defaultdict(list, {name: [positions] for name, positions in found.units.items()})
        for code, name in enumerate(names):
            if key(name) not in (*MISSING, "-", "none"):
                units[name.strip()].append(np.flatnonzero(codes == code))
        joined = {name: np.concatenate(parts) for name, parts in units.items()}
        return replace(found, units=dict(sorted(joined.items(), key=lambda item: (-len(item[1]), item[0]))))

    def values(self, measurement: Feature, stated: str | None = None) -> Floats:
        """The values as the model takes them. `stated` is the unit of those that name none, if not the model's own."""
        if measurement.kind != "number":
            return read_choices(self.cells, measurement.levels, measurement.missing_codes)
        found = self.quantities(measurement.missing_codes, measurement.unit)
        values = found.numbers.copy()
        for unit, positions in [*([(stated, np.arange(len(values)))] if stated else []), *found.units.items()]:
            numbers, inverse = np.unique(found.numbers[positions], return_inverse=True)
            conversion = conversion_to(measurement, unit)
            converted = [*map(conversion.apply, numbers.tolist())] if conversion else OTHER_UNIT
            values[positions] = np.where(np.isfinite(numbers), converted, numbers)[inverse]
        return values


@dataclass(frozen=True)
class Observations:
    name: str
    """The table's name, for messages."""
    measured: dict[str, Measured]
    stays: dict[str, int]
    """Each stay's number, by the key of its id."""
    clocks: set[Clock]
    notices: list[str]

    def stays_of(self, ids: pl.Series) -> Integers:
        """The numbers of these stays. Those that have no observation get one past the last."""
        texts, codes = Coded.of(ids)
        return np.array([self.stays.get(key(text), len(self.stays)) for text in texts], np.intp)[codes]


@contextmanager
def open_observations(
    path: Path, layout: Layout, reading: Reading, mapped: Mapping[str, bulk.Mapped]
) -> Iterator[tuple[Table, Layout]]:
    """The table with its layout. A FHIR bulk export becomes a long table, whose readings `mapped` helps to name."""
    if not bulk.is_export(path):
        with open_table(path, replace(reading, absent=None, names=None), [layout.id, *layout.columns]) as table:
            yield table, layout
        return
    export = bulk.read_export(path, mapped, "encounter" in layout.id.lower(), layout.zone)
    frame = pl.DataFrame(export.columns, dict.fromkeys(export.columns, pl.String))
    chunk = Chunk(frame, np.array(export.lines, np.intp), 1)
    table = Table(str(path), frame.columns, lambda: iter([chunk]), may_hold_commas=False, notices=export.notices)
    yield (
        table,
        layout.model_copy(update={"id": "stay", "columns": ["time", "name", "value", "unit"], "known": "known"}),
    )


def read_observations(table: Table, layout: Layout, decimal: Decimal | None) -> Observations:
    if len(layout.columns) not in (1, 3, 4):
        raise InputError(
            f"--layout must name the columns of {table.name}: TIME,NAME,VALUE and perhaps UNIT, or TIME alone if each "
            f"measurement has a column. Its columns are {listing(table.columns)}."
        )
    id = table.column(layout.id, "--id")
    time, *long = (table.column(name, "--layout") for name in layout.columns)
    known = table.column(layout.known, "--known") if layout.known else None
    roles = [id, time, *long, *([known] if known else [])]
    if len({*roles}) < len(roles):
        raise InputError("--id, --layout and --known must each name other columns of the observations.")
    valued = long[1:2] or [column for column in table.columns if column not in {*roles, *table.unnamed}]
    notations = find_notations(table, valued, decimal)
    codings: dict[str, Coding] = dict.fromkeys(filter(None, [id, time, known]), Coded.of_runs)
    labels, cells, rows = _read(table, codings | dict.fromkeys(long[:1], Coded.of), valued + long[2:])

    def times_in(column: str) -> Times:
        return read_times(
            labels[column], layout.times, layout.zone, lambda position: table.place(rows[position], column)
        )

    stays, stay = _keyed(labels[id])
    taken = times_in(time)
    learnt = times_in(known) if known else taken
    lacking = {id: np.isin(stay, [code for code, each in enumerate(stays) if each in MISSING])}
    lacking[time] = np.isnan(taken.seconds)
    if long:
        names, name = _keyed(labels[long[0]])
        lacking[long[0]] = np.isin(name, [code for code, each in enumerate(names) if not each])
    for column, absent in lacking.items():
        if absent.any():
            _check_filled(table, cells.filter(absent)[valued], rows[absent], column)
    unusable = np.any([*lacking.values()], axis=0)

    def measured(place: tuple[Integers, str]) -> Measured:
        positions, column = place
        units = cells[long[2]].gather(positions) if len(long) > 2 else None
        seconds = taken.seconds.take(positions)
        when_known = np.fmax(learnt.seconds[positions], seconds) if known else seconds
        return Measured(
            stay.take(positions), seconds, when_known, cells[column].gather(positions), units, notations[column]
        )

    if not long:
        places = {
            column: (np.flatnonzero(cells[column].is_not_null().to_numpy() & ~unusable), column) for column in valued
        }
    elif len(names) > MOST_NAMES:
        raise InputError(
            f"{table.name}: {long[0]} has more than {MOST_NAMES:,} names. Check --layout, or export fewer."
        )
    else:
        # The unusable rows sort after the last name.
        keys = name.astype(np.uint16)
        keys[unusable] = len(names)
        order = keys.argsort(kind="stable")
        runs = np.split(order, keys.searchsorted(np.arange(len(names), dtype=np.uint16), "right", sorter=order))
        places = {text: (run, long[1]) for text, run in zip(names.values(), runs, strict=False) if text}
    by_name = dict(zip(places, in_threads(measured, places.values()), strict=True))
    numbers = {each: number for number, each in enumerate(stays)}
    return Observations(table.name, by_name, numbers, taken.clocks | learnt.clocks, [*table.notices])


def whole(table: Table, columns: list[str]) -> tuple[pl.DataFrame, Integers]:
    """These columns, and each row's number."""
    _, cells, rows = _read(table, {}, columns)
    return cells, rows


def _read(
    table: Table, labels: Mapping[str, Coding], others: list[str]
) -> tuple[dict[str, Coded], pl.DataFrame, Integers]:
    """The `labels`, whose texts repeat, are coded while the table is being read. Also gives each row's number."""

    def part(chunk: Chunk) -> tuple[list[Coded], pl.DataFrame, Integers]:
        for position, fault in chunk.faults.items():
            raise InputError(f"{table.name}, row {chunk.rows[position]} {fault} Mend the row, or delete it.")
        cells = pl.DataFrame([chunk.cells[column] for column in others])
        return [code(chunk.cells[column]) for column, code in labels.items()], cells, chunk.rows

    coded, frames, rows = zip(*in_threads(part, table.chunks()), strict=True)
    joins: list[Callable[[], Any]] = [partial(pl.concat, frames, rechunk=True), partial(np.concatenate, rows)]
    joins += [partial(Coded.joined, parts) for parts in zip(*coded, strict=True)]
    cells, numbers, *columns = in_threads(call, joins)
    return dict(zip(labels, columns, strict=True)), cells, numbers


def _keyed(column: Coded) -> tuple[dict[str, str], Integers]:
    """Spellings that differ only in case or padding are one. Gives the first in the alphabet by key, and the codes."""
    keys, spellings = [], dict[str, str]()
    for text in column.texts:
        keys.append(folded := key(text))
        tidy = " ".join(text.split())
        spellings[folded] = min(tidy, spellings.get(folded, tidy))
    if len(spellings) == len(keys):
        return spellings, column.codes
    numbers = {each: number for number, each in enumerate(spellings)}
    return spellings, np.array([numbers[each] for each in keys], np.intp)[column.codes]


def _check_filled(table: Table, values: pl.DataFrame, rows: Integers, column: str) -> None:
    """These rows lack the column. One that has a value cannot be placed, and may be the one that matters."""
    texts = [as_text(cells).str.strip_chars().str.to_lowercase().fill_null("") for cells in values]
    filled = np.any([~text.is_in(MISSING).to_numpy() for text in texts], axis=0)
    if filled.any():
        raise InputError(
            f"{table.place(rows[filled.argmax()], column)}: the cell is empty, but the row has a value "
            f"({filled.sum():,} such rows). Fill it in, or delete the row."
        )
