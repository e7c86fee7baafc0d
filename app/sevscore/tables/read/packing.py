"""A table that is packed with gzip, or is the one file in a zip archive."""

import gzip
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import IO

from sevscore.errors import InputError
from sevscore.tables.read.table import TooLarge
from sevscore.tables.read.text import BLOCK

GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
WORKBOOK_PART = "xl/workbook.xml"
# The zipfile module unpacks the other methods without a bound.
ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def first_bytes(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(32)
    file.seek(0)
    return start


def is_packed(file: IO[bytes]) -> bool:
    """An xlsx workbook is a zip archive too, but is read as it is."""
    if first_bytes(file).startswith(ZIP):
        try:
            with zipfile.ZipFile(file) as archive:
                return WORKBOOK_PART not in archive.namelist()
        except (zipfile.BadZipFile, RuntimeError, ValueError):
            return False  # The workbook reader names the damage.
    return first_bytes(file).startswith(GZIP)


def unpack(name: str, packed: IO[bytes], target: IO[bytes], most_bytes: int) -> IO[bytes]:
    is_gzip = first_bytes(packed).startswith(GZIP)
    try:
        with gzip.open(packed) if is_gzip else _only_member(name, zipfile.ZipFile(packed)) as source:
            while block := source.read(BLOCK):
                if target.tell() + len(block) > most_bytes:
                    raise TooLarge(f"{name} unpacks to more than {most_bytes >> 20:,} MB. Unpack or split it first.")
                target.write(block)
    except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, NotImplementedError):
        kind = "gzip" if is_gzip else "zip"
        raise InputError(f"{name} is a damaged or incomplete {kind} file. Pack or copy it again.") from None
    return target


def _only_member(name: str, archive: zipfile.ZipFile) -> IO[bytes]:
    # macOS adds hidden files to the archives that it makes.
    members = [m for m in archive.infolist() if not m.is_dir() and not PurePosixPath(m.filename).name.startswith(".")]
    if len(members) != 1:
        raise InputError(
            f"{name} is a zip archive of {len(members):,} files, and no xlsx workbook. "
            "Unpack the table, or save it as xlsx or CSV."
        )
    is_encrypted = members[0].flag_bits & 1
    if is_encrypted or members[0].compress_type not in ZIP_METHODS:
        raise InputError(f"{name} has a password, or is packed by an unusual method. Unpack it first.")
    return archive.open(members[0])
