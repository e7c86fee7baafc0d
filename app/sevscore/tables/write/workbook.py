"""Writing a table as an Excel workbook."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain
from tempfile import TemporaryDirectory
from typing import IO

import polars as pl

from sevscore.errors import InputError
from sevscore.tables.read.labels import as_text

# Excel's limits are the rows of a sheet, the characters of a cell and the digits of a number.
SHEET_ROWS, SHEET_CELL, SHEET_DIGITS = 1_048_576, 32_767, 15


def write_xlsx(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write in memory alone. Each frame is drawn when its turn comes, so their source can stop the work."""
    _write(_checked(frames), file, {"in_memory": True})


def write_large_xlsx(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Write by way of a private folder. A table that no sheet can hold is refused before the slow part begins."""
    checked = list(_checked(frames))
    with TemporaryDirectory() as folder:
        _write(iter(checked), file, {"constant_memory": True, "use_zip64": True, "tmpdir": folder})


def _write(frames: Iterator[pl.DataFrame], file: IO[bytes], options: dict[str, object]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    first = next(frames)
    packed = io.BytesIO()
    # A `with` block would finish the workbook even after an error or a signal.
    workbook = Workbook(packed, options)
    sheet, bold = workbook.add_worksheet("scored"), workbook.add_format({"bold": True})
    sheet.freeze_panes(1, 0)
    for column, name in enumerate(first.columns):
        sheet.set_column(column, column, min(max(len(name) + 4, 12), 40))
        sheet.write_string(0, column, name, bold)
    number = 0
    for frame in chain([first], frames):
        for row in frame.iter_rows():
            number += 1
            for column, cell in enumerate(row):
                if cell is not None:
                    (sheet.write_string if isinstance(cell, str) else sheet.write_number)(number, column, cell)
    sheet.autofilter(0, 0, number, first.width - 1)
    try:
        workbook.close()
    except FileCreateError as error:
        raise OSError(str(error)) from None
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
