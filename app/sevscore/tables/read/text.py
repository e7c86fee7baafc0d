"""From a file's bytes to its text."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import IO

import polars as pl
from charset_normalizer import from_bytes

from sevscore.errors import InputError
from sevscore.tables.read.table import TooLarge

BLOCK = 4 << 20  # This many characters are read at a time.
SCAN = 1 << 16  # A search reads this many bytes at a time, which is few enough to stay in the cache.
LONGEST_LINE = 8 << 20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # The strictest comes first: text is not valid in it by accident.
GUESS_NOTICE = (
    "The file is not UTF-8, and was read as Windows-1252. "
    "If names or levels look garbled, name its encoding, as in --encoding gbk or --encoding cp1250."
)

# No table holds a NUL, and the decoder turns each byte that it cannot read into a surrogate.
_UNREADABLE = "[\0\udc80-\udcff]"
# Windows-1252 accepts nearly any byte, but shows an accented letter of UTF-8 as such a pair.
_UTF8_AS_CP1252 = "[ÂÃ][\xa0-\xbf]"


def _encoding_of(file: IO[bytes]) -> str:
    """A file may be larger than memory, so it is judged by its first line that is not plain ASCII."""
    file.seek(0)
    blocks = iter(lambda: file.read(SCAN) + file.readline(LONGEST_LINE), b"")
    lines = (line for block in blocks if not block.isascii() for line in block.splitlines())
    sample = next((line for line in lines if not line.isascii()), b"")
    sample += b"\0" * (len(sample) % 2)  # UTF-16 has two bytes to a character.
    matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False)
    return min((match.encoding for match in matches), key=ENCODINGS.index, default=ENCODINGS[0])


class Text:
    """A text file that can be read many times, in blocks of whole lines which end in a bare line feed."""

    def __init__(self, name: str, file: IO[bytes], encoding: str | None) -> None:
        self.name, self._file = name, file
        self.encoding = encoding or _encoding_of(file)
        is_guess = not encoding and self.encoding == "cp1252"
        self.notices = [GUESS_NOTICE] if is_guess else []
        self._fault = re.compile(f"{_UNREADABLE}|{_UTF8_AS_CP1252}" if is_guess else _UNREADABLE)
        self.size = file.seek(0, io.SEEK_END)

    @property
    def done(self) -> float:
        return self._file.tell() / max(self.size, 1)

    @cached_property
    def opening(self) -> str:
        """The first characters that are not white space, which tell JSON from CSV."""
        with self._reader() as reader, suppress(UnicodeError):  # `blocks` names such a fault.
            return "".join(reader.read(200).removeprefix("\ufeff").split())
        return ""

    def blocks(self, size: int | None = None) -> Iterator[str]:
        start = 0
        with self._reader() as reader:
            try:
                while block := reader.read(size or BLOCK):
                    block += self._rest_of_line(reader)
                    fault = ("\0" in block or not block.isascii()) and self._fault.search(block)
                    if fault:
                        raise self._undecodable(start + fault.start())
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

    def _undecodable(self, position: int) -> InputError:
        with self._reader() as reader:
            line = 1 + sum(reader.read(min(BLOCK, position - at)).count("\n") for at in range(0, position, BLOCK))
        return InputError(
            f"{self.name}, line {line}: this is not {self.encoding.replace('_', '-').upper()} text, or holds a NUL. "
            "Save the table as CSV UTF-8, or name its encoding, as in --encoding latin-1 or --encoding utf-16-le."
        )
