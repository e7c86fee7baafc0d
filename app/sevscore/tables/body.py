"""Scoring a table that came as the body of a request. Nothing touches the disk, and no message repeats a cell."""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Literal

import numpy as np
import polars as pl

from sevscore.errors import InputError
from sevscore.scorer import Scorer
from sevscore.tables.absent import NoColumn
from sevscore.tables.opening import GZIP, PARQUET, read_table, unpack
from sevscore.tables.reading import AS_IT_COMES, Order, Reading
from sevscore.tables.scoring import Scored, TableScorer, make_room
from sevscore.tables.sorting import sort_frame
from sevscore.tables.table import TooLarge
from sevscore.tables.writing import WRITERS

__all__ = ["NoColumn", "TooLarge", "as_bytes", "as_frame", "score_body"]

NAME = "The table"


def score_body(
    scorer: Scorer,
    body: bytes,
    reading: Reading = AS_IT_COMES,
    *,
    most_rows: int,
    most_bytes: int,
) -> list[Scored]:
    """Score CSV, JSON Lines or xlsx, packed with gzip or not. `most_bytes` limits the unpacked size."""
    file: IO[bytes] = io.BytesIO(body)
    if body.startswith(GZIP):
        file = unpack(NAME, file, io.BytesIO(), most_bytes)
        file.seek(0)
    if file.read(len(PARQUET)) == PARQUET:
        # Nothing bounds what a Parquet file unpacks to.
        raise InputError("Parquet is not taken over HTTP. Send CSV or xlsx, or use `sevscore score`.")
    table = read_table(NAME, file, reading, [feature.name for feature in scorer.sidecar.features], most_bytes)
    # A cell of a whole row takes a byte at least; only padding for broken rows could make more of them.
    most_rows = min(most_rows, most_bytes // len(table.columns))
    chunks, rows = [], 0
    for chunk in table.chunks():
        if (rows := rows + len(chunk.rows)) > most_rows:
            raise TooLarge(f"{NAME} has more than {most_rows:,} rows. Send it in parts, or use `sevscore score`.")
        chunks.append(chunk)
    scoring = TableScorer(scorer, replace(table, chunks=lambda: iter(chunks)), reading.decimal)
    return [*map(scoring.score, chunks)]


def as_frame(parts: Sequence[Scored], sort: Order | None = None, numbered: bool = False) -> pl.DataFrame:
    """The scored table; if `numbered`, with each row's number in the input as a first column, `row`."""
    frame = pl.concat(part.frame for part in parts)
    if numbered:
        rows = pl.Series("row", np.concatenate([part.rows for part in parts]))
        frame = frame.rename(make_room(frame.columns, ["row"])).insert_column(0, rows)
    return sort_frame(frame, sort) if sort else frame


def as_bytes(frame: pl.DataFrame, extension: Literal["csv", "xlsx"]) -> bytes:
    WRITERS[f".{extension}"]([frame], file := io.BytesIO())
    return file.getvalue()
