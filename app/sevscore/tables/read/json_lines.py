"""JSON Lines, or a JSON array: one object for each patient. An object may also be the body of `POST /score`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import orjson
import polars as pl

from sevscore.errors import InputError
from sevscore.tables.read.labels import key
from sevscore.tables.read.table import LONGEST_CELL, Chunk, Table, TooLarge, check_width, rows_per_chunk
from sevscore.tables.read.text import Text

LARGEST_ARRAY = 256 << 20  # An array is held in memory, as text.
_ARRAY_MARK = re.compile(r"\s*([\[,\]]?)\s*")


class _Pairs(list[tuple[str, Any]]):
    """A JSON object as it was written, with any repeated names."""


# Numbers stay as they were written, so that a long id keeps its digits.
_decoder = json.JSONDecoder(object_pairs_hook=_Pairs, parse_float=str, parse_int=str, parse_constant=str)


def read_json_lines(text: Text) -> Table:
    spellings: dict[str, None] = {}
    for _, line in _lines(text):
        with suppress(ValueError, TypeError, RecursionError):
            spellings.update(dict.fromkeys(name for name, _ in _pairs(line)))
        check_width(text.name, len(spellings))
    if not spellings:
        raise InputError(f"{text.name} is not JSON Lines. Write each patient as one object on one line.")
    names = {key(spelling): spelling.strip() for spelling in reversed(spellings)}
    column_of = {spelling: names[key(spelling)] for spelling in spellings}
    columns = [*dict.fromkeys(column_of.values())]

    def chunks() -> Iterator[Chunk]:
        lines = _lines(text)
        while batch := [*islice(lines, rows_per_chunk(len(columns)) // 4)]:
            cells: dict[str, list[str | None]] = {column: [None] * len(batch) for column in columns}
            faults = {}
            for position, (_, line) in enumerate(batch):
                try:
                    pairs = _pairs(line)
                except (ValueError, TypeError, RecursionError):
                    faults[position] = "is not a JSON object: write one on each line."
                    continue
                if len({column_of[name] for name, _ in pairs}) < len(pairs):
                    faults[position] = "gives a name twice: give each once."
                    pairs = pairs[:1]
                for name, value in pairs:
                    cells[column_of[name]][position] = value if value is None or type(value) is str else _text(value)
            frame = pl.DataFrame(cells, dict.fromkeys(columns, pl.String))
            if max(frame.select(pl.all().str.len_chars().max().fill_null(0)).row(0)) > LONGEST_CELL:
                raise TooLarge(f"{text.name} has a value of more than {LONGEST_CELL:,} characters. Shorten it.")
            yield Chunk(frame, np.array([number for number, _ in batch]), text.done, faults)

    may_hold_commas = text.opening.startswith("[") or text.holds_commas_in_numbers(only_in_quotes=True)
    return Table(text.name, columns, chunks, may_hold_commas=may_hold_commas)


def _lines(text: Text) -> Iterator[tuple[int, str]]:
    if text.opening.startswith("["):
        return enumerate(_elements(text), 1)
    lines = (line for block in text.blocks() for line in block.removesuffix("\n").split("\n"))
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _elements(text: Text) -> Iterator[str]:
    """The text of each element of an array."""
    if text.size > LARGEST_ARRAY:
        raise TooLarge(f"{text.name} is a JSON array of more than {LARGEST_ARRAY >> 20} MB. Save it as JSON Lines.")
    array = "".join(text.blocks(text.size))
    mark = _ARRAY_MARK.match(array)
    with suppress(ValueError, RecursionError):
        while mark and mark[1] in ("[", ","):
            _, end = _decoder.raw_decode(array, mark.end())
            yield array[mark.end() : end]
            mark = _ARRAY_MARK.match(array, end)
    if not mark or mark[1] != "]" or mark.end() < len(array):
        raise InputError(f"{text.name} is a damaged or incomplete JSON array. Export or copy it again.")


def _pairs(line: str) -> list[tuple[str, Any]]:
    pairs = _decoder.decode(line)
    if not isinstance(pairs, _Pairs):
        raise TypeError
    if "\\u" in line:
        orjson.dumps(pairs)  # Half of a surrogate pair is no text.
    if '"features"' not in line:
        return pairs
    return [
        pair
        for name, value in pairs
        for pair in (value if name == "features" and isinstance(value, _Pairs) else [(name, value)])
    ]


def _text(value: object) -> str:
    return json.dumps(dict(value) if isinstance(value, _Pairs) else value, ensure_ascii=False)
