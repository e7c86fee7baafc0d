"""What a spreadsheet shows beyond the values that calamine gives: number formats, hidden rows and pending formulas."""

import io
import re
import zipfile
from dataclasses import dataclass, field
from typing import IO
from xml.etree import ElementTree

import xlrd

from sevscore.errors import InputError
from sevscore.tables.read.packing import WORKBOOK_PART
from sevscore.tables.read.workbook_checks import column_number

PERCENT = "%"
BUILT_IN_PERCENT_FORMATS = {"9": PERCENT, "10": PERCENT}
TRUE = ("1", "true")
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_FORMULA_OR_HIDDEN = re.compile(rb"""[<:]f[\s>/]|hidden=["'][1t]""")


@dataclass
class Display:
    formats: dict[tuple[int, int], str] = field(default_factory=dict)
    """By row and column from 0, the formats that change what a number says: `%`, or the zeros that pad it."""
    hidden: list[int] = field(default_factory=list)
    """The numbers of the hidden rows, from 1."""


def as_shown(number: float, number_format: str) -> str:
    if number_format == PERCENT:
        return f"{number * 100:.15g}%"
    return f"{number:0{len(number_format)}.0f}" if number % 1 == 0 else repr(number)


def xls_display(file: IO[bytes], sheet_name: str) -> Display:
    file.seek(0)
    book = xlrd.open_workbook(file_contents=file.read(), formatting_info=True, on_demand=True, logfile=io.StringIO())
    sheet = book.sheet_by_name(sheet_name)
    styles = [_telling_format(book.format_map[style.format_key].format_str or "") for style in book.xf_list]
    cells = ((row, column) for row in range(sheet.nrows) for column in range(sheet.ncols))
    formats = {cell: styles[sheet.cell_xf_index(*cell)] for cell in cells if styles[sheet.cell_xf_index(*cell)]}
    return Display(formats, sorted(row + 1 for row, info in sheet.rowinfo_map.items() if info.hidden))


def xlsx_display(name: str, file: IO[bytes], sheet_name: str) -> Display:
    """Refuses a sheet with a formula that was never calculated, which would read as empty or as 0."""
    with zipfile.ZipFile(file) as archive:
        book = ElementTree.fromstring(archive.read(WORKBOOK_PART))
        styles = _telling_styles(archive)
        xml = archive.read(_sheet_part(archive, book, sheet_name))
    display = Display()
    if not styles and not _FORMULA_OR_HIDDEN.search(xml):
        return display
    # A program that cannot calculate writes 0 for each result, and asks the spreadsheet to calculate on opening.
    has_placeholders = any(setting.get("fullCalcOnLoad") in TRUE for setting in book.iterfind("{*}calcPr"))
    number = 0
    for _, row in ElementTree.iterparse(io.BytesIO(xml)):
        if row.tag.rpartition("}")[2] != "row":
            continue
        number, column = int(row.get("r", number + 1)), 0
        if row.get("hidden") in TRUE:
            display.hidden.append(number)
        for cell in row:
            column = column_number(cell.get("r", "")[:10].rstrip("0123456789")) or column + 1
            if cell.get("s", "0") in styles:
                display.formats[number - 1, column - 1] = styles[cell.get("s", "0")]
            if _is_uncalculated(cell, has_placeholders):
                raise InputError(
                    f"{name} has formulas without results, first in row {number}. Open it in a spreadsheet, "
                    "recalculate it (Ctrl+Shift+F9 in LibreOffice), and save it."
                )
        row.clear()
    return display


def _is_uncalculated(cell: ElementTree.Element, has_placeholders: bool) -> bool:
    parts = {part.tag.rpartition("}")[2]: part.text or "" for part in cell}
    if "f" not in parts or "is" in parts:
        return False
    if has_placeholders:
        return parts.get("v", "") in ("", "0", "0.0")
    is_empty_text = cell.get("t") == "str" and "v" in parts
    return not parts.get("v") and not is_empty_text


def _sheet_part(archive: zipfile.ZipFile, book: ElementTree.Element, sheet_name: str) -> str:
    sheet = {sheet.get("name"): sheet for sheet in book.iterfind("{*}sheets/{*}sheet")}[sheet_name]
    attributes = {name.rpartition("}")[2]: value for name, value in sheet.items()}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link.attrib["Target"] for link in links}[attributes["id"]]
    return "xl/" + target.removeprefix("/").removeprefix("xl/")


def _telling_styles(archive: zipfile.ZipFile) -> dict[str, str]:
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = BUILT_IN_PERCENT_FORMATS | {
        code.attrib["numFmtId"]: code.attrib["formatCode"] for code in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    formats = [_telling_format(codes.get(xf.get("numFmtId", ""), "")) for xf in styles.iterfind("{*}cellXfs/{*}xf")]
    return {str(index): number_format for index, number_format in enumerate(formats) if number_format}


def _telling_format(code: str) -> str:
    """`%`, the zeros that pad an id, or nothing. A percent sign in quotes is only a label, and scales nothing."""
    code = _LITERALS.sub("", code).partition(";")[0]
    if PERCENT in code:
        return PERCENT
    return code if re.fullmatch("0{2,30}", code) else ""
