"""From a table's columns to the matrix that a model takes."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from sevscore.arrays import Flags, Floats
from sevscore.artifact.sidecar import Feature
from sevscore.errors import InputError
from sevscore.scoring.rules import UNREADABLE
from sevscore.tables.absent import check_absent
from sevscore.tables.options import Decimal
from sevscore.tables.read.labels import TRUTH, key, label_keys, missing_keys, read_labels
from sevscore.tables.read.numbers import Notation, find_notations, read_numbers
from sevscore.tables.read.table import Chunk, Table, listing


class Binding:
    """Which column holds each feature. Features are bound by name, never by position."""

    def __init__(self, table: Table, features: Sequence[Feature], decimal: Decimal | None = None) -> None:
        by_key = {key(column): column for column in table.columns}
        self._table, self.features = table, features
        self.columns = [by_key.get(key(feature.name)) for feature in features]
        self.others = [column for column in table.columns if column not in self.columns]
        bound = [*zip(features, self.columns, strict=True)]
        absent = check_absent(table, features, self.others)
        self.notices = [*table.notices]
        if absent:
            names = listing([feature.name for feature in absent])
            self.notices.append(f"There is no column for {names}: each counts as missing for every patient.")
        numbers = [column for feature, column in bound if column and feature.kind == "number"]
        self._notations = find_notations(table, numbers, decimal)

    def matrix(self, chunk: Chunk) -> Floats:
        """NaN for what is missing; `UNREADABLE` for a cell that is not of its feature's kind, and for a faulty row."""
        values = np.full((len(self.features), len(chunk.cells)), np.nan)
        for row, feature, column in zip(values, self.features, self.columns, strict=True):
            if column is not None:
                row[:] = _read(chunk.cells[column], feature, self._notations.get(column, {}))
        if (unread := np.isinf(values).any(axis=0)).any():
            self._check_for_second_header(chunk, unread)
        values[:, [*chunk.faults]] = UNREADABLE
        return np.ascontiguousarray(values.T)

    def _check_for_second_header(self, chunk: Chunk, suspects: Flags) -> None:
        """Below a header in another order, as in two lists pasted together, cells would count as other features."""
        positions = {key(column): float(position) for position, column in enumerate(self._table.columns)}
        named = np.array([read_labels(cells, positions) for cells in chunk.cells.filter(suspects)])
        features = [position for position, column in enumerate(self._table.columns) if column in self.columns]
        moved = np.isin(named, features) & (named != np.arange(len(named))[:, None])
        if (headers := moved.any(axis=0) & (np.isfinite(named).sum(axis=0) > 1)).any():
            raise InputError(
                f"{self._table.place(chunk.rows[suspects][headers.argmax()])}: this is a second header, with the "
                "columns in another order. Put each list in a file of its own."
            )


def _read(cells: pl.Series, feature: Feature, notation: Notation) -> Floats:
    if feature.kind == "number":
        return read_numbers(cells, notation, feature.missing_codes)
    return read_choices(cells, feature.levels, feature.missing_codes)


def read_choices(cells: pl.Series, levels: Sequence[str], missing_codes: Sequence[str]) -> Floats:
    """A column of these levels or, where there are none, of yes and no."""
    declared = dict.fromkeys(map(key, missing_codes), np.nan)
    return read_labels(cells, missing_keys(()) | (label_keys(levels) if levels else TRUTH) | declared)
