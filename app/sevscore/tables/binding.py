"""From a table's columns to the matrix that a model takes."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from sevscore.arrays import Flags, Floats
from sevscore.artifact.sidecar import Feature
from sevscore.errors import InputError
from sevscore.scoring.rules import UNREADABLE
from sevscore.tables.absent import check_absent
from sevscore.tables.derived import derive
from sevscore.tables.headers import Headers, Match, measurement_of, unit_of
from sevscore.tables.options import Decimal
from sevscore.tables.read.labels import TRUTH, key, label_keys, missing_keys, read_labels
from sevscore.tables.read.numbers import find_notations
from sevscore.tables.read.quantities import read_quantities
from sevscore.tables.read.table import Chunk, Table, listing


class Binding:
    """Which column holds each feature. Features are bound by name, never by position."""

    def __init__(
        self, table: Table, features: Sequence[Feature], decimal: Decimal | None = None, timed: bool = False
    ) -> None:
        """With `timed`, observations will supply the summaries, so the table needs no column for those."""
        headers = Headers(table, features)
        self._table, self.features, self._matches = table, features, headers.matches
        self.columns = [match.columns[0] if match else None for match in headers.matches]
        used = {column for match in headers.matches if match for column in match.columns}
        self.others = [column for column in table.columns if column not in used]
        bound = [*zip(features, self.columns, strict=True)]
        absent = [feature for feature, column in bound if column is None]
        summaries = [feature for feature in features if feature.summary and feature.summary.hours]
        if summaries and not timed and all(feature in absent for feature in summaries):
            raise InputError(
                f"This model takes timed observations. Give them beside {table.name}, with --observations."
            )
        absent = [feature for feature in absent if not (timed and feature.summary)]
        check_absent(table, features, absent, self.others)
        self.warnings = headers.warnings
        self.notices = [*table.notices, *headers.notices, *headers.warnings]
        if absent:
            names = listing([feature.name for feature in absent])
            self.notices.append(f"There is no column for {names}: each counts as missing for every patient.")
        numbers = [column for feature, column in bound if column and feature.kind == "number"]
        self._notations = find_notations(table, [*dict.fromkeys(numbers)], decimal)

    def matrix(self, chunk: Chunk) -> Floats:
        """NaN for what is missing; `UNREADABLE` for a cell that is not of its feature's kind, and for a faulty row."""
        return self.read(chunk)[0]

    def read(self, chunk: Chunk) -> tuple[Floats, Flags]:
        """The matrix, and which of its values were given only as a bound."""
        values = np.full((len(self.features), len(chunk.cells)), np.nan)
        bounded = np.zeros(values.shape, bool)
        for position, (feature, match) in enumerate(zip(self.features, self._matches, strict=True)):
            if match and feature.kind == "number":
                values[position], bounded[position] = self._numbers(chunk, feature, match)
            elif match:
                values[position] = read_choices(chunk.cells[match.columns[0]], feature.levels, feature.missing_codes)
        if (unread := np.isinf(values).any(axis=0)).any():
            self._check_for_second_header(chunk, unread)
        values[:, [*chunk.faults]] = UNREADABLE
        return np.ascontiguousarray(values.T), bounded.T

    def _numbers(self, chunk: Chunk, feature: Feature, match: Match) -> tuple[Floats, Flags]:
        columns = [chunk.cells[column] for column in match.columns]
        cells = derive(match.source, columns, feature.missing_codes) if match.source else columns[0]
        unit = unit_of(feature)
        found = read_quantities(cells, self._notations[match.columns[0]], feature.missing_codes, unit)
        return found.in_unit(unit, measurement_of(feature.name, feature.measure, unit), match.unit), found.bounded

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


def read_choices(cells: pl.Series, levels: Sequence[str], missing_codes: Sequence[str]) -> Floats:
    """A column of these levels or, where there are none, of yes and no."""
    declared = dict.fromkeys(map(key, missing_codes), np.nan)
    return read_labels(cells, missing_keys(()) | (label_keys(levels) if levels else TRUTH) | declared)
