"""A whole table in memory, with each row's number for messages."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from sevscore.arrays import Flags, Integers
from sevscore.artifact.measurements import named
from sevscore.errors import InputError
from sevscore.tables.options import Reading
from sevscore.tables.read.labels import as_text, key, missing_keys
from sevscore.tables.read.opening import open_table
from sevscore.tables.read.table import Chunk, Table, shorten
from sevscore_training.intake.packing import pack, unpack

CELLS_PER_PART = 8_000_000


@dataclass(frozen=True)
class Labels:
    """A column read as text. Spellings that differ only in case or padding are one label."""

    names: list[str]
    """Each label's commonest spelling, from the commonest label down."""
    codes: Integers
    """(rows,) indices into the names; -1 where the cell is missing."""

    @property
    def counts(self) -> Integers:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))

    def tally(self, chosen: Sequence[int] | None = None, most: int = 20) -> str:
        counts = self.counts
        indices = range(len(self.names)) if chosen is None else chosen
        shown = [f'"{shorten(self.names[index])}" ({counts[index]:,})' for index in indices[:most]]
        return ", ".join(shown) + (f" and {len(indices) - most:,} more" if len(indices) > most else "")


@dataclass(frozen=True)
class Sheet:
    source: Table
    parts: list[dict[str, bytes]]
    """Runs of rows, each with its columns packed."""
    numbers: list[Integers]
    """Each part's row numbers."""
    kept: Flags
    """This marks the rows that are kept, among those of all the parts."""

    @classmethod
    def load(cls, path: Path, reading: Reading, expected: Sequence[str]) -> Self:
        with open_table(path, reading, expected) as table:
            return cls.of(table)

    @classmethod
    def of(cls, table: Table) -> Self:
        parts, numbers = [], []
        for run in _runs(table):
            parts.append({column.name: pack(column) for column in pl.concat(chunk.cells for chunk in run)})
            numbers.append(np.concatenate([chunk.rows for chunk in run]))
        count = sum(map(len, numbers))
        if not count:
            raise InputError(f"{table.name} has a header but no patients. Add a row for each.")
        return cls(table, parts, numbers, np.ones(count, bool))

    @property
    def table(self) -> Table:
        return replace(self.source, chunks=self._chunks)

    def _chunks(self) -> Iterator[Chunk]:
        kept_by_part = np.split(self.kept, np.cumsum([*map(len, self.numbers)])[:-1])
        for part, numbers, kept in zip(self.parts, self.numbers, kept_by_part, strict=True):
            cells = pl.DataFrame({name: unpack(packed) for name, packed in part.items()})
            yield Chunk(cells.filter(kept), numbers[kept], 1)

    @property
    def rows(self) -> Integers:
        return np.concatenate(self.numbers)[self.kept]

    def __len__(self) -> int:
        return int(self.kept.sum())

    def __getitem__(self, column: str) -> pl.Series:
        return pl.concat([unpack(part[column]) for part in self.parts]).alias(column).filter(self.kept)

    def keep(self, rows: Flags) -> Self:
        kept = self.kept.copy()
        kept[self.kept] = rows
        return replace(self, kept=kept)

    def with_column(self, name: str, cells: pl.Series) -> Self:
        """The sheet with one more column. No row may have been left out yet."""
        starts = np.cumsum([0, *map(len, self.numbers)]).tolist()
        runs = zip(self.parts, pairwise(starts), strict=True)
        parts = [part | {name: pack(cells[start:end])} for part, (start, end) in runs]
        return replace(self, source=replace(self.source, columns=[*self.source.columns, name]), parts=parts)

    def first(self, rows: Flags, column: str) -> str:
        """Where the first of these rows is."""
        return self.source.place(self.rows[rows.argmax()], column)

    def labels(self, column: str, missing_codes: Sequence[str] = (), kept: Sequence[str] = ()) -> Labels:
        """`kept` are labels that would otherwise mean a missing value."""
        text = as_text(self[column]).alias("text")
        missing = missing_keys(missing_codes).keys() - map(key, kept)
        spellings = text.drop_nulls().value_counts().sort("count", "text", descending=[True, False])["text"]
        if "Na" in spellings and sum(bool(named(spelling)) for spelling in spellings[:100]) > 1:
            missing.discard("na")  # Among the names of other measurements, it is sodium.
        indices: dict[str, int] = {}
        names: list[str] = []
        codes = []
        for spelling in spellings.to_list():
            folded = key(spelling)
            if folded not in missing and folded not in indices:
                indices[folded] = len(names)
                names.append(" ".join(spelling.split()))
            codes.append(indices.get(folded, -1))
        return Labels(names, text.replace_strict(spellings, codes, default=-1, return_dtype=pl.Int64).to_numpy())


def _runs(table: Table) -> Iterator[list[Chunk]]:
    run: list[Chunk] = []
    for chunk in table.chunks():
        for position, fault in chunk.faults.items():
            # Nothing can be learnt from such a row, and leaving it out unasked would change the model.
            raise InputError(f"{table.name}, row {chunk.rows[position]} {fault} Mend the row, or delete it.")
        if sum(len(earlier.rows) for earlier in run) * len(table.columns) > CELLS_PER_PART:
            yield run
            run = []
        run.append(chunk)
    yield run


def in_natural_order(labels: Iterable[str]) -> list[str]:
    """Alphabetical, but with 9 before 10. The order of a file's rows then has no say in a model."""
    return sorted(labels, key=lambda label: (re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), key(label)), label))
