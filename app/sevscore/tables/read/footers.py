"""Totals and notes among a table's rows, which must never count as patients."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from sevscore.tables.read.grid import ONE_CELL
from sevscore.tables.read.labels import all_begin_with, key
from sevscore.tables.read.table import Chunk, Table, listing

NO_PATIENT = "is a total or a note, not a patient: delete it."
_TOTAL = (
    r"(?i)^\s*((grand |sub-?)?totals?|sum|mean|average|median|min(imum)?|max(imum)?|count|sd|std\.? ?dev|"
    r"summe|gesamt|mittelwert|totale|totaal|moyenne|合计)\s*(:|\(.*\))?\s*$|^\s*(grand |sub-?)total\b"
)
_NOTE = (
    r"(?i)^\s*([*#†©]+\s*\pL|\(?\d+ (rows?|records?|patients?)\b|n ?= ?\d|"
    r"(total|source|notes?|generated|exported|printed|created|confidential|end of|page)[\s:]|"
    r"[\pL ]+: |([^\s;|]+ ){4})"
)


def name_footers(table: Table, expected: Sequence[str]) -> Table:
    """Give each total or note a fault, so that it is refused by its row number."""
    wanted = set(map(key, expected))

    def chunks() -> Iterator[Chunk]:
        for chunk in table.chunks():
            found = dict.fromkeys([*_totals(chunk.cells, wanted), *_notes(chunk)], NO_PATIENT)
            yield replace(chunk, faults=dict(sorted((chunk.faults | found).items())))

    return replace(table, chunks=chunks)


def without_footer(table: Table) -> Table:
    """Pass over the totals and notes below the last patient, with a notice. This reads the table once more."""
    footer: list[int] = []
    for chunk in table.chunks():
        end = len(chunk.rows)
        while chunk.faults.get(end - 1) == NO_PATIENT:
            end -= 1
        footer = ([] if end else footer) + chunk.rows[end:].tolist()
    if not footer:
        return table

    def chunks() -> Iterator[Chunk]:
        for chunk in table.chunks():
            end = int(chunk.rows.searchsorted(footer[0]))
            faults = {position: fault for position, fault in chunk.faults.items() if position < end}
            yield Chunk(chunk.cells.head(end), chunk.rows[:end], chunk.done, faults)

    notice = f"Totals or notes below the table are passed over: row {listing([*map(str, footer)])}."
    return replace(table, chunks=chunks, notices=[*table.notices, notice])


def _totals(cells: pl.DataFrame, wanted: set[str]) -> Iterator[int]:
    """The rows that begin with a word such as Total, unless it may be a level, as in Total and Partial."""
    for column in cells[:, :3]:
        if all_begin_with(column, "0", "9"):
            return
        is_total = column.str.contains(_TOTAL).fill_null(False)
        # Max and Min are given names too, so they count only beside another such word.
        if not column.filter(is_total).str.contains(r"(?i)^\s*(max|min)\s*$").all():
            others = column.filter(~is_total).drop_nulls()
            holds_words = not others.str.contains(r"^\s*[-+]?[\d.,]+\s*$").any()
            repeats = is_total.sum() > 1 and 2 * others.n_unique() <= len(others)
            if not (holds_words and (repeats or key(column.name) in wanted)):
                before = cells[:, : cells.get_column_index(column.name)]
                yield from (at for at in is_total.arg_true() if not any(earlier[at] for earlier in before))
        if not column.has_nulls():
            return


def _notes(chunk: Chunk) -> list[int]:
    """The rows that hold nothing but a remark in their first cell."""
    first, *others = chunk.cells
    if not others or not all(column.has_nulls() for column in others):
        return []
    alone = pl.DataFrame(others).select(pl.all_horizontal(pl.all().is_null())).to_series().arg_true()
    notes = alone.filter(first.gather(alone).str.contains(_NOTE))
    # A ragged row keeps only its first cell, but had more.
    return [position for position in notes if chunk.faults.get(position, ONE_CELL).startswith(ONE_CELL)]
