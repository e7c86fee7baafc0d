"""The files of SPSS, Stata and SAS, with their value labels and declared missing codes."""

from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import polars as pl

from sevscore.errors import InputError
from sevscore.tables.read.table import Chunk, Table, TooLarge, check_width, listing, rows_per_chunk

# By the pattern of a file's first bytes, the pyreadstat function that reads it.
READERS = {
    rb"\$FL[23]": "read_sav",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "read_dta",
    rb"HEADER RECORD\*{7}LIB": "read_xport",
    rb"\x00{12}\xc2\xea\x81\x60": "read_sas7bdat",
}


def read_statistical(name: str, file: IO[bytes], reader: str, encoding: str | None, most_bytes: int) -> Table:
    frame, metadata = _load(name, file, reader, encoding, most_bytes)
    columns, partly_labelled = [], []
    for column in frame:
        if metadata.readstat_variable_types[column.name] == "float":
            # Stata's single precision would turn 36.6 into 36.599998.
            column = column.cast(pl.Float32).cast(pl.String).cast(pl.Float64)
        labels = metadata.variable_value_labels.get(column.name, {})
        values = set(column.drop_nulls().unique()) - {""} if labels else set()
        if values and values <= labels.keys():
            column = _labelled(column, {value: labels[value] for value in values})
        elif values & labels.keys():
            partly_labelled.append(column.name)
        columns.append(_without_needless_decimals(column))
    notice = (
        f"Only some values have labels in {listing(partly_labelled)}, so the codes are read. "
        "If a code stands for a missing value, declare it as such."
    )
    whole = Chunk(pl.DataFrame(columns), np.arange(len(frame)) + 1, 1)
    step = rows_per_chunk(frame.width)
    return Table(name, frame.columns, lambda: whole.split(step), notices=[notice] if partly_labelled else [])


def _load(name: str, file: IO[bytes], reader: str, encoding: str | None, most_bytes: int) -> tuple[pl.DataFrame, Any]:
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f"{name} is an SPSS, Stata or SAS file. Install sevscore[train] or pyreadstat, or save it as CSV."
        ) from None

    def read(**options: object) -> Any:
        file.seek(0)
        return getattr(pyreadstat, reader)(file, output_format="polars", encoding=encoding, **options)

    try:
        _, metadata = read(metadataonly=True)
        check_width(name, metadata.number_columns)
        row_bytes = sum(max(width, 8) for width in metadata.variable_storage_width.values())
        most_rows = most_bytes // max(row_bytes, 8)
        if (metadata.number_rows or 0) <= most_rows:
            # Some files do not state their number of rows.
            frame, metadata = read(row_limit=0 if metadata.number_rows else most_rows + 1)
            if len(frame) <= most_rows:
                return frame, metadata
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError):
        raise InputError(
            f"{name} is a damaged SPSS, Stata or SAS file, or has another encoding. "
            "Save it again, or name its encoding, as in --encoding latin1."
        ) from None
    raise TooLarge(f"{name} unpacks to more than {most_bytes >> 20:,} MB. Split it, or save it as CSV.")


def _labelled(column: pl.Series, labels: Mapping[Any, str]) -> pl.Series:
    return column.replace_strict(labels, default=None, return_dtype=pl.String)


def _without_needless_decimals(column: pl.Series) -> pl.Series:
    """These programs store an id or a code of 12 as 12.0."""
    if column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    return column
