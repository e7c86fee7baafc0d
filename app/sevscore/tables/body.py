"""Scoring a table that came as the body of a request. Nothing touches the disk, and no message repeats a cell."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import isinf
from typing import IO, Literal

import numpy as np
import polars as pl

from sevscore.artifact.sidecar import Value
from sevscore.errors import InputError
from sevscore.scoring.model import Model
from sevscore.tables.absent import NoColumn
from sevscore.tables.options import AS_IT_COMES, Order, Reading
from sevscore.tables.read.opening import read_table
from sevscore.tables.read.packing import is_packed, unpack
from sevscore.tables.read.table import SeveralSheets, TooLarge, rows_per_chunk
from sevscore.tables.scoring import Scored, TableScorer, make_room
from sevscore.tables.write.formats import write_csv
from sevscore.tables.write.sorting import sort_frame
from sevscore.tables.write.workbook import write_xlsx

__all__ = ["NoColumn", "SeveralSheets", "TooLarge", "as_bytes", "as_frame", "features_by_row", "score_body"]

NAME = "The table"
# Each cell takes this much memory even if it is empty, so it counts against the limit on the unpacked size.
BYTES_PER_CELL = 16
# To explain a row takes as long as to score a hundred or more.
MOST_EXPLAINED = 500


class _Body(io.BytesIO):
    """Bytes that call a checkpoint as they are decoded, so that any pass over the text can be cancelled."""

    def __init__(self, content: bytes, checkpoint: Callable[[], None]) -> None:
        super().__init__(content)
        self._checkpoint = checkpoint

    def read1(self, size: int | None = -1, /) -> bytes:
        self._checkpoint()
        return super().read1(size)


def score_body(
    model: Model,
    body: bytes,
    reading: Reading = AS_IT_COMES,
    *,
    most_rows: int,
    most_bytes: int,
    matched: Mapping[str, str] | None = None,
    explain: bool = False,
    checkpoint: Callable[[], None] = lambda: None,
) -> list[Scored]:
    """Score CSV, JSON or xlsx, which may be packed with gzip or zip. `most_bytes` limits the unpacked size.

    `checkpoint` is called between chunks, and raises if the work is no longer wanted. `matched` gives, by
    feature, a column that holds it under another heading.
    """
    file: IO[bytes] = _Body(body, checkpoint)
    if is_packed(file):
        file = unpack(NAME, file, _Body(b"", checkpoint), most_bytes)
    most_cells = most_bytes // BYTES_PER_CELL
    expected = [feature.name for feature in model.sidecar.features]
    matched = matched or {}
    if matched.keys() - expected:
        raise InputError("--match names a feature that this model does not have. Write each as FEATURE=COLUMN.")
    table = read_table(NAME, file, reading, [*expected, *matched.values()], most_bytes, most_cells)
    # Short rows are padded to the table's width, so they can make more cells than the text holds.
    most_rows = min(most_rows, most_cells // max(len(table.columns), 1))
    if explain:
        most_rows = min(most_rows, MOST_EXPLAINED)
    chunks, rows = [], 0
    for chunk in table.chunks():
        checkpoint()
        rows += len(chunk.rows)
        if rows > most_rows:
            raise TooLarge(f"{NAME} has more than {most_rows:,} rows. Send it in parts, or use `sevscore score`.")
        chunks.append(chunk)
    table = replace(table, chunks=lambda: iter(chunks), matched=matched)
    scoring = TableScorer(model, table, reading.decimal, explain)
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


def features_by_row(model: Model, parts: Sequence[Scored]) -> dict[int, dict[str, Value]]:
    """Each row's values as /score takes them. A cell that could not be read becomes text that /score refuses too."""
    return {
        row: {
            feature.name: "(unreadable)" if isinf(value) else feature.decode(value)
            for feature, value in zip(model.sidecar.features, values, strict=True)
        }
        for part in parts
        for row, values in zip(part.rows.tolist(), part.values.tolist(), strict=True)
    }


def as_bytes(frame: pl.DataFrame, extension: Literal["csv", "xlsx"], checkpoint: Callable[[], None]) -> bytes:
    def slices() -> Iterator[pl.DataFrame]:
        step = max(rows_per_chunk(frame.width) // 10, 1)
        for start in range(0, max(len(frame), 1), step):
            checkpoint()
            yield frame.slice(start, step)

    file = io.BytesIO()
    write = write_xlsx if extension == "xlsx" else write_csv
    write(slices(), file)
    return file.getvalue()
