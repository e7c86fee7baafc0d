"""A header of two rows: names above their units, or a heading that spans several names."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from sevscore.tables.read.labels import MISSING, key

_NUMBER = re.compile(r"[<>≤≥=+\-−\s]*[.,]?\d")
_UNIT = re.compile(
    r"%|[°º℃℉] ?[cf]?|(deg(rees)? ?)?[cf]|celsius|fahrenheit|y|yrs?|years?|months?|weeks?|days?|h|hours?|min|s|"
    r"[kmµμ]?g|lbs?|[cm]?m|in|m?l|fl|bpm|mm ?hg|kpa|cm ?h2o|points|"
    r"([x×]? ?10\S{1,4}|1|[^\W\d]{0,8}) ?/ ?[^\W\d][\w/.² ]{0,12}",
    re.IGNORECASE,
)


def continues_header(upper: list[str], lower: list[str], body: Sequence[list[str]]) -> bool:
    """Whether `lower` is no patient: it has no number, and has units or lacking names above columns of numbers."""
    if any(_NUMBER.match(cell) and not _unit(cell) for cell in lower):
        return False
    if {*lower} - {""} == {"-"}:  # Exports write a dash where a column has no unit.
        return True
    words = [at for at in _number_columns(len(lower), body) if key(lower[at]) not in (*MISSING, "-")]
    units = [at for at in words if _unit(lower[at])]
    nameless = [at for at in words if at < len(upper) and (not upper[at] or upper.count(upper[at]) > 1)]
    return bool(nameless) or 2 * len(units) >= len(words) > 0


def join_header(upper: list[str], lower: list[str], body: Sequence[list[str]]) -> list[str]:
    """A unit joins its name, as in `Temp (°F)`. A name takes the place of the heading above it."""
    numbers = _number_columns(len(lower), body)
    is_units_row = 2 * sum(bool(_unit(lower[at])) for at in numbers) >= sum(bool(lower[at]) for at in numbers) > 0
    names = []
    for position, (above, below) in enumerate(zip_longest(upper, lower, fillvalue="")):
        if not above or key(below) in (*MISSING, "-", key(above)):
            names.append(above or below)
        elif position in numbers and (is_units_row or _unit(below)):
            names.append(f"{above} ({below.strip('()[]')})")
        else:
            names.append(above if is_units_row else below)
    return names


def _unit(cell: str) -> re.Match[str] | None:
    return _UNIT.fullmatch(cell.strip("()[]"))


def _number_columns(width: int, body: Sequence[list[str]]) -> set[int]:
    columns = zip_longest(*(row[:width] for row in body[:20]), fillvalue="")
    filled = ([cell for cell in column if key(cell) not in MISSING] for column in columns)
    return {at for at, cells in enumerate(filled) if 2 * sum(bool(_NUMBER.match(cell)) for cell in cells) > len(cells)}
