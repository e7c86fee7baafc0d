"""Excel workbooks."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from typing import IO

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from sevscore.errors import InputError
from sevscore.tables.grid import HEADER_WITHIN, Row, find_header, is_blank, lay_out
from sevscore.tables.reading import Reading
from sevscore.tables.table import LONGEST_CELL, Chunk, Table, TooLarge, listing
from sevscore.tables.text import BLOCK

MOST_UNPACKED = 1 << 30
BYTES_PER_CELL = 32  # calamine holds the whole rectangle around a sheet's cells in memory.


def read_workbook(name: str, file: IO[bytes], reading: Reading, expected: Sequence[str], most_bytes: int) -> Table:
    try:
        _check_size(name, file, min(most_bytes, MOST_UNPACKED))
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as workbook:
            rows = _rows(workbook, _choose_sheet(name, workbook, reading.sheet, expected))
    except (CalamineError, zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, EOFError):
        raise InputError(f"{name} is damaged, or is no xlsx workbook. Save the table again as xlsx or CSV.") from None
    if any(len(cell) > LONGEST_CELL for row in rows for cell in row):
        raise TooLarge(f"{name} has a cell of more than {LONGEST_CELL:,} characters. Shorten it.")
    layout = lay_out(name, rows, expected, reading.names)
    chunks: list[Chunk] = [*layout.chunks(rows[layout.top :], layout.top + 1, 1)] or [layout.empty()]
    return Table(name, layout.names, lambda: iter(chunks), unnamed=layout.unnamed, notices=layout.notices)


def _check_size(name: str, file: IO[bytes], most_bytes: int) -> None:
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{name} is a zip archive, but no xlsx workbook. Unpack it, or save it as xlsx or CSV.")
        if sum(part.file_size for part in archive.infolist()) > most_bytes:
            raise TooLarge(f"{name} unpacks to more than {most_bytes >> 20:,} MB. Split it, or save it as CSV.")
        for part in archive.infolist():
            with archive.open(part) as xml:
                corners = [*_corners(xml), (0, 0)]
            height, width = map(max, zip(*corners, strict=True))
            if height * width * BYTES_PER_CELL > most_bytes:
                raise TooLarge(
                    f"{name} has a sheet that reaches row {height:,} and column {width:,}, which is more than "
                    f"{most_bytes // BYTES_PER_CELL:,} cells. Delete stray cells, or save it as CSV."
                )


def _corners(xml: IO[bytes]) -> Iterator[tuple[int, int]]:
    """For each block of a sheet's XML, the last row and column that hold a value."""
    tail = b""
    while block := xml.read(BLOCK):
        text, tail = (tail + block).decode("latin-1"), block[-200:]
        tags = pl.Series([text]).str.extract_all(r"""\sr\s*=\s*["'][A-Za-z]{1,7}[0-9]{1,18}["'][^>/]*>""")[0]
        if len(tags):
            columns = tags.str.extract("([A-Za-z]+)[0-9]").unique()
            yield tags.str.extract("([0-9]+)").cast(pl.Int64).max(), max(map(_column_number, columns))


def _column_number(letters: str) -> int:
    return sum((int(letter, 36) - 9) * 26**place for place, letter in enumerate(reversed(letters)))


def _choose_sheet(name: str, workbook: CalamineWorkbook, asked: str | None, expected: Sequence[str]) -> str:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if asked is not None:
        names = [sheet.name for sheet in sheets]
        known = {str(number): sheet for number, sheet in enumerate(names, 1)} | {s.lower(): s for s in names}
        if asked.lower() not in known:
            raise InputError(f"{name} has no sheet {asked}. Give --sheet one of {listing(names)}.")
        return known[asked.lower()]
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(names) > 1:
        heads = {sheet: _rows(workbook, sheet, HEADER_WITHIN) for sheet in names}
        found = {sheet: find_header(rows, expected)[1] for sheet, rows in heads.items() if not all(map(is_blank, rows))}
        names = [sheet for sheet in found if found[sheet] == max(found.values())] or names[:1]
    if len(names) != 1:
        raise InputError(f"{name} has several sheets that may be the table: {listing(names)}. Choose with --sheet.")
    return names[0]


def _rows(workbook: CalamineWorkbook, name: str, most: int | None = None) -> list[Row]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    rows = [[*map(_text, row)] for row in sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)]
    # A cell that is merged downwards, such as a patient's id, holds for each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]
    return rows


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell)
