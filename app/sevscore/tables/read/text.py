"""From a file's bytes to its text."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import polars as pl
from charset_normalizer import from_bytes

from sevscore.errors import InputError
from sevscore.tables.read.table import TooLarge

BLOCK = 4 << 20  # Characters.
SCAN = 1 << 16  # Bytes; few enough to stay in the cache.
LONGEST_LINE = 8 << 20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # By preference: text that is valid in an earlier one is no accident.

_UTF8_AS_CP1252 = re.compile("[ÂÃ][\xa0-\xbf]")


class Text:
    """A text file that can be read many times, in blocks of whole lines which end in a bare line feed."""

    def __init__(self, name: str, file: IO[bytes], encoding: str | None) -> None:
        self.name, self._file, self._guessed = name, file, encoding is None
        self.encoding = encoding or self._guess()
        self._size = file.seek(0, io.SEEK_END)

    @property
    def done(self) -> float:
        return self._file.tell() / max(self._size, 1)

    def blocks(self, size: int | None = None) -> Iterator[str]:
        start = 0
        with self._reader() as reader:
            try:
                while block := reader.read(size or BLOCK):
                    block += self._rest_of_line(reader)
                    if (fault := self._first_fault(block)) is not None:
                        raise self._undecodable(start + fault)
                    yield block if start else block.removeprefix("\ufeff")
                    start += len(block)
            except UnicodeError:
                raise self._undecodable(start) from None

    def holds_commas_in_numbers(self, only_in_quotes: bool) -> bool:
        needle, start = (b'"', r""""[\s+\-−]*[0-9][0-9.\s'’]*""") if only_in_quotes else (b",", "[0-9]")
        self._file.seek(0)
        if not any(needle in block for block in iter(partial(self._file.read, SCAN), b"")):
            return False
        return any(pl.Series([block]).str.contains(f"{start},[0-9]").item() for block in self.blocks())

    @contextmanager
    def _reader(self) -> Iterator[IO[str]]:
        self._file.seek(0)
        try:
            reader = io.TextIOWrapper(self._file, self.encoding, "surrogateescape")
        except (LookupError, ValueError):
            raise InputError(f"--encoding {self.encoding} is unknown. Give one such as cp1250 or shift_jis.") from None
        try:
            yield reader
        finally:
            if not self._file.closed:
                reader.detach()

    def _rest_of_line(self, reader: IO[str]) -> str:
        rest = reader.readline(LONGEST_LINE)
        if len(rest) == LONGEST_LINE:
            raise TooLarge(f"{self.name} has a line of more than {LONGEST_LINE >> 20} MB. Is it a table?")
        return rest

    def _guess(self) -> str:
        """From the first line that is not plain ASCII, wherever in the file that is."""
        self._file.seek(0)
        while block := self._file.read(SCAN) + self._file.readline(LONGEST_LINE):
            if not block.isascii():
                line = next(line for line in block.splitlines() if not line.isascii())
                even = line + b"\0" * (len(line) % 2)  # UTF-16 has two bytes to a character.
                matches = from_bytes(even, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False)
                return min((match.encoding for match in matches), key=ENCODINGS.index, default=ENCODINGS[0])
        return ENCODINGS[0]

    def _first_fault(self, block: str) -> int | None:
        if "\0" in block:
            return block.index("\0")
        if block.isascii():
            return None
        try:
            block.encode()
        except UnicodeEncodeError as error:
            return error.start
        mixed = self._guessed and self.encoding == "cp1252" and _UTF8_AS_CP1252.search(block)
        return mixed.start() if mixed else None

    def _undecodable(self, position: int) -> InputError:
        with self._reader() as reader:
            line = 1 + sum(reader.read(min(BLOCK, position - at)).count("\n") for at in range(0, position, BLOCK))
        return InputError(
            f"{self.name}, line {line}: this is not {self.encoding.replace('_', '-').upper()} text, or holds a NUL. "
            "Save the table as CSV UTF-8, or name its encoding, as in --encoding latin-1 or --encoding utf-16-le."
        )
