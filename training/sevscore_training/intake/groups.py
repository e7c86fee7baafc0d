"""Which rows belong together: one patient's, and a subgroup's."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from sevscore.arrays import Floats, Integers
from sevscore.errors import InputError
from sevscore.tables.options import Decimal
from sevscore.tables.read.labels import MISSING, as_text
from sevscore.tables.read.numbers import find_notations, read_numbers
from sevscore_training import privacy
from sevscore_training.cohort import Subgroups
from sevscore_training.intake.identifiers import why_text_is_no_feature
from sevscore_training.intake.sheet import Sheet, in_natural_order

MOST_NUMBERED_GROUPS = 50


def patient_numbers(sheet: Sheet, column: str) -> Integers:
    """Number the patients from 0, in order of appearance. A row without an id gets -1."""
    ids = as_text(sheet[column]).str.strip_chars().str.to_lowercase().str.strip_suffix(".0")
    distinct = ids.filter(~ids.is_in(MISSING)).unique(maintain_order=True)
    return ids.replace_strict(distinct, np.arange(len(distinct)), default=-1, return_dtype=pl.Int64).to_numpy()


def read_patients(sheet: Sheet, column: str | None) -> Integers:
    if column is None:
        return np.arange(len(sheet))
    patients = patient_numbers(sheet, column)
    absent = patients < 0
    if absent.any():
        raise InputError(
            f"{sheet.first(absent, column)}: the id is missing ({absent.sum():,} such rows), so it is not known whose "
            "row this is. Fill in each row's id; merged cells lose theirs when a sheet is saved as CSV."
        )
    return patients


def read_subgroups(
    sheet: Sheet, column: str, patients: Integers, missing: Sequence[str], decimal: Decimal | None
) -> Subgroups:
    """Group the rows by a column's labels or, for a measurement, by its quarters."""
    labels = sheet.labels(column, missing)
    numbers = read_numbers(sheet[column], find_notations(sheet.table, [column], decimal)[column], missing)
    numbers = np.where(labels.codes < 0, np.nan, numbers)
    if len(labels.names) > MOST_NUMBERED_GROUPS and not np.isinf(numbers).any():
        names, members = _quarters(numbers, patients)
    elif why := why_text_is_no_feature(column, labels, patients):
        raise InputError(f"{column} cannot form subgroups: it is {why}. Name a column such as the site or the sex.")
    else:
        names = in_natural_order(labels.names)
        members = np.array([*map(names.index, labels.names), -1])[labels.codes]
    absent = labels.codes < 0
    if absent.any():
        names, members = [*names, "(missing)"], np.where(absent, len(names), members)
    return Subgroups(names, members)


def _quarters(numbers: Floats, patients: Integers) -> tuple[list[str], Integers]:
    known = ~np.isnan(numbers)
    edges = np.unique(privacy.quantiles(numbers[known], patients[known], [0.25, 0.5, 0.75]))
    edges = edges[edges < np.nanmax(numbers)] if edges[0] < np.nanmax(numbers) else edges
    names = [f"up to {edges[0]:g}", *(f"over {a:g} to {b:g}" for a, b in pairwise(edges)), f"over {edges[-1]:g}"]
    return names, edges.searchsorted(numbers)
