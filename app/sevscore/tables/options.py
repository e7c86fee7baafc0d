"""How a table is to be read, where the file does not show it."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Decimal = Literal["point", "comma"]
Order = Literal["score", "closeness"]
"""How a scored table is sorted: by falling score, or by closeness to a worse category."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    sheet: str | None = None
    """The sheet of a workbook, by name or by number from 1."""
    decimal: Decimal | None = None
    """The decimal mark, for a file that does not show what 1,234 means."""
    separator: str | None = None
    """What separates a text file's cells: one character, or `tab`."""
    encoding: str | None = None
    """A text file's encoding, if not UTF-8, UTF-16 or Windows-1252."""
    names: str | None = None
    """The columns' names, separated by commas, for a file without a header."""
    absent: str | None = None
    """A trained model's features that the table has no column for, separated by commas. They count as missing."""


AS_IT_COMES = Reading()


@dataclass(frozen=True, kw_only=True)
class Timing:
    observations: Path | None = None
    """A table of timed observations, or a FHIR bulk export. The first table then has a row for each stay and moment."""
    layout: str | None = None
    """The observations' columns: TIME,NAME,VALUE and perhaps UNIT, or TIME alone if each measurement has a column."""
    at: str | None = None
    """The stays' column with the moment of scoring, or one moment for all, such as 24h."""
    known: str | None = None
    """The observations' column with the time at which each became known, if that may be later than it was taken."""
    times: str | None = None
    """How to read times that do not show it: seconds, minutes, hours, days, day-first or month-first."""
    zone: str | None = None
    """The zone of times that name none, such as Europe/London."""


UNTIMED = Timing()


def split_names(text: str) -> list[str]:
    """Names separated by commas. One that holds a comma stands in double quotes."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def join_names(names: Sequence[str]) -> str:
    """The text that `split_names` reads as these names."""
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(names)
    return text.getvalue()
