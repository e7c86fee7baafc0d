"""From cells to yes and no, levels and outcome categories."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import nan
from string import ascii_lowercase
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from sevscore.arrays import Floats, Integers
from sevscore.names import fold
from sevscore.scoring.rules import UNREADABLE

MISSING: tuple[str, ...] = ("", "na", "n/a", "null", "?", ".", "#n/a", "#nv", "#n/d", "\\n", "nan", "<na>", "#null!")
# Stata and SAS write their kinds of missing value as .a to .z.
MISSING += tuple(f".{letter}" for letter in ascii_lowercase)
# The longer words are those that Excel writes in German, French, Spanish, Italian, Portuguese and Dutch.
YES = ("yes", "y", "true", "t", "1", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar")
NO = ("no", "n", "false", "f", "0", "falsch", "faux", "falso", "onwaar")
TRUTH = dict.fromkeys(NO, 0.0) | dict.fromkeys(YES, 1.0)

# A column has few labels if its first rows show no more than this.
SAMPLE, FEW_LABELS = 1000, 6

_SPREADSHEET_FORM = re.compile(r"'([=+\-@].*)|(-?\d+)(?:[.,]00?|\.0{4,})|(\d)\.000")


def key(label: str) -> str:
    """The form in which a table's names and labels are compared.

    Beyond what `fold` ignores, it drops what a spreadsheet adds:
    the zeros of 1.0, the apostrophe that keeps a formula text, and doubled or no-break spaces.
    """
    if label.isascii() and label.isalnum():  # A table of observations has many thousand ids of this kind.
        return label.lower()
    folded = " ".join(fold(label).split())
    match = _SPREADSHEET_FORM.fullmatch(folded)
    return match[match.lastindex or 0] if match else folded


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    return cells.cast(pl.String)


def all_begin_with(cells: pl.Series, first: str, last: str) -> bool:
    """Whether every text begins with a character in this range. That is far quicker to see than by a pattern."""
    return not cells.has_nulls() and (cells >= first).all() and (cells < chr(ord(last) + 1)).all()


def missing_keys(codes: Iterable[str]) -> dict[str, float]:
    return dict.fromkeys([*MISSING, *map(key, codes)], nan)


def label_keys(labels: Sequence[str]) -> dict[str, float]:
    """Each label's index by its key. Where the labels hold a yes and a no, any spelling of those counts."""
    own = {key(label): float(index) for index, label in enumerate(labels)}
    answers = {TRUTH[word]: own[word] for word in own if word in TRUTH and (len(own) == 2 or word in ("yes", "no"))}
    return ({word: answers[truth] for word, truth in TRUTH.items()} if len(answers) == 2 else {}) | own


class Coded(NamedTuple):
    """A column as its distinct texts, in the order of their first rows, and each cell's position among them."""

    texts: pl.Series
    codes: Integers

    @classmethod
    def of(cls, cells: pl.Series) -> Self:
        """An empty cell is empty text."""
        text = as_text(cells)
        # Most columns hold a few labels, and comparing with each is far quicker than looking every cell up.
        usual = text.head(SAMPLE).unique(maintain_order=True)
        if len(usual) <= FEW_LABELS:
            numbers = np.zeros(len(text), np.int8)
            for number, label in enumerate(usual, 1):
                numbers += np.int8(number) * (text.is_null() if label is None else text.eq_missing(label)).to_numpy()
            if numbers.all():
                return cls(usual.fill_null(""), (numbers - 1).astype(np.intp))
        text = text.fill_null("") if text.has_nulls() else text
        distinct = text.unique(maintain_order=True)
        return cls(distinct, text.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.intp))

    @classmethod
    def of_runs(cls, cells: pl.Series) -> Self:
        """The same, but quicker where a text fills many rows in a run, as a stay's id or a time does."""
        text = as_text(cells)
        starts = np.flatnonzero(np.append(len(text) > 0, text[1:].ne_missing(text[:-1]).to_numpy()))
        texts, codes = cls.of(text.gather(starts))
        return cls(texts, codes.repeat(np.append(starts[1:], len(text)) - starts))

    @classmethod
    def joined(cls, parts: Sequence["Coded"]) -> Self:
        """One column from its consecutive parts."""
        texts, shared = cls.of(pl.concat(part.texts for part in parts))
        recodings = np.split(shared, np.cumsum([len(part.texts) for part in parts[:-1]]))
        return cls(texts, np.concatenate([own.take(part.codes) for own, part in zip(recodings, parts, strict=True)]))


def read_labels(cells: pl.Series, meanings: Mapping[str, float]) -> Floats:
    """What each cell's key means: NaN for an empty cell, `UNREADABLE` for an unknown key."""
    labels, codes = Coded.of(cells)
    meant = [meanings.get(key(label), UNREADABLE) if label else nan for label in labels]
    return np.array(meant, float).take(codes)
