"""The columns that training adds to a table: those that the config derives, and the halves of a blood pressure."""

import re
from collections.abc import Sequence

import polars as pl

from sevscore.artifact.sidecar import Source
from sevscore.artifact.units import header_unit, same_unit, split_header
from sevscore.errors import InputError
from sevscore.names import name_key
from sevscore.tables.derived import derive, names_a_pressure, read_dates
from sevscore.tables.read.labels import as_text
from sevscore_training.config import Config, FeatureConfig
from sevscore_training.intake.sheet import Sheet

ROWS_EXAMINED = 2_000

_NAMES_A_BIRTH = re.compile(r"dob|.*(birth|born|geburt|naissance|nacimiento).*")


def with_derived(sheet: Sheet, config: Config) -> tuple[Sheet, dict[str, FeatureConfig]]:
    """The table with its derived columns, and what is known of each of those."""
    table, derived = sheet.table, {}
    for name, declared in config.features.items():
        if declared.source and not table.find(name):
            derived[name] = declared
    taken = {name_key(name) for name in [*table.columns, *derived]}
    split = {table.find(each.source.columns[0]) for each in derived.values() if each.source}
    for column in table.columns:
        if same_unit(header_unit(column) or "mmHg", "mmHg") and _holds_pressures(column, sheet[column]):
            stem = split_header(column)[0] if header_unit(column) else column
            for take in ("systolic", "diastolic"):
                name = f"{stem} {take}"
                if name_key(name) not in taken and (column not in split or name in config.ignore):
                    derived[name] = FeatureConfig(source=Source(take=take, columns=[column]))
    for name, declared in derived.items():
        if declared.source:
            columns = [sheet[table.column(column, f"the source of {name}")] for column in declared.source.columns]
            cells = derive(declared.source, columns, declared.missing + config.missing)
            if declared.source.take == "age":
                _check_ages(sheet, name, cells)
            sheet = sheet.with_column(name, cells)
    return sheet, derived


def _holds_pressures(column: str, cells: pl.Series) -> bool:
    """Pairs such as 120/80. Under another name they must look like pressures, which a visual acuity does not."""
    text = as_text(cells.drop_nulls().head(ROWS_EXAMINED))
    pairs = text.str.extract_groups(r"^\s*([0-9]{2,3})\s*/\s*([0-9]{2,3})\b[^/]*$").struct.unnest().drop_nulls()
    if len(pairs) <= 0.8 * len(text.filter(text.str.contains("[0-9]"))):
        return False
    upper, lower = pairs.cast(pl.Int64).to_numpy().T
    plausible = (upper > lower) & (upper >= 60) & (lower >= 25)
    return names_a_pressure(column) or bool(plausible.mean() > 0.9 and len({*lower}) > 5)


def _check_ages(sheet: Sheet, name: str, cells: pl.Series) -> None:
    unread = (cells.is_not_null() & cells.cast(pl.Int64, strict=False).is_null()).to_numpy()
    if unread.any():
        raise InputError(
            f"{sheet.first(unread, name)}: a date cannot be read. Write dates as 2024-03-31, or with a four-digit "
            'year last and dates = "day-first" or "month-first" in the feature\'s source.'
        )


def lost_age(sheet: Sheet, dates: Sequence[str]) -> list[str]:
    """For a table without an age, the notice that tells how to derive one from these columns of dates."""
    births = [column for column in dates if _NAMES_A_BIRTH.fullmatch(name_key(column))]
    if not births:
        return []
    later = next((column for column in dates if column not in births), "DATE OF SCORING")
    cells = sheet[births[0]]
    day_first, month_first = (read_dates(cells, order).count() for order in ("day-first", "month-first"))
    order = "" if day_first == month_first else f', dates = "{"day" if day_first > month_first else "month"}-first"'
    return [
        f"The patients' age is lost, since {births[0]} is a date. To derive it, write under [features.age] in the "
        f'config: source = {{ take = "age", columns = ["{births[0]}", "{later}"]{order} }}'
    ]
