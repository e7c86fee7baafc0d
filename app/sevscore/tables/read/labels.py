"""From cells to yes and no, levels and outcome categories."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import nan
from string import ascii_lowercase

import polars as pl

from sevscore.arrays import Floats
from sevscore.names import fold
from sevscore.scoring.rules import UNREADABLE

MISSING: tuple[str, ...] = ("", "na", "n/a", "null", "?", ".", "#n/a", "#nv", "#n/d", "\\n", "nan", "<na>", "#null!")
# Stata and SAS write their kinds of missing value as .a to .z.
MISSING += tuple(f".{letter}" for letter in ascii_lowercase)
# The longer words are those that Excel writes in German, French, Spanish, Italian, Portuguese and Dutch.
YES = ("yes", "y", "true", "t", "1", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar")
NO = ("no", "n", "false", "f", "0", "falsch", "faux", "falso", "onwaar")
TRUTH = dict.fromkeys(NO, 0.0) | dict.fromkeys(YES, 1.0)

_SPREADSHEET_FORM = re.compile(r"'([=+\-@].*)|(-?\d+)(?:[.,]00?|\.0{4,})|(\d)\.000")


def key(label: str) -> str:
    """The form in which a table's names and labels are compared.

    Beyond what `fold` ignores, it drops what a spreadsheet adds:
    the zeros of 1.0, the apostrophe that keeps a formula text, and doubled or no-break spaces.
    """
    folded = " ".join(fold(label).split())
    match = _SPREADSHEET_FORM.fullmatch(folded)
    return match[match.lastindex or 0] if match else folded


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    return cells.cast(pl.String)


def missing_keys(codes: Iterable[str]) -> dict[str, float]:
    return dict.fromkeys([*MISSING, *map(key, codes)], nan)


def label_keys(labels: Sequence[str]) -> dict[str, float]:
    """Each label's index by its key. Where the labels hold a yes and a no, any spelling of those counts."""
    own = {key(label): float(index) for index, label in enumerate(labels)}
    answers = {TRUTH[word]: own[word] for word in own if word in TRUTH and (len(own) == 2 or word in ("yes", "no"))}
    return ({word: answers[truth] for word, truth in TRUTH.items()} if len(answers) == 2 else {}) | own


def read_labels(cells: pl.Series, meanings: Mapping[str, float]) -> Floats:
    """What each cell's key means: NaN for an empty cell, `UNREADABLE` for an unknown key."""
    text = as_text(cells)
    distinct = text.unique().drop_nulls().to_list()
    meant = pl.Series([meanings.get(key(label), UNREADABLE) for label in distinct], dtype=pl.Float64)
    return meant.gather(text.cast(pl.Enum(distinct)).to_physical()).to_numpy()
