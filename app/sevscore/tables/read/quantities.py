"""From cells to numbers that may carry a bound or a unit, such as `<0.01`, `90+` and `113 mmHg`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from sevscore.arrays import Flags, Floats, Integers
from sevscore.artifact.measurements import Measurement
from sevscore.artifact.units import conversion, is_unit, same_unit
from sevscore.scoring.rules import UNREADABLE
from sevscore.tables.read.labels import as_text
from sevscore.tables.read.numbers import Notation, read_numbers

AT_BOUND = "given as a bound, with <, > or +, and read as the bound itself"
# More different endings than this are text. The limit also bounds the work that a file can cause.
MOST_UNITS = 20

_QUANTITY = (
    r"^\s*(?<comparator>[<>]=?|[≤≥])?\s*(?<number>[+\-−]?[.,]?[0-9](?:[0-9.,]*[0-9])?)(?<plus>\s?\+)?"
    r"\s*(?<unit>[\p{L}%°℃℉/×1].{0,19}?)?\s*$"
)


@dataclass(frozen=True)
class Quantities:
    numbers: Floats
    """As written: NaN for a missing value, and `UNREADABLE` for what is no number."""
    bounded: Flags
    """This marks the cells that give only a bound."""
    units: dict[str, Integers]
    """For each unit that cells name, from the commonest down, the positions of those cells."""

    def in_unit(self, unit: str | None, measurement: Measurement | None, stated: str | None = None) -> Floats:
        """The numbers in this unit, and `UNREADABLE` where a cell's own cannot be converted to it.

        `stated` is the unit of the cells that name none, if that is not `unit`.
        """
        if not (stated or self.units):
            return self.numbers
        values = _converted(self.numbers, stated, unit, measurement) if stated else self.numbers.copy()
        for given, positions in self.units.items():
            values[positions] = _converted(self.numbers[positions], given, unit, measurement)
        return values


def read_quantities(cells: pl.Series, notation: Notation, missing_codes: Sequence[str], unit: str | None) -> Quantities:
    """Read a column of numbers. `unit` is known as a unit, however unusual it is."""
    numbers = read_numbers(cells, notation, missing_codes)
    codes = read_numbers(pl.Series(missing_codes, dtype=pl.String)) if missing_codes else np.empty(0)
    codes = codes[np.isfinite(codes)]
    if len(codes):
        numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
    bounded = np.zeros(len(numbers), bool)
    unread = np.flatnonzero(np.isinf(numbers))
    if not len(unread):
        return Quantities(numbers, bounded, {})

    parts = as_text(cells.gather(unread)).str.extract_groups(_QUANTITY).struct.unnest().with_columns(position=unread)
    endings = parts["unit"].drop_nulls().value_counts().sort("count", "unit", descending=[True, False])["unit"]
    units = [ending for ending in endings[:MOST_UNITS] if is_unit(ending) or (unit and same_unit(ending, unit))]
    parts = parts.filter(pl.col("number").is_not_null(), pl.col("unit").is_null() | pl.col("unit").is_in(units))
    positions = parts["position"].to_numpy()
    found = read_numbers(parts["number"], notation)
    numbers = numbers.copy()
    # `>999` is a measured value even where 999 is the code for a missing one, so it must differ from the code.
    numbers[positions] = np.where(np.isin(found, codes), np.nextafter(found, 0), found)
    bounded[positions] = (parts["comparator"].is_not_null() | parts["plus"].is_not_null()).to_numpy()
    return Quantities(numbers, bounded, {each: parts.filter(unit=each)["position"].to_numpy() for each in units})


def _converted(numbers: Floats, given: str, wanted: str | None, measurement: Measurement | None) -> Floats:
    steps = conversion(given, wanted, measurement)
    if steps is None:
        return np.where(np.isnan(numbers), np.nan, UNREADABLE)
    distinct, inverse = np.unique(numbers, return_inverse=True)
    return np.array([*map(steps.apply, distinct.tolist())], float)[inverse]
