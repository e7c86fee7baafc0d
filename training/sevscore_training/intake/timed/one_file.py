"""One table that holds both the stays and their observations."""

from dataclasses import replace

import polars as pl

from sevscore.arrays import Integers
from sevscore.artifact.timed import Layout
from sevscore.tables.observations import whole
from sevscore.tables.read.labels import as_text
from sevscore.tables.read.table import Chunk, Table


def split(table: Table, layout: Layout, outcome: str | None) -> tuple[Table, Table]:
    """The stays, and the observations.

    A column belongs to the stays if it never changes within one. Any other could bring in what was known only later.
    """
    cells, rows = whole(table, table.columns)
    id, time = table.column(layout.id, "--id"), table.column(layout.columns[0], "--layout")
    laid_out = [table.column(name, "--layout") for name in [*layout.columns, *filter(None, [layout.known])]]
    own = [name for name in map(table.find, [outcome or "", layout.at]) if name and name != time]
    cells = cells.with_columns(as_text(column).str.strip_chars().replace("", None) for column in cells)
    others = [name for name in table.columns if name not in {id, *laid_out, *own}]
    distinct = cells.group_by(id).agg(pl.col(others).drop_nulls().n_unique())
    fixed = [name for name in others if (distinct[name] <= 1).all()]
    if len(layout.columns) == 1:
        # Beside a time, even a single value is a reading, and may be from after the moment of scoring.
        timed = cells.filter(pl.col(time).is_not_null())
        fixed = [name for name in fixed if not timed[name].count() or not timed[name].has_nulls()]
    moments = [name for name in [table.find(layout.at)] if name]
    stays = cells.select(id, *dict.fromkeys(own + moments), *fixed, pl.Series("\0row", rows))
    stays = stays.with_columns(pl.col(fixed).drop_nulls().first().over(id))
    stays = stays.with_columns(pl.col(name).fill_null(pl.col(name).drop_nulls().first().over(id)) for name in own)
    stays = stays.unique([id, *dict.fromkeys(own + moments)], keep="first", maintain_order=True)
    observations = cells.drop(*own, *fixed)
    return _like(table, stays.drop("\0row"), stays["\0row"].to_numpy()), _like(table, observations, rows)


def _like(table: Table, cells: pl.DataFrame, rows: Integers) -> Table:
    return replace(table, columns=cells.columns, chunks=lambda: iter([Chunk(cells, rows, 1)]))
