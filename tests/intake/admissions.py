"""A small synthetic training table."""

import numpy as np
import polars as pl

from sevscore.tables.options import Reading
from sevscore_training.config import Config
from sevscore_training.intake import read_cohort

ORDER = ["home", "hospital", "died"]
FEATURES = ["age", "temperature", "smoker", "pain"]
ROWS = 300


def admissions(rows=ROWS, **columns):
    random = np.random.default_rng(1)
    age, temperature = random.integers(18, 95, rows), random.normal(37.5, 1, rows).round(1)
    smoker, pain = random.integers(0, 2, rows), random.integers(0, 3, rows)
    risk = age / 20 + temperature + smoker + pain / 2 + random.logistic(size=rows)
    table = {
        "age": age,
        "temperature": temperature,
        "smoker": np.array(["no", "yes"])[smoker],
        "pain": np.array(["None", "Mild", "Severe"])[pain],
        "outcome": np.array(ORDER)[np.quantile(risk, [0.5, 0.8]).searchsorted(risk)],
    }
    return pl.DataFrame(table | columns, strict=False)


def with_cells(column, cells, rows=ROWS):
    """The table, with other cells at these positions of a column."""
    table = admissions(rows)
    return table.with_columns(table[column].cast(pl.String).scatter([*cells], [*cells.values()]))


def save(table, folder):
    table.write_csv(path := folder / "admissions.csv")
    return path


def cohort_of(table, folder, **settings):
    return read_cohort(save(table, folder), Config(**{"outcome": "outcome", "order": ORDER} | settings), Reading())


def names(cohort):
    return [feature.name for feature in cohort.features]
