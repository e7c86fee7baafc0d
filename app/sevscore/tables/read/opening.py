"""The one way in for a table. Its first bytes tell its format, whatever the file is called."""

import gzip
import io
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from sevscore.errors import InputError
from sevscore.tables.options import Reading, split_names
from sevscore.tables.read.delimited import SEPARATORS, read_delimited
from sevscore.tables.read.json_lines import read_json_lines
from sevscore.tables.read.parquet import read_parquet
from sevscore.tables.read.table import Table, TooLarge
from sevscore.tables.read.text import BLOCK, Text

STANDARD_INPUT = Path("-")
# A packed file may unpack to the greater of these: a size, and a multiple of its own.
ALWAYS_UNPACKED, MOST_PACKING = 512 << 20, 200
# Empty cells pack to almost nothing, yet each costs work, so their number has such a pair of limits too.
CELLS_ALWAYS_READ, MOST_CELLS_PER_BYTE = 32_000_000, 100

GZIP, ZIP, PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1"
UNREAD_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old (xls) or password-protected workbook",
    b"%PDF": "a PDF",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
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
        if _starts(file, GZIP):
            file = unpack(name, file, stack.enter_context(TemporaryFile()), most_bytes)
        yield read_table(name, file, reading, expected, most_bytes, most_cells)


def unpack(name: str, packed: IO[bytes], target: IO[bytes], most_bytes: int) -> IO[bytes]:
    packed.seek(0)
    try:
        with gzip.open(packed) as source:
            while block := source.read(BLOCK):
                if target.tell() + len(block) > most_bytes:
                    raise TooLarge(f"{name} unpacks to more than {most_bytes >> 20:,} MB. Unpack or split it first.")
                target.write(block)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{name} is a damaged or incomplete gzip file. Pack or copy it again.") from None
    return target


def read_table(
    name: str,
    file: IO[bytes],
    reading: Reading,
    expected: Sequence[str],
    most_bytes: int,
    most_cells: int,
) -> Table:
    """`most_bytes` limits an unpacked workbook. `most_cells` limits a text file, and counts empty cells too."""
    table = _read_format(name, file, reading, expected, most_bytes, most_cells)
    return replace(table, absent=split_names(reading.absent or ""))


def _read_format(
    name: str, file: IO[bytes], reading: Reading, expected: Sequence[str], most_bytes: int, most_cells: int
) -> Table:
    if _starts(file, ZIP):
        from sevscore.tables.read.workbook import read_workbook

        return read_workbook(name, file, reading, expected, most_bytes)
    if _starts(file, PARQUET):
        return read_parquet(name, file)
    for start, what in UNREAD_FORMATS.items():
        if _starts(file, start):
            raise InputError(f"{name} is {what}. Save the table as CSV, xlsx or Parquet.")
    text = Text(name, file, reading.encoding)
    if text.size > most_cells:
        _check_cells(text, reading, most_cells)
    opening = "".join(next(text.blocks(100), "")[:200].split())
    if opening.startswith(('{"', "{}", "[{")):
        return read_json_lines(text)
    return read_delimited(text, reading, expected)


def _check_cells(text: Text, reading: Reading, most_cells: int) -> None:
    """Count whatever may end a cell, which is far quicker than reading the cells."""
    marks = {*SEPARATORS, "\n", reading.separator or ","}
    cells = 0
    for block in text.blocks():
        cells += sum(block.count(mark) for mark in marks if mark in block)
        if cells > most_cells:
            raise TooLarge(f"{text.name} has more than {most_cells:,} cells. Delete unused columns, or split it.")


def _starts(file: IO[bytes], start: bytes) -> bool:
    file.seek(0)
    return file.read(len(start)) == start
