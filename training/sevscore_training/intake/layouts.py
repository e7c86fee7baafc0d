"""Tables that have a row for each measurement or form, where training needs one for each patient."""

import re
from collections.abc import Sequence

from sevscore.artifact.measurements import named
from sevscore.errors import InputError
from sevscore.names import name_key
from sevscore_training.intake.sheet import Sheet

ROWS_EXAMINED = 2_000
FEWEST_MEASUREMENTS = 3
HOW = "Train on it as timed observations, which docs/observations.md explains: sevscore train {0} --observations {0}"

_NAMES_THE_MEASUREMENT = re.compile(r"(parameter|param|variable|measurement|measure|item|lab|test)(name|id|cd|code)?")
_NAMES_THE_VALUE = re.compile(r"(result|lab)?(value|result)(num|asnumber)?")


def check_layout(sheet: Sheet, columns: Sequence[str]) -> None:
    """Refuse a table in which these columns, the would-be features, show such a layout."""
    name = sheet.table.name
    for column in columns:
        if name_key(column) in ("redcaprepeatinstrument", "repeatinstrument") and sheet.labels(column).names:
            raise InputError(
                f"{name} is a REDCap export with repeating instruments: {column} marks rows that each hold one form, "
                f"apart from the patient's outcome. {HOW.format(name)} --id {sheet.table.columns[0]} --layout TIME "
                "--at MOMENT. TIME is the forms' field for when they were filled in: export it if it is not there."
            )
    values = [column for column in columns if _NAMES_THE_VALUE.fullmatch(name_key(column))]
    has_values = any(len(sheet.labels(column).names) > 10 for column in values)
    first_rows = next(sheet.table.chunks()).cells.head(ROWS_EXAMINED)
    for column in columns:
        texts = [cell for cell in first_rows[column].unique().head(100) if isinstance(cell, str)]
        measurements = sorted(text for text in texts if text[:1].isalpha() and named(text))
        listed = len(measurements) >= FEWEST_MEASUREMENTS
        titled = bool(_NAMES_THE_MEASUREMENT.fullmatch(name_key(column)))
        if has_values + listed + titled >= 2:
            examples = f" ({', '.join(measurements[:8])})" if listed else ""
            raise InputError(
                f"{name} is in long format, with a row for each measurement, which {column} names{examples}. "
                f"{HOW.format(name)} --id STAY --layout TIME,{column},{(values or ['VALUE'])[0]} --at MOMENT. "
                f"If that is not so, leave {column} out with --ignore, or give it a table in the config."
            )
