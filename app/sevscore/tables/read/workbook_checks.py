"""What must be known of a workbook before calamine reads it.

A few kilobytes can stand for gigabytes.
"""

import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

from sevscore.errors import InputError
from sevscore.tables.read.packing import WORKBOOK_PART
from sevscore.tables.read.table import TooLarge
from sevscore.tables.read.text import BLOCK

MOST_UNPACKED = 1 << 30
BYTES_PER_CELL = 32  # calamine holds the whole rectangle around a sheet's cells, and a copy of each cell's text.

_FILLED_CELL = r"""\sr\s*=\s*["'][A-Za-z]{1,7}[0-9]{1,18}["'][^>/]*>"""
_SHARED_TEXT = r"""\st\s*=\s*["']s["'][^>/]*>\s*<(\w+:)?v>[0-9]{1,18}"""


def check_workbook(name: str, file: IO[bytes], most_bytes: int) -> None:
    most_bytes = min(most_bytes, MOST_UNPACKED)
    too_large = TooLarge(f"{name} unpacks to more than {most_bytes >> 20:,} MB. Split it, or save it as CSV.")
    with zipfile.ZipFile(file) as archive:
        if WORKBOOK_PART not in archive.namelist():
            raise InputError(f"{name} is a zip archive, but no xlsx workbook. Unpack it, or save it as xlsx or CSV.")
        parts = archive.infolist()
        if sum(part.file_size for part in parts) > most_bytes:
            raise too_large
        shared = b"".join(archive.read(part) for part in parts if part.filename.lower().endswith("sharedstrings.xml"))
        lengths = np.array([*map(len, shared.split(b"si>")[1::2]), 0])
        for part in parts:
            height = width = text = 0
            for xml in _blocks(archive, part):
                cells = xml.str.extract_all(_FILLED_CELL)[0]
                height = max([height, *cells.str.extract("([0-9]+)").cast(pl.Int64).top_k(1)])
                width = max([width, *map(column_number, cells.str.extract("([A-Za-z]+)[0-9]").unique())])
                uses = xml.str.extract_all(_SHARED_TEXT)[0].str.extract("([0-9]+)$").cast(pl.Int64)
                text += lengths.take(uses.to_numpy(), mode="clip").sum()
            if text > most_bytes:
                raise too_large
            if height * width * BYTES_PER_CELL > most_bytes:
                raise TooLarge(
                    f"{name} has a sheet that reaches row {height:,} and column {width:,}, which is more than "
                    f"{most_bytes // BYTES_PER_CELL:,} cells. Delete stray cells, or save it as CSV."
                )


def _blocks(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[pl.Series]:
    """They overlap, so that no tag is cut in two."""
    with archive.open(part) as xml:
        tail = b""
        while block := xml.read(BLOCK):
            yield pl.Series([(tail + block).decode("latin-1")])
            tail = block[-200:]


def column_number(letters: str) -> int:
    return sum((int(letter, 36) - 9) * 26**place for place, letter in enumerate(reversed(letters)))
