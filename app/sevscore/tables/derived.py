"""Features that are worked out from other columns: the halves of `120/80`, and an age from two dates."""

from collections.abc import Sequence

import polars as pl

from sevscore.artifact.sidecar import Source
from sevscore.artifact.units import split_header
from sevscore.names import name_key
from sevscore.tables.read.labels import MISSING, as_text

_NAMES_OF_PRESSURE = ("bp", "bloodpressure", "nibp", "abp")
_PRESSURE = r"^\s*([0-9][0-9.,]*)\s*/([^/]*)$"
_DATE = r"^([0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4})(?:[ T].*)?$"
_YEAR_LAST = {"day-first": "%d-%m-%Y", "month-first": "%m-%d-%Y"}


def names_a_pressure(column: str) -> bool:
    name, _ = split_header(column)
    return name_key(name) in _NAMES_OF_PRESSURE


def derive(source: Source, columns: Sequence[pl.Series], missing_codes: Sequence[str]) -> pl.Series:
    """The feature's cells, as text. Where they cannot be worked out, the text is no number."""
    texts = [as_text(column).str.strip_chars() for column in columns]
    markers = [*MISSING, *(code.lower() for code in missing_codes)]
    missing = pl.any_horizontal(text.is_null() | text.str.to_lowercase().is_in(markers) for text in texts)
    if source.take == "age":
        born, then = (read_dates(text, source.dates) for text in texts)
        before_birthday = then.dt.strftime("%m%d") < born.dt.strftime("%m%d")
        cells = as_text(then.dt.year() - born.dt.year() - before_birthday.cast(pl.Int32))
    else:
        cells = texts[0].str.extract(_PRESSURE, 1 if source.take == "systolic" else 2)
    return pl.select(pl.when(~missing).then(cells.fill_null("unreadable"))).to_series()


def read_dates(cells: pl.Series, order: str | None) -> pl.Series:
    """Dates that start with the year, and others if their order is given. Null for the rest."""
    text = as_text(cells).str.strip_chars().str.extract(_DATE).str.replace_all("[/.]", "-")
    dates = text.str.extract(r"^([0-9]{4}-.*)").str.to_date("%Y-%m-%d", strict=False)
    if order is None:
        return dates
    return dates.fill_null(text.str.extract(r"(.*-[0-9]{4})$").str.to_date(_YEAR_LAST[order], strict=False))
