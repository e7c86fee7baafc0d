"""Writing a table as CSV, xlsx or Parquet. A file appears whole or not at all."""

import gzip
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, cast

import polars as pl

from sevscore.errors import InputError
from sevscore.tables.read.labels import as_text

Frames = Iterable[pl.DataFrame]
Writer = Callable[[Frames, IO[bytes]], None]
SHEET_ROWS, SHEET_CELL, SHEET_DIGITS = 1_048_576, 32_767, 15

_FORMULA = r"^\s*[=+\-@]"
_NUMBER = r"^[+\-]([0-9]+([.,][0-9]+)*|[.,][0-9]+)([eE][+\-]?[0-9]+)?$"


def write_csv(frames: Frames, file: IO[bytes], separator: str = ",") -> None:
    for number, frame in enumerate(frames):
        header = [pl.DataFrame([_inert(pl.Series(frame.columns)).to_list()], orient="row")] if number == 0 else []
        for part in [*header, pl.DataFrame([*map(_inert, frame)])]:
            # By way of memory, so that a full disk is an OSError.
            part.write_csv(text := io.BytesIO(), include_header=False, separator=separator)
            file.write(text.getbuffer())


def _inert(column: pl.Series) -> pl.Series:
    """With an apostrophe before each text that a spreadsheet would run as a formula."""
    if column.dtype.is_numeric():
        return column
    text = as_text(column)
    risky = text.str.contains(_FORMULA)
    return ("'" + text).zip_with(risky & ~text.str.contains(_NUMBER), text).alias(text.name) if risky.any() else text


def write_packed_csv(frames: Frames, file: IO[bytes]) -> None:
    with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
        write_csv(frames, cast(IO[bytes], packed))


def write_xlsx(frames: Frames, file: IO[bytes]) -> None:
    import xlsxwriter

    kept, height = [], 1
    for frame in frames:
        kept.append(pl.DataFrame([*map(_for_sheet, frame)]))
        if (height := height + len(frame)) > SHEET_ROWS:
            raise InputError(f"A sheet holds {SHEET_ROWS - 1:,} patients at most. Write .csv or .parquet instead.")
    names = kept[0].columns
    # Large tables are streamed by way of a temporary file; small ones never touch the disk.
    options = {"constant_memory" if height > 100_000 else "in_memory": True, "use_zip64": height > 100_000}
    with xlsxwriter.Workbook(packed := io.BytesIO(), options) as workbook:
        sheet, bold = workbook.add_worksheet("scored"), workbook.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, height - 1, len(names) - 1)
        for column, name in enumerate(names):
            sheet.set_column(column, column, min(max(len(name) + 4, 12), 40))
            sheet.write_string(0, column, name, bold)
        for number, row in enumerate((row for frame in kept for row in frame.iter_rows()), 1):
            for column, cell in enumerate(row):
                if cell is not None:
                    (sheet.write_string if isinstance(cell, str) else sheet.write_number)(number, column, cell)
    file.write(packed.getbuffer())


def _for_sheet(column: pl.Series) -> pl.Series:
    """Numbers that a spreadsheet can hold stay numbers. All else is text, which it neither runs nor rounds."""
    if column.dtype.is_numeric() and (column.cast(pl.Float64).abs() < 10**SHEET_DIGITS).all():
        return column.cast(pl.Float64)
    text = as_text(column)
    if (text.str.len_chars() > SHEET_CELL).any():
        raise InputError(f"{column.name} has a text too long for a sheet's cell. Write .csv or .parquet instead.")
    return text


def write_parquet(frames: Frames, file: IO[bytes]) -> None:
    """polars cannot append to a file, so the frames wait on disk to be joined."""
    with TemporaryDirectory() as folder:
        parts: list[Path] = []
        for frame in frames:
            frame.write_parquet(part := io.BytesIO(), compression="lz4", statistics=False)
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
    ".xlsx": write_xlsx,
    ".parquet": write_parquet,
}


def check_folder_of(file: Path) -> None:
    if not file.parent.is_dir():
        raise InputError(f"The folder {file.parent} does not exist. Create it first.")


def writer_for(out: Path | None) -> Writer:
    """By the file's extension; CSV where there is none."""
    if out is None:
        return write_csv
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file, such as {out / 'scored.csv'}.")
    check_folder_of(out)
    for extension, writer in WRITERS.items():
        if out.name.lower().endswith(extension) or not out.suffix:
            return writer
    raise InputError(f"A table cannot be written as {out.suffix}. End the name with one of {', '.join(WRITERS)}.")


def write_table(frames: Frames, out: Path | None) -> None:
    """Write one or more frames of the same columns to a file, or else to standard output."""
    write = writer_for(out)
    with whole_file(out) as file:
        write(frames, file)


@contextmanager
def whole_file(path: Path | None) -> Iterator[IO[bytes]]:
    """A file to write to. Its content reaches the path, or standard output, only if the block ends well."""
    if path is None or (path.exists() and not path.is_file()):
        with TemporaryFile() as file:
            yield file
            file.seek(0)
            with path.open("wb") if path else nullcontext(sys.stdout.buffer) as stream:
                shutil.copyfileobj(file, stream)
        return
    target = path.resolve()
    draft = target.with_name(f".{token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{path} could not be written: {error.strerror or error}. Nothing was changed.") from None
    finally:
        draft.unlink(missing_ok=True)
