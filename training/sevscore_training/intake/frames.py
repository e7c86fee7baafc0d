"""Surveying what a Python program holds: a frame or an array, its outcomes, and perhaps its patients' ids."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from sevscore.errors import InputError
from sevscore.tables.frames import NAME, frame_table, from_pandas, is_pandas
from sevscore.tables.options import AS_IT_COMES
from sevscore.tables.read.table import Table
from sevscore.tables.scoring import make_room
from sevscore_training.config import Config
from sevscore_training.intake.sheet import Sheet
from sevscore_training.intake.survey import Survey, survey_sheet


def is_frame(values: object) -> bool:
    return isinstance(values, pl.DataFrame) or is_pandas(values)


def as_frame(values: Any) -> pl.DataFrame:
    """A polars frame of a frame or of a two-dimensional array, whose columns are named x0, x1 and so on."""
    if isinstance(values, pl.DataFrame):
        return values
    if not is_pandas(values):
        return pl.DataFrame({f"x{position}": as_column(column) for position, column in enumerate(values.T)})
    # The table refuses two columns of one name, which polars could not hold.
    names = Table(NAME, [*map(str, values.columns)], lambda: iter(())).columns
    return pl.DataFrame({name: from_pandas(values.iloc[:, position]) for position, name in enumerate(names)})


def as_column(values: Any) -> pl.Series:
    """A polars series of a series, a list or an array. In an array, NaN is how a value is missing."""
    if isinstance(values, pl.Series):
        return values
    if is_pandas(values, "Series"):
        return from_pandas(values).alias(values.name if isinstance(values.name, str) else "")
    array = np.asarray(values)
    if array.dtype.kind in "biuf":
        return pl.Series(array, nan_to_null=True)
    return pl.Series([None if cell is None else str(cell) for cell in array], dtype=pl.String)


def survey_frame(frame: pl.DataFrame, outcomes: pl.Series, groups: pl.Series | None, config: Config) -> Survey:
    """Survey the table that has the frame's columns, the outcomes and, as its id, the groups."""
    outcome = config.outcome or outcomes.name or "outcome"
    if frame_table(frame).find(outcome):
        raise InputError(f"X has the column {outcome}, which is the outcome's name. Drop it from X, or rename it.")
    settings = {"outcome": outcome}
    frame = frame.with_columns(outcomes.alias(outcome))
    if groups is not None:
        if config.id:
            raise InputError("Both groups and the config's id say whose each row is. Give one of them.")
        name = groups.name or "group"
        is_in_frame = name in frame.columns and frame[name].equals(groups)
        settings["id"] = name if is_in_frame else make_room([name], frame.columns).get(name, name)
        frame = frame.with_columns(groups.alias(settings["id"]))
    return survey_sheet(_sheet(frame), config.model_copy(update=settings), AS_IT_COMES)


def _sheet(frame: pl.DataFrame) -> Sheet:
    """Rows are numbered as in the frame's CSV: a model's notices name rows, and count toward its version."""
    sheet = Sheet.of(replace(frame_table(frame), name=f"{NAME} (whose header is row 1)"))
    return replace(sheet, numbers=[numbers + 1 for numbers in sheet.numbers])
