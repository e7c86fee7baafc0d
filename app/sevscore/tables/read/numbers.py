"""From cells to numbers, as any locale writes them.

Only a number such as 1,234 or 1.234 can be read in two ways. Other cells of the whole table settle which, or the
user does; if nothing does, the cell is unreadable.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, get_args

import numpy as np
import polars as pl

from sevscore.arrays import Flags, Floats
from sevscore.scoring.rules import UNREADABLE
from sevscore.tables.options import Decimal
from sevscore.tables.read.labels import MISSING, as_text
from sevscore.tables.read.table import Table

Role = Literal["decimal", "grouping"]
Notation = Mapping[str, Role]
"""What a point and a comma do in one column's ambiguous numbers; a mark whose role is unknown is absent."""

PLAIN: Notation = {".": "decimal"}
AMBIGUITY = "Nothing shows if its point or comma is a decimal mark: give --decimal point or --decimal comma."

# East Asian keyboards type digits and signs at full width.
_AS_ASCII = dict(zip("−０１２３４５６７８９．，－＋", "-0123456789.,-+", strict=True))
_OTHER = {".": ",", ",": "."}
_LEAD = r"^\s*[+\-−]?[1-9][0-9]{0,2}"
_AMBIGUOUS = {mark: rf"{_LEAD}[{mark}][0-9]{{3}}\s*$" for mark in _OTHER}


def _proof(mark: str, role: Role) -> str:
    """The pattern of the numbers in which this mark can have no other role."""
    other = _OTHER[mark]
    own_group, other_group = f"[{mark}][0-9]{{3}}", rf"[{other}\s'’][0-9]{{3}}"
    if role == "grouping":
        return rf"{_LEAD}(({own_group}){{2,}}|({own_group})+[{other}][0-9]+)\s*$"
    not_three_decimals = f"[0-9]+[{mark}]([0-9]{{1,2}}|[0-9]{{4,}})"
    no_first_group = f"(0?|[0-9]{{4,}}|[0-9]+({other_group})+)[{mark}][0-9]+"
    return rf"^\s*[+\-−]?({not_three_decimals}|{no_first_group})\s*$"


_PROOFS: dict[tuple[str, Role], str] = {(mark, role): _proof(mark, role) for mark in _OTHER for role in get_args(Role)}


def find_notations(table: Table, columns: Sequence[str], decimal: Decimal | None) -> dict[str, Notation]:
    """Each of these number columns' notation. It may take a pass over the whole table."""
    certain = PLAIN if table.points_are_decimal else {}
    if decimal == "point":
        return {column: {".": "decimal", ",": "grouping"} for column in columns}
    if decimal == "comma":
        return {column: {",": "decimal", ".": "grouping", **certain} for column in columns}
    if not (columns and (table.may_hold_commas or table.suggests_decimal_commas)):
        return dict.fromkeys(columns, PLAIN)
    shown: dict[str, set[tuple[str, Role]]] = {column: set() for column in columns}
    for chunk in table.chunks():
        open_questions = [
            (column, sign)
            for column in columns
            for sign in _PROOFS
            if sign not in shown[column] and chunk.cells[column].dtype == pl.String
        ]
        answers = chunk.cells.select(
            pl.nth(chunk.cells.get_column_index(column)).str.contains(_PROOFS[sign]).any().alias(str(number))
            for number, (column, sign) in enumerate(open_questions)
        )
        for (column, sign), answer in zip(open_questions, answers, strict=True):
            if answer.item():
                shown[column].add(sign)
        if not table.may_hold_commas and any((".", "decimal") in signs for signs in shown.values()):
            return dict.fromkeys(columns, PLAIN)
    marks = {mark for signs in shown.values() for mark, role in signs if role == "decimal"}
    usual = marks or (set() if table.suggests_decimal_commas else {"."})
    return {column: {**_notation(signs, usual), **certain} for column, signs in shown.items()}


