"""Columns kept compressed until they are needed: as they are read, cells take several times their file's size."""

import io

import polars as pl


def pack(column: pl.Series) -> bytes:
    packed = io.BytesIO()
    column.to_frame("cells").write_parquet(packed, compression="lz4", statistics=False)
    return packed.getvalue()


def unpack(packed: bytes) -> pl.Series:
    return pl.read_parquet(packed).to_series()
