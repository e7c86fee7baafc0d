"""CSV and TSV. polars reads each block in which every row is regular; Python's csv module reads the others."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import StringIO
from itertools import islice

import numpy as np
import polars as pl

from sevscore.errors import InputError
from sevscore.tables.options import Reading
from sevscore.tables.read.grid import HEADER_WITHIN, Layout, Row, find_header, lay_out
from sevscore.tables.read.labels import all_begin_with
from sevscore.tables.read.table import CELLS_PER_CHUNK, LONGEST_CELL, MOST_COLUMNS, Chunk, Table, TooLarge
from sevscore.tables.read.text import Text
from sevscore.threads import in_threads

SEPARATORS = "\t;|,"  # Commas come last, because they also stand in numbers and in prose.
SAMPLE = 1 << 20  # The layout is judged from this many characters.
SAMPLE_ROWS = 2_000


def read_delimited(text: Text, reading: Reading, expected: Sequence[str]) -> Table:
    sample = next(text.blocks(SAMPLE), "")
    separator = _given_separator(reading.separator) or _find_separator(sample, expected)
    rows = _sample_rows(sample, separator, SAMPLE_ROWS)
    if len(sample) >= SAMPLE and len(rows) > 2:
        rows.pop()  # The sample may end inside it.
    if (sample and not rows) or any(len(row) > 4 * MOST_COLUMNS for row in rows):
        raise TooLarge(f"{text.name} has over {MOST_COLUMNS:,} columns, or a cell of over {LONGEST_CELL:,} characters.")
    layout = lay_out(text.name, rows, expected, reading.names)
    return Table(
        text.name,
        layout.names,
        lambda: _Reader(text, separator, layout).chunks(),
        may_hold_commas=separator == ";" or text.holds_commas_in_numbers(only_in_quotes=separator == ","),
        points_are_decimal=False,
        suggests_decimal_commas=separator != ",",
        unnamed=layout.unnamed,
        notices=layout.notices,
    )


def _given_separator(option: str | None) -> str | None:
    if option in ("tab", "\\t"):
        return "\t"
    if option is not None and (len(option) != 1 or not option.isascii() or option in '"\r\n'):
        raise InputError("--separator takes one character, such as ';', or the word tab.")
    return option


def _find_separator(sample: str, expected: Sequence[str]) -> str:
    """The one that brings out the most expected names, and then the most cells in rows of one width."""

    def merit(separator: str) -> tuple[int, int]:
        rows = [row[:MOST_COLUMNS] for row in _sample_rows(sample, separator, HEADER_WITHIN)]
        cells: Counter[int] = Counter()
        for row in rows:
            cells[len(row)] += sum(not any(other in cell for other in "\t;|") for cell in row) * (len(row) > 1)
        return find_header(rows, expected)[1], max(cells.values(), default=0)

    return max([separator for separator in SEPARATORS if separator in sample] or ",", key=merit)


def _sample_rows(sample: str, separator: str, most: int) -> list[Row]:
    rows: list[Row] = []
    with suppress(csv.Error):
        rows.extend(islice(csv.reader(StringIO(sample), delimiter=separator, skipinitialspace=True), most))
    return rows


class _Reader:
    """One pass over the file."""

    def __init__(self, text: Text, separator: str, layout: Layout) -> None:
        self._text, self._separator, self._layout = text, separator, layout
        # The first block starts with the header. The others are parsed ahead, in the hope that they start with a row.
        blocks = text.blocks()
        self._lines = StringIO(next(blocks, ""))
        """What is left of the current block."""
        self._blocks = in_threads(self._parsed, blocks)
        self._count = 0
        """How many rows have been read."""

    def chunks(self) -> Iterator[Chunk]:
        for _ in islice(self._rows(), self._layout.top):
            pass
        yielded = False
        while parsed := self._next_block():
            (block, cells), first = parsed, self._count + 1
            if cells is not None:
                self._count += len(cells)
                chunks = iter([_without_blank_rows(cells, first, self._text.done)])
            else:
                self._lines = StringIO(block)
                chunks = self._layout.chunks(self._rows(), first, self._text.done)
            for chunk in chunks:
                yielded = True
                yield chunk
        if not yielded:
            yield self._layout.empty()

    def _next_block(self) -> tuple[str, pl.DataFrame | None] | None:
        rest = self._lines.read()
        return self._parsed(rest) if rest else next(self._blocks, None)

    def _parsed(self, block: str) -> tuple[str, pl.DataFrame | None]:
        return block, self._regular(block)

    def _regular(self, block: str) -> pl.DataFrame | None:
        """The block's cells, if every row has the table's width and every quotation mark is where it belongs."""
        layout, separator = self._layout, self._separator
        data = block.encode()
        raw = np.frombuffer(data, np.uint8)
        separators, ends = raw == ord(separator), raw == ord("\n")
        if '"' in block:
            mark = f"\\x{ord(separator):02x}"
            cell = f'("([^"]|"")*"|[^"\\n{mark}]*)'
            if not pl.Series([block]).str.contains(f"^({cell}[\\n{mark}])*{cell}$").item():
                return None
            unquoted = ~np.logical_xor.accumulate(raw == ord('"'))
            separators, ends = separators & unquoted, ends & unquoted
        # polars pads a short row but refuses a long one, so the right total means that each row is right.
        height = np.count_nonzero(ends) + (not block.endswith("\n"))
        empty_lines = np.count_nonzero(ends[1:] & ends[:-1]) + ends[0]
        if np.count_nonzero(separators) != (height - empty_lines) * (layout.width - 1) or layout.width == 1:
            return None
        if empty_lines * layout.width > len(data) + CELLS_PER_CHUNK:
            return None  # polars would make a full row of each empty line.
        schema = {str(position): pl.String for position in range(layout.width)}
        try:
            # Under a header, polars cannot take the block's first bytes for a mark of encoding or of packing.
            cells = pl.read_csv(f"{separator.join(schema)}\n".encode() + data, separator=separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        spare = [cells[:, position] for position in range(layout.width) if position not in layout.columns]
        if len(cells) != height or any(column.null_count() < height for column in spare):
            return None
        # A cell that is too long would cover a whole stretch of half that length in which no row ends.
        has_long_rows = not np.logical_or.reduceat(ends, np.arange(0, len(ends), LONGEST_CELL // 2)).all()
        if has_long_rows and max(cells.select(pl.all().str.len_bytes().max().fill_null(0)).row(0)) > LONGEST_CELL:
            return None
        return pl.DataFrame([cells[:, position].alias(name) for position, name in layout.columns.items()])

    def _rows(self) -> Iterator[Row]:
        """The rows that begin in the current block. The last may reach into the next, which then becomes current."""
        taken: list[str] = []

        def lines() -> Iterator[str]:
            while True:
                if line := self._lines.readline():
                    taken.append(line)
                    yield line
                elif taken and (parsed := next(self._blocks, None)):
                    self._lines = StringIO(parsed[0])
                else:
                    return

        try:
            for row in csv.reader(lines(), delimiter=self._separator, skipinitialspace=True):
                if len(taken) > 1:
                    # Unless its quotation marks are exact, a row of several lines has swallowed other patients.
                    next(csv.reader(taken, delimiter=self._separator, skipinitialspace=True, strict=True))
                taken.clear()
                self._count += 1
                yield row
        except csv.Error:
            raise InputError(
                f"{self._text.name}, row {self._count + 1}: a quotation mark is not closed, or a cell has more than "
                f"{LONGEST_CELL:,} characters. Close the quotation, or shorten the cell."
            ) from None


def _without_blank_rows(cells: pl.DataFrame, first: int, done: float) -> Chunk:
    rows = np.arange(first, first + len(cells))
    if all_begin_with(cells.to_series(), "!", "~"):
        return Chunk(cells, rows, done)
    blank = np.arange(len(cells))
    for column in cells:
        suspects = column if len(blank) == len(cells) else column.gather(blank)
        blank = blank[(suspects.str.strip_chars_start() == "").fill_null(True).to_numpy()]
        if not len(blank):
            return Chunk(cells, rows, done)
    kept = np.delete(np.arange(len(cells)), blank)
    return Chunk(cells[kept], rows[kept], done)
