"""The existing scores that a model is compared with."""

from collections.abc import Sequence

import numpy as np

from sevscore.errors import InputError
from sevscore.tables.options import Decimal
from sevscore.tables.read.numbers import AMBIGUITY, find_notations, is_ambiguous, read_numbers
from sevscore.tables.read.table import Table
from sevscore_training.cohort import ExistingScore
from sevscore_training.intake.sheet import Sheet

LOWER = ":lower"
"""After a column's name, this says that a lower value is worse."""


def compared_columns(table: Table, names: Sequence[str]) -> dict[str, bool]:
    """For each column that `--compare` names, whether a lower value is worse."""
    return {table.column(name.removesuffix(LOWER), "--compare"): name.endswith(LOWER) for name in names}


def read_existing_scores(
    sheet: Sheet, names: Sequence[str], missing: Sequence[str], decimal: Decimal | None
) -> list[ExistingScore]:
    found = []
    for column, lower_is_worse in compared_columns(sheet.table, names).items():
        values = read_numbers(sheet[column], find_notations(sheet.table, [column], decimal)[column], missing)
        unread = np.isinf(values)
        if unread.any():
            cure = AMBIGUITY if is_ambiguous(sheet[column].filter(unread)).any() else "Correct the cell, or empty it."
            raise InputError(f"{sheet.first(unread, column)}: a score to compare with must be a number. {cure}")
        if np.isnan(values).all():
            raise InputError(f"The column {column} has no value for any of these patients. Compare with another.")
        found.append(ExistingScore(column, values, lower_is_worse))
    return found
