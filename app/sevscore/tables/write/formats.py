"""Writing a table as CSV, xlsx or Parquet."""

import gzip
import io
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

import polars as pl

from sevscore.errors import InputError
from sevscore.tables.read.labels import as_text
from sevscore.tables.write.files import check_folder_of, whole_file
from sevscore.tables.write.workbook import write_large_xlsx

Frames = Iterable[pl.DataFrame]
Writer = Callable[[Frames, IO[bytes]], None]

_FORMULA = r"^\s*[=+\-@]"
_NUMBER = r"^[+\-]([0-9]+([.,][0-9]+)*|[.,][0-9]+)([eE][+\-]?[0-9]+)?$"


def write_csv(frames: Frames, file: IO[bytes], separator: str = ",") -> None:
    for number, frame in enumerate(frames):
        header = (
            [pl.DataFrame([_escape_formulas(pl.Series(frame.columns)).to_list()], orient="row")] if number == 0 else []
        )
        for part in [*header, pl.DataFrame([*map(_escape_formulas, frame)])]:
            part.write_csv(file, include_header=False, separator=separator)


def _escape_formulas(column: pl.Series) -> pl.Series:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""
    if column.dtype.is_numeric():
        return column
    text = as_text(column)
    risky = text.str.contains(_FORMULA)
    return ("'" + text).zip_with(risky & ~text.str.contains(_NUMBER), text).alias(text.name) if risky.any() else text


def write_packed_csv(frames: Frames, file: IO[bytes]) -> None:
    with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
        write_csv(frames, cast(IO[bytes], packed))


def write_parquet(frames: Frames, file: IO[bytes]) -> None:
    """polars cannot append to a file, so the frames wait in a private folder to be joined."""
    with TemporaryDirectory() as folder:
        parts: list[Path] = []
        for frame in frames:
            part = io.BytesIO()
            frame.write_parquet(part, compression="lz4", statistics=False)
            parts.append(Path(folder, f"{len(parts)}.parquet"))
            parts[-1].write_bytes(part.getbuffer())
        try:
            pl.scan_parquet(parts, glob=False, low_memory=True).sink_parquet(file)
        except pl.exceptions.ComputeError as error:
            raise OSError(str(error)) from None


WRITERS: dict[str, Writer] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, separator="\t"),
    ".csv.gz": write_packed_csv,
    ".xlsx": write_large_xlsx,
    ".parquet": write_parquet,
}


def writer_for(out: Path | None) -> Writer:
    """The writer for the file's extension, or for CSV if it has none."""
    if out is None:
        return write_csv
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file, such as {out / 'scored.csv'}.")
    check_folder_of(out)
    for extension, writer in WRITERS.items():
        if out.name.lower().endswith(extension) or not out.suffix:
            return writer
    raise InputError(f"A table cannot be written as {out.suffix}. End the name with one of {', '.join(WRITERS)}.")


def write_table(frames: Frames, out: Path | None, *, private: bool = False) -> None:
    """Write one or more frames of the same columns to a file, or else to standard output."""
    write = writer_for(out)
    with whole_file(out, private=private) as file:
        write(frames, file)
