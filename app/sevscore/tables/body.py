"""Scoring a table that came as the body of a request. Nothing touches the disk, and no message repeats a cell."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import IO, Literal

import numpy as np
import polars as pl

from sevscore.errors import InputError
from sevscore.scoring.model import Model
from sevscore.tables.absent import NoColumn
from sevscore.tables.options import AS_IT_COMES, Order, Reading
from sevscore.tables.read.opening import GZIP, PARQUET, read_table, unpack
from sevscore.tables.read.table import TooLarge
from sevscore.tables.scoring import Scored, TableScorer, make_room
from sevscore.tables.write.formats import WRITERS
from sevscore.tables.write.sorting import sort_frame

__all__ = ["NoColumn", "TooLarge", "as_bytes", "as_frame", "score_body"]

NAME = "The table"
ROWS_A_SLICE = 2000


def score_body(
    model: Model,
    body: bytes,
    reading: Reading = AS_IT_COMES,
    *,
    most_rows: int,
    most_bytes: int,
    checkpoint: Callable[[], None] = lambda: None,
) -> list[Scored]:
    """Score CSV, JSON Lines or xlsx, packed with gzip or not. `most_bytes` limits the unpacked size.

    `checkpoint` is called between chunks, and raises if the work is no longer wanted.
    """
    file: IO[bytes] = io.BytesIO(body)
    if body.startswith(GZIP):
        file = unpack(NAME, file, io.BytesIO(), most_bytes)
        file.seek(0)
    if file.read(len(PARQUET)) == PARQUET:
        # Nothing bounds what a Parquet file unpacks to.
        raise InputError("Parquet is not taken over HTTP. Send CSV or xlsx, or use `sevscore score`.")
    table = read_table(NAME, file, reading, [feature.name for feature in model.sidecar.features], most_bytes)
    # A cell of a whole row takes a byte at least; only padding for broken rows could make more of them.
    most_rows = min(most_rows, most_bytes // len(table.columns))
    chunks, rows = [], 0
    for chunk in table.chunks():
        checkpoint()
        if (rows := rows + len(chunk.rows)) > most_rows:
            raise TooLarge(f"{NAME} has more than {most_rows:,} rows. Send it in parts, or use `sevscore score`.")
        chunks.append(chunk)
    scoring = TableScorer(model, replace(table, chunks=lambda: iter(chunks)), reading.decimal)
    parts = []
    for chunk in chunks:
        checkpoint()
        parts.append(scoring.score(chunk))
    return parts


def as_frame(parts: Sequence[Scored], sort: Order | None = None, numbered: bool = False) -> pl.DataFrame:
    """The scored table; if `numbered`, with each row's number in the input as a first column, `row`."""
    frame = pl.concat(part.frame for part in parts)
    if numbered:
        rows = pl.Series("row", np.concatenate([part.rows for part in parts]))
        frame = frame.rename(make_room(frame.columns, ["row"])).insert_column(0, rows)
    return sort_frame(frame, sort) if sort else frame


def as_bytes(frame: pl.DataFrame, extension: Literal["csv", "xlsx"], checkpoint: Callable[[], None]) -> bytes:
    def slices() -> Iterator[pl.DataFrame]:
        for start in range(0, max(len(frame), 1), ROWS_A_SLICE):
            checkpoint()
            yield frame.slice(start, ROWS_A_SLICE)

    file = io.BytesIO()
    WRITERS[f".{extension}"](slices(), file)
    return file.getvalue()
