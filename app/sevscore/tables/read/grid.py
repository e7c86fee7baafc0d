"""From rows of text, as a text file or a sheet holds them, to named columns."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from statistics import median

import numpy as np
import polars as pl

from sevscore.arrays import Integers
from sevscore.errors import InputError
from sevscore.names import name_key
from sevscore.tables.options import split_names
from sevscore.tables.read.labels import key
from sevscore.tables.read.numbers import read_numbers
from sevscore.tables.read.second_header import continues_header, join_header
from sevscore.tables.read.table import Chunk, check_width, listing, rows_per_chunk

Row = list[str]
HEADER_WITHIN = 100  # The header is among this many first rows.
ONE_CELL = "has 1 cell "  # The fault of a row without any separator starts with this.


@dataclass(frozen=True)
class Layout:
    top: int
    """How many rows come before the first patient's."""
    width: int
    """How many cells each row has."""
    columns: dict[int, str]
    """The names, by position. A column with neither name nor content is left out."""
    unnamed: frozenset[str]
    notices: list[str]

    @property
    def names(self) -> list[str]:
        return [*self.columns.values()]

    def chunks(self, rows: Iterable[Row], first: int, done: float) -> Iterator[Chunk]:
        """Cut consecutive rows into chunks. `first` is the number of the first row."""
        numbered = ((number, row) for number, row in enumerate(rows, first) if not is_blank(row))
        while batch := [*islice(numbered, rows_per_chunk(self.width))]:
            yield self._chunk(batch, done)

    def empty(self) -> Chunk:
        return self._chunk([], 1)

    def _chunk(self, batch: list[tuple[int, Row]], done: float) -> Chunk:
        spare = [position for position in range(self.width) if position not in self.columns]
        rows, faults = [row for _, row in batch], {}
        for position, row in enumerate(rows):
            if len(row) != self.width:
                faults[position] = (
                    f"has {len(row)} cell{'s' * (len(row) > 1)} where the table has {self.width}: "
                    "look for a separator too many or too few."
                )
            elif spare and any(row[column].strip() for column in spare):
                faults[position] = "has a cell in a column without a name: name the column, or delete the cell."
            if position in faults:
                rows[position] = row[:1] + [""] * (self.width - 1)
        cells = [*zip(*rows, strict=True)] or [()] * self.width
        frame = pl.DataFrame(
            [pl.Series(name, cells[position], pl.String).replace("", None) for position, name in self.columns.items()]
        )
        numbers: Integers = np.array([number for number, _ in batch], np.intp)
        return Chunk(frame, numbers, done, faults)


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def find_header(rows: Sequence[Row], expected: Iterable[str]) -> tuple[int, int]:
    """The header's index, and how many expected names it holds. Titles above it have fewer of them, or few cells."""
    rows, wanted = rows[:HEADER_WITHIN], set(map(name_key, expected))
    counts = [filled(row) for row in rows]
    usual = median([count for count in counts if count > 1] or [1])
    found = [
        len(wanted.intersection(map(name_key, row))) if count > usual / 2 else -1
        for row, count in zip(rows, counts, strict=True)
    ]
    best = max(found, default=-1)
    return (found.index(best), best) if best >= 0 else (0, 0)


