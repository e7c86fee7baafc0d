"""Scoring polars and pandas frames."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from sevscore.observations.observer import observer_of
from sevscore.scoring.model import Model
from sevscore.tables.absent import NoColumn
from sevscore.tables.headers import Headers
from sevscore.tables.observations import read_observations
from sevscore.tables.options import split_names
from sevscore.tables.read.table import Chunk, Table, rows_per_chunk
from sevscore.tables.scoring import TableScorer
from sevscore.tables.timeline import Timeline

Frame = TypeVar("Frame")
NAME = "The frame"


def score_frame(model: Model, frame: Frame, absent: Sequence[str] = (), observations: Any = None) -> Frame:
    """The scored table, with a row for each of the frame's. Other columns, and a pandas index, stay as they are."""
    absent = split_names(absent) if isinstance(absent, str) else absent
    if isinstance(frame, pl.DataFrame):
        results, passed = _score(model, frame, absent, observations)
        return cast(Frame, pl.DataFrame([*(frame[name].alias(new) for name, new in passed.items()), *results]))
    if is_pandas(frame):
        return cast(Frame, _score_pandas(model, frame, absent, observations))
    raise TypeError(f"score_table takes a polars or pandas DataFrame, not {type(frame).__name__}")


def is_pandas(value: object, class_name: str = "DataFrame") -> bool:
    """Whether the value is of this pandas class. Pandas is not imported, since it need not be installed."""
    return any(kind.__module__.startswith("pandas") and kind.__name__ == class_name for kind in type(value).__mro__)


def frame_table(frame: pl.DataFrame, absent: Sequence[str] = ()) -> Table:
    """The frame as a table, whose first patient is row 1."""

    def chunks() -> Iterator[Chunk]:
        step = rows_per_chunk(frame.width)
        for start in range(0, max(len(frame), 1), step):
            part = frame.slice(start, step)
            yield Chunk(part, np.arange(len(part)) + start + 1, 1)

    return Table(NAME, frame.columns, chunks, absent=absent)


def _score(
    model: Model, frame: pl.DataFrame, absent: Sequence[str], observations: Any
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The result columns, and each other column's name in the scored table."""
    table = frame_table(frame, absent)
    timeline = None if observations is None else _timeline(model, table, observations)
    table = timeline.table if timeline else table
    try:
        scoring = TableScorer(model, table, timeline=timeline)
    except NoColumn as error:
        raise NoColumn(re.sub(r"--absent (.*)", _as_argument, str(error)), error.errors) from None
    parts = [part.frame for part in scoring.chunks()]
    results = pl.concat(part[:, -len(scoring.results) :] for part in parts)
    return results, {name: scoring.renamed.get(name, name) for name in scoring.binding.others}


def _timeline(model: Model, stays: Table, observations: Any) -> Timeline:
    if is_pandas(observations):
        observations = pl.DataFrame(from_pandas(column).alias(str(name)) for name, column in observations.items())
    table = replace(frame_table(observations), name="The frame of observations")
    layout = observer_of(model).layout
    return Timeline(model, stays, layout, read_observations(table, layout, None))


def _as_argument(option: re.Match[str]) -> str:
    return f"absent={split_names(option[1])}"


def _score_pandas(model: Model, frame: Any, absent: Sequence[str], observations: Any) -> Any:
    import pandas as pd

    names = [*map(str, frame.columns)]
    # This refuses two columns of one name, which polars could not hold.
    header = Table(NAME, names, lambda: iter(()), absent=absent)
    used = {column for match in Headers(header, model.sidecar.features).matches if match for column in match.columns}
    # Only the features are converted, and by hand: polars would need pyarrow, and refuse a column of mixed types.
    cells = pl.DataFrame(
        from_pandas(frame.iloc[:, position]).alias(name)
        if name in used or observations is not None
        else pl.Series(name, dtype=pl.Null).extend_constant(None, len(frame))
        for position, name in enumerate(names)
    )
    results, passed = _score(model, cells, absent, observations)
    kept = frame.iloc[:, [names.index(name) for name in passed]]
    kept = kept.rename(columns={name: new for name, new in passed.items() if name != new})
    columns = {c.name: pd.array(c.to_numpy(), "string") if c.dtype == pl.String else c.to_numpy() for c in results}
    return pd.concat([kept.reset_index(drop=True), pd.DataFrame(columns)], axis=1).set_axis(frame.index)


def from_pandas(column: Any) -> pl.Series:
    """In pandas, NaN is how a value is missing."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    return pl.Series(column.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String)
