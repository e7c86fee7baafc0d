"""The one way in for a table. Its first bytes tell its format, whatever the file is called."""

import io
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from sevscore.errors import InputError
from sevscore.tables.options import Reading, split_names
from sevscore.tables.read.delimited import SEPARATORS, read_delimited
from sevscore.tables.read.footers import name_footers, without_footer
from sevscore.tables.read.json_lines import read_json_lines
from sevscore.tables.read.packing import ZIP, first_bytes, is_packed, unpack
from sevscore.tables.read.parquet import read_parquet
from sevscore.tables.read.statistical import READERS, read_statistical
from sevscore.tables.read.table import Table, TooLarge
from sevscore.tables.read.text import Text

STANDARD_INPUT = Path("-")
# A packed file may unpack to the greater of these: a size, and a multiple of its own.
ALWAYS_UNPACKED, MOST_PACKING = 512 << 20, 200
# Empty cells pack to almost nothing, yet each costs work, so their number has such a pair of limits too.
CELLS_ALWAYS_READ, MOST_CELLS_PER_BYTE = 32_000_000, 100
# Finding where a footer starts takes one more pass. In a larger file, its rows are refused by number.
FOOTER_SOUGHT_WITHIN = 4 << 20

XLS, PARQUET = b"\xd0\xcf\x11\xe0", b"PAR1"
UNREAD_FORMATS = {
    b"%PDF": "a PDF",
    b"**COMPRESSED**": "a SAS CPORT file",
    b"ARROW1": "an Arrow file",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard",
    b"\xfd7zXZ": "packed with xz",
    b"BZh9": "packed with bzip2",
}


@contextmanager
def open_table(path: Path, reading: Reading, expected: Sequence[str]) -> Iterator[Table]:
    """Open a file, or standard input for `-`. The names that are expected in it help to find its header."""
    with ExitStack() as stack:
        piped = path == STANDARD_INPUT
        name = "standard input" if piped else str(path)
        file: IO[bytes] = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
        if piped or not path.is_file():
            # A table is read more than once, and a pipe cannot be.
            copy = stack.enter_context(TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        size = file.seek(0, io.SEEK_END)
        most_bytes = max(ALWAYS_UNPACKED, MOST_PACKING * size)
        most_cells = max(CELLS_ALWAYS_READ, MOST_CELLS_PER_BYTE * size)
        if is_packed(file):
            file = unpack(name, file, stack.enter_context(TemporaryFile()), most_bytes)
        yield read_table(name, file, reading, expected, most_bytes, most_cells, local=True)


def read_table(
    name: str,
    file: IO[bytes],
    reading: Reading,
    expected: Sequence[str],
    most_bytes: int,
    most_cells: int,
    local: bool = False,
) -> Table:
    """`most_bytes` limits what a binary file unpacks to. `most_cells` limits a text file, empty cells included.

    A table that is not `local` came in a request. It must have a format whose cost can be bounded, and it keeps its
    footer as refused rows, because an answer has no place for a notice.
    """
    start = first_bytes(file)
    is_small = file.seek(0, io.SEEK_END) <= FOOTER_SOUGHT_WITHIN
    statistical = next((reader for pattern, reader in READERS.items() if re.match(pattern, start)), None)
    if not local and (statistical or start.startswith((PARQUET, XLS))):
        what = "An SPSS, Stata or SAS file" if statistical else "Parquet"
        what = "An old (xls) or password-protected workbook" if start.startswith(XLS) else what
        raise InputError(f"{what} is not taken over HTTP. Send CSV or xlsx, or use `sevscore score`.")
    for mark, what in UNREAD_FORMATS.items():
        if start.startswith(mark):
            raise InputError(f"{name} is {what}. Save the table as CSV, xlsx or Parquet.")

    def without_totals(grid: Table) -> Table:
        named = name_footers(grid, expected)
        return without_footer(named) if local and is_small else named

    if statistical:
        table = read_statistical(name, file, statistical, reading.encoding, most_bytes)
    elif start.startswith(PARQUET):
        table = read_parquet(name, file)
    elif start.startswith((ZIP, XLS)):
        from sevscore.tables.read.workbook import read_workbook

        table = without_totals(read_workbook(name, file, reading, expected, most_bytes))
    else:
        text = Text(name, file, reading.encoding)
        is_json = text.opening.startswith(('{"', "{}", "[{"))
        if text.size > most_cells:
            _check_cells(text, reading, most_cells)
        table = read_json_lines(text) if is_json else without_totals(read_delimited(text, reading, expected))
        table = replace(table, notices=[*text.notices, *table.notices])
    return replace(table, absent=split_names(reading.absent or ""))


def _check_cells(text: Text, reading: Reading, most_cells: int) -> None:
    """Count whatever may end a cell, which is far quicker than reading the cells."""
    marks = {*SEPARATORS, "\n", reading.separator or ","}
    cells = 0
    for block in text.blocks():
        cells += sum(block.count(mark) for mark in marks if mark in block)
        if cells > most_cells:
            raise TooLarge(f"{text.name} has more than {most_cells:,} cells. Delete unused columns, or split it.")
