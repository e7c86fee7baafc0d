"""A table of any format, as the rest of the product sees it, and the limits on its size."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from sevscore.arrays import Integers
from sevscore.errors import NAME_LENGTH_SHOWN, InputError
from sevscore.names import name_key, near_miss
from sevscore.tables.read.labels import key

MOST_COLUMNS = 5_000
LONGEST_CELL = 131_072  # Characters; also the limit of Python's csv module.
CELLS_PER_CHUNK = 1_000_000


class TooLarge(InputError):
    """A table past one of the stated limits."""


class SeveralSheets(InputError):
    """A workbook in which each of the `sheets` may be the table."""

    def __init__(self, message: str, sheets: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.sheets = sheets


@dataclass(frozen=True)
class Chunk:
    cells: pl.DataFrame
    rows: Integers
    """Each row's number, as a spreadsheet would show it."""
    done: float
    """The share of the table that has been read."""
    faults: dict[int, str] = field(default_factory=dict)
    """By position, what is wrong with a row that cannot be cut into cells. Only its first cell is kept."""

    def split(self, most_rows: int) -> Iterator["Chunk"]:
        for start in range(0, max(len(self.rows), 1), most_rows):
            faults = {at - start: self.faults[at] for at in range(start, start + most_rows) if at in self.faults}
            yield Chunk(self.cells.slice(start, most_rows), self.rows[start : start + most_rows], self.done, faults)


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    chunks: Callable[[], Iterator[Chunk]]
    """Each call reads the table from its start, and gives at least one chunk."""
    may_hold_commas: bool = True
    """False spares the search for decimal commas."""
    points_are_decimal: bool = True
    """The format stores numbers as numbers, so 1.234 is never a thousand and more."""
    suggests_decimal_commas: bool = False
    unnamed: frozenset[str] = frozenset()
    notices: Sequence[str] = ()
    absent: Sequence[str] = ()
    """The features for which the user says that the table has no column."""
    matched: Mapping[str, str] = field(default_factory=dict)
    """By feature, the column that the user says holds it."""

    def __post_init__(self) -> None:
        check_width(self.name, len(self.columns))
        seen: dict[str, int] = {}
        for position, column in enumerate(self.columns, 1):
            if column.startswith("^") and column.endswith("$"):  # polars would take it for a pattern.
                raise InputError(f"{self.name}: column {position}'s name may not stand between ^ and $. Rename it.")
            if (first := seen.setdefault(key(column), position)) != position:
                raise InputError(
                    f"{self.name}: columns {first} and {position} are both named {shorten(column)}. "
                    "Rename or delete one."
                )

    def find(self, name: str) -> str | None:
        """The column of this name, or else the only one that differs in spaces, hyphens, underscores or accents."""
        for form in (key, name_key):
            wanted = form(name)
            found = [column for column in self.columns if form(column) == wanted]
            if len(found) == 1:
                return found[0]
        return None

    def column(self, name: str, asked_by: str) -> str:
        if column := self.find(name):
            return column
        near = similar_column(name, self.columns)
        cure = f"Did you mean {near}?" if near else f"Its columns are {listing(self.columns)}."
        raise InputError(f"{self.name} has no column {name}, which {asked_by} names. {cure}")

    def place(self, row: int, column: str | None = None) -> str:
        return f"{self.name}, row {row}" + (f", column {column}" if column else "")


def check_width(name: str, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise TooLarge(f"{name} has more than {MOST_COLUMNS:,} columns. Export only those that are needed.")


def rows_per_chunk(columns: int) -> int:
    return CELLS_PER_CHUNK // max(columns, 8)


def similar_column(name: str, columns: Iterable[str]) -> str | None:
    """A column that may be this one, shortened for a message. Among many columns, a loose match would mislead."""
    near = near_miss(name, columns, cutoff=0.74)
    return shorten(near) if near else None


def shorten(name: str) -> str:
    return name if len(name) <= NAME_LENGTH_SHOWN else name[:NAME_LENGTH_SHOWN] + "…"


def listing(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(map(shorten, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
