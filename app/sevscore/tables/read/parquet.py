"""Parquet files. Their columns keep their types."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

from sevscore.errors import InputError
from sevscore.tables.read.table import Chunk, Table, rows_per_chunk


def read_parquet(name: str, file: IO[bytes]) -> Table:
    damaged = InputError(f"{name} is a damaged or incomplete Parquet file. Write or copy it again.")
    try:
        file.seek(0)
        scan = pl.scan_parquet(file)
        schema, height = scan.collect_schema(), scan.select(pl.len()).collect().item()
    except pl.exceptions.PolarsError:
        raise damaged from None
    columns = [column.strip() or f"column {position}" for position, column in enumerate(schema, 1)]

    def chunks() -> Iterator[Chunk]:
        step = rows_per_chunk(len(columns))
        for start in range(0, max(height, 1), 4 * step):
            try:
                cells = scan.slice(start, 4 * step).collect()
            except pl.exceptions.PolarsError:
                raise damaged from None
            cells.columns = columns
            for offset in range(0, max(len(cells), 1), step):
                part = cells.slice(offset, step)
                rows = np.arange(len(part)) + start + offset + 1
                yield Chunk(part, rows, (start + offset + len(part)) / max(height, 1))

    unnamed = frozenset(column for column, given in zip(columns, schema, strict=True) if not given.strip())
    return Table(name, columns, chunks, unnamed=unnamed)