def _notation(signs: set[tuple[str, Role]], table_marks: set[str]) -> Notation:
    """A column's own cells decide. If they show nothing, the table's decimal mark holds, provided it has just one."""
    if not signs:
        return dict.fromkeys(table_marks, "decimal") if len(table_marks) == 1 else {}
    return {mark: role for mark, role in signs if sum(other == mark for other, _ in signs) == 1}


def read_numbers(cells: pl.Series, notation: Notation = PLAIN, missing_codes: Iterable[str] = ()) -> Floats:
    """NaN for a missing value, `UNREADABLE` for what is no finite number. Numeric missing codes stay numbers."""
    if cells.dtype.is_float():
        # A stored NaN is the result of a failed calculation, unlike the text that programs write for a missing value.
        cells = cells.fill_nan(UNREADABLE)
    if not (cells.dtype.is_integer() or cells.dtype == pl.Float64):
        # By way of text, a 32-bit 38.2 stays 38.2.
        cells, notation = as_text(cells), notation if cells.dtype == pl.String else PLAIN
    values: Floats = cells.cast(pl.Float64, strict=False).to_numpy()
    odd = ~np.isfinite(values)
    if cells.has_nulls():
        odd &= cells.is_not_null().to_numpy()
    if notation.get(".") != "decimal" and cells.dtype == pl.String:
        odd |= _matches(cells, _AMBIGUOUS["."])
    if odd.any():
        values = values.copy()
        values[odd] = _read_spelt(as_text(cells.filter(odd)), notation, missing_codes)
    return values


def is_ambiguous(cells: pl.Series) -> Flags:
    return _matches(as_text(cells), "|".join(_AMBIGUOUS.values()))


def _matches(text: pl.Series, pattern: str) -> Flags:
    return text.str.contains(pattern).fill_null(False).to_numpy()


def _read_spelt(text: pl.Series, notation: Notation, missing_codes: Iterable[str]) -> Floats:
    """Read what a plain conversion cannot, each distinct cell once."""
    cell = pl.col("cell")
    bare = pl.col("bare")
    by_role = {
        (".", "decimal"): bare,
        (",", "decimal"): bare.str.replace(",", ".", literal=True),
        (",", "grouping"): bare.str.replace_all(",", "", literal=True),
        (".", "grouping"): bare.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True),
    }
    plain = by_role[",", "decimal"]
    for mark in _OTHER:
        settled = by_role[mark, notation[mark]] if mark in notation else None
        plain = (
            pl.when(bare.str.contains(_AMBIGUOUS[mark]))
            .then(settled)
            .when(bare.str.contains(_PROOFS[mark, "grouping"]))
            .then(by_role[mark, "grouping"])
            .otherwise(plain)
        )
    number = plain.cast(pl.Float64, strict=False)
    signed = cell.str.strip_chars().str.replace_many(_AS_ASCII)
    spaced = signed.str.contains(rf"{_LEAD}([\s'’][0-9]{{3}})+([.,][0-9]+)?$")
    codes = pl.DataFrame({"cell": [*MISSING, *missing_codes]}).select(_marker(cell)).to_series().to_list()
    distinct = (
        text.unique()
        .to_frame("cell")
        .with_columns(bare=pl.when(spaced).then(signed.str.replace_all(r"[\s'’]", "")).otherwise(signed))
        .with_columns(number=pl.when(number.is_finite()).then(number))
        .with_columns(otherwise=pl.when(_marker(cell).is_in(codes)).then(np.nan).otherwise(UNREADABLE))
    )
    meant = distinct["number"].fill_null(distinct["otherwise"])
    return text.replace_strict(distinct["cell"], meant, return_dtype=pl.Float64).to_numpy()


def _marker(text: pl.Expr) -> pl.Expr:
    """A marker such as #BOŞ! must match also where a file's code page has garbled the accented letter."""
    return text.str.strip_chars().str.to_lowercase().str.replace_all(r"[\p{L}--[a-z]]", "¿")
