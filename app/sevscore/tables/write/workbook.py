"""Writing a table as an Excel workbook."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

import polars as pl
from rustpy_xlsxwriter import write_worksheet

from sevscore.errors import InputError
from sevscore.tables.read.labels import as_text

# Excel's limits are the rows of a sheet, the characters of a cell and the digits of a number.
SHEET_ROWS, SHEET_CELL, SHEET_DIGITS = 1_048_576, 32_767, 15


def write_xlsx(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write in memory alone. Each frame is drawn when its turn comes, so their source can stop the work."""
    _write(_checked(frames), file, in_memory=True)


def write_large_xlsx(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write by way of an unnamed temporary file. A table that no sheet can hold is refused before the slow part."""
    checked = list(_checked(frames))
    try:
        _write(iter(checked), file, in_memory=False)
    except (KeyboardInterrupt, SystemExit, OSError):
        raise
    except BaseException:  # On a full disk the library panics, and that is no `Exception`.
        raise OSError("The workbook's temporary file cannot be written. Make room in TMPDIR") from None


def _write(frames: Iterator[pl.DataFrame], file: IO[bytes], in_memory: bool) -> None:
    first = next(frames)
    # Given row by row, the library lets other threads and signals in. It takes the header from the first row.
    rows = chain.from_iterable(frame.iter_rows(named=True) for frame in chain([first], frames))
    first_row = next(rows, None)
    packed = io.BytesIO()
    write_worksheet(
        chain([first_row], rows) if first_row else first,
        packed,
        sheet_name="scored",
        freeze_row=1,
        bold_headers=True,
        autofilter=True,
        column_widths=[min(max(len(name) + 4, 12), 40) for name in first.columns],
        dedupe_strings=in_memory,
    )
    file.write(packed.getbuffer())


def _checked(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    height = 1
    for frame in frames:
        height += len(frame)
        if height > SHEET_ROWS:
            raise InputError(f"A sheet holds {SHEET_ROWS - 1:,} patients at most. Write .csv or .parquet instead.")
        yield pl.DataFrame([*map(_for_sheet, frame)])


def _for_sheet(column: pl.Series) -> pl.Series:
    """Numbers that a spreadsheet can hold stay numbers. All else is text, which it neither runs nor rounds."""
    if column.dtype.is_numeric() and (column.cast(pl.Float64).abs() < 10**SHEET_DIGITS).all():
        return column.cast(pl.Float64)
    text = as_text(column)
    if (text.str.len_chars() > SHEET_CELL).any():
        raise InputError(f"{column.name} has a text too long for a sheet's cell. Write .csv or .parquet instead.")
    return text
