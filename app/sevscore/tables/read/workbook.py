"""Excel workbooks, xlsx and xls."""

import zipfile
import zlib
from collections.abc import Sequence
from datetime import datetime, time
from functools import cache
from typing import IO
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum
from xlrd import XLRDError
from xlrd.compdoc import CompDocError

from sevscore.errors import InputError
from sevscore.tables.options import Reading
from sevscore.tables.read.grid import HEADER_WITHIN, Row, find_header, is_blank, lay_out
from sevscore.tables.read.packing import ZIP, first_bytes
from sevscore.tables.read.table import LONGEST_CELL, SeveralSheets, Table, TooLarge, listing
from sevscore.tables.read.workbook_checks import check_workbook
from sevscore.tables.read.workbook_display import Display, as_shown, xls_display, xlsx_display

_DAMAGE = (
    *(CalamineError, XLRDError, CompDocError, ParseError, zipfile.BadZipFile, zlib.error),
    *(RuntimeError, EOFError, ValueError, LookupError),
)


def read_workbook(name: str, file: IO[bytes], reading: Reading, expected: Sequence[str], most_bytes: int) -> Table:
    is_xlsx = first_bytes(file).startswith(ZIP)
    try:
        if is_xlsx:
            check_workbook(name, file, most_bytes)
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _choose_sheet(name, workbook, reading.sheet, expected)
            display = xlsx_display(name, file, sheet) if is_xlsx else xls_display(file, sheet)
            rows = _rows(workbook, sheet, display)
    except InputError:
        raise
    except _DAMAGE:
        cause = "is no xlsx workbook" if is_xlsx else "is password-protected"
        raise InputError(f"{name} is damaged, or {cause}. Save the table again as xlsx or CSV.") from None
    if any(len(cell) > LONGEST_CELL for row in rows for cell in row):
        raise TooLarge(f"{name} has a cell of more than {LONGEST_CELL:,} characters. Shorten it.")
    layout = lay_out(name, rows, expected, reading.names)
    chunks = cache(lambda: [*layout.chunks(rows[layout.top :], layout.top + 1, 1)] or [layout.empty()])
    hidden = [str(row) for row in display.hidden if layout.top < row <= len(rows) and not is_blank(rows[row - 1])]
    notices = [f"Hidden or filtered rows are read like the others: row {listing(hidden)}."] if hidden else []
    return Table(name, layout.names, lambda: iter(chunks()), unnamed=layout.unnamed, notices=layout.notices + notices)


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
        heads = {sheet: _rows(workbook, sheet, Display(), HEADER_WITHIN) for sheet in names}
        found = {sheet: find_header(rows, expected)[1] for sheet, rows in heads.items() if not all(map(is_blank, rows))}
        names = [sheet for sheet in found if found[sheet] == max(found.values())] or names[:1]
    if len(names) != 1:
        message = f"{name} has several sheets that may be the table: {listing(names)}. Choose with --sheet."
        raise SeveralSheets(message, names)
    return names[0]


def _rows(workbook: CalamineWorkbook, name: str, display: Display, most: int | None = None) -> list[Row]:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    values = sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)
    rows = [[*map(_text, row)] for row in values]
    for (top, left), number_format in display.formats.items():
        value = values[top][left] if top < len(values) and left < len(values[top]) else None
        if isinstance(value, int | float) and not isinstance(value, bool):
            rows[top][left] = as_shown(value, number_format)
    # A cell that is merged downwards, such as a patient's id, holds for each of its rows.
    filled_to: dict[int, int] = {}
    for (top, left), (bottom, _) in sorted(sheet.merged_cell_ranges or ()):
        if filled_to.get(left, -1) < top < len(rows) and left < len(rows[top]):
            filled_to[left] = bottom
            for row in rows[top + 1 : bottom + 1]:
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