def lay_out(name: str, rows: Sequence[Row], expected: Sequence[str], names: str | None) -> Layout:
    """The layout that a table's first rows show."""
    if all(map(is_blank, rows)):
        raise InputError(f"{name} is empty. It needs a header, then a row for each patient.")
    notices: list[str] = []
    if names is None:
        index, found = find_header(rows, expected)
        top, header, notices = _header(rows, index, set(map(key, expected)))
        if not found and _looks_like_a_patient(header):
            raise InputError(
                f"{name} seems to have no header: row {top} does not hold names. "
                f"Add a row of names, or name its {len(header)} columns with --names A,B,C."
            )
    else:
        top, header = 0, split_names(names)
    body = [row for row in rows[top:] if not is_blank(row)]
    header, fit_notices = _fit(name, header, body)
    notices += fit_notices
    body = [row for row in body if len(row) == len(header)]
    used = [position for position, title in enumerate(header) if title or any(row[position].strip() for row in body)]
    if not used:
        raise InputError(f"{name} has no named column. Add a row of names, or name its columns with --names A,B,C.")
    check_width(name, len(used))
    columns = {position: header[position] or f"column {position + 1}" for position in used}
    repeated = _unused_repeats(columns, expected)
    if repeated:
        shared = listing([*dict.fromkeys(columns[position] for position in repeated)])
        notices.append(f"Several columns are named {shared}, so none of them is a feature. Rename one to use it.")
    columns |= {position: f"{columns[position]} in column {position + 1}" for position in repeated}
    unnamed = frozenset(columns[position] for position in used if not header[position] or position in repeated)
    return Layout(top, len(header), columns, unnamed, notices)


def _header(rows: Sequence[Row], index: int, wanted: set[str]) -> tuple[int, Row, list[str]]:
    """The number of the header's last row, its names, and a notice if the row above or below is part of it."""
    above, header, below = (
        [cell.strip() for cell in rows[at]] if 0 <= at < len(rows) else [] for at in (index - 1, index, index + 1)
    )
    # A title may stand above a nameless column too, so the row above must add an expected name, or several names.
    added = [upper for upper, lower in zip(above, header, strict=False) if upper and not lower]
    if len(added) > 1 or wanted.intersection(map(key, added)):
        upper, lower, top = above, header, index + 1
    else:
        upper, lower, top = header, below, index + 2
    if not continues_header(upper, lower, rows[top:]):
        return index + 1, header, []
    return top, join_header(upper, lower, rows[top:]), [f"Rows {top - 1} and {top} are read together as the header."]


def _unused_repeats(columns: dict[int, str], expected: Sequence[str]) -> list[int]:
    """The positions of the columns that share a name which nothing asks for. `Table` refuses other repeats."""
    counts, wanted = Counter(map(key, columns.values())), set(map(key, expected))
    return [position for position, name in columns.items() if counts[key(name)] > 1 and key(name) not in wanted]


def _looks_like_a_patient(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    numbers = np.isfinite(read_numbers(pl.Series(cells, dtype=pl.String)))
    return len(set(cells)) < len(cells) or bool(numbers.sum() * 3 >= len(cells))


def _fit(name: str, header: Row, body: list[Row]) -> tuple[Row, list[str]]:
    """Make the header as wide as most rows are, where it is plain how they line up."""
    widths = Counter(map(len, body))
    width = max(widths, key=lambda width: widths[width], default=len(header))
    if width == len(header) or widths[width] <= max(len(body) / 2, widths[len(header)]):
        return header, []
    usual = [row for row in body if len(row) == width]
    shared = min(width, len(header))
    # In a few rows, an extra empty cell may as well come from a stray separator that has shifted the others.
    habit = width < len(header) or len(usual) > max(1, 0.9 * len(body))
    if habit and not any(filled(row[shared:]) for row in [header, *usual]):
        return (header + [""] * width)[:width], []
    if width == len(header) + 1 > 2 and len(usual) == len(body) > 1 and _are_row_numbers([row[0] for row in body]):
        return ["", *header], ["The header is one name short, as R writes it: the first column holds row numbers."]
    if len(usual) < 3 or len(header) in widths:
        return header, []
    raise InputError(
        f"{name} has {len(header)} column names, but its rows have {width} cells. "
        "Give each column a name, and put a cell that holds the separator in double quotes."
    )


def _are_row_numbers(cells: list[str]) -> bool:
    digits = [cell.strip() for cell in cells]
    return all(cell.isdecimal() and len(cell) < 10 for cell in digits) and all(
        a < b for a, b in pairwise(map(int, digits))
    )
