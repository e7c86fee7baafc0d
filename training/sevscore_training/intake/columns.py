"""From one column of cells to a feature, or to the reason why it is none."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from sevscore.arrays import Flags, Floats, Integers
from sevscore.artifact.measurements import Scale, named
from sevscore.artifact.sidecar import Feature, Kind
from sevscore.artifact.units import same_unit
from sevscore.errors import InputError
from sevscore.tables.binding import read_choices
from sevscore.tables.headers import measurement_of
from sevscore.tables.read.labels import TRUTH, as_text, key
from sevscore.tables.read.numbers import AMBIGUITY, Notation, is_ambiguous, read_numbers
from sevscore.tables.read.quantities import AT_BOUND, Quantities, read_quantities
from sevscore.tables.read.table import listing
from sevscore_training import privacy
from sevscore_training.config import NO_MEASURE, FeatureConfig
from sevscore_training.intake import description, identifiers, quantities
from sevscore_training.intake.packing import pack, unpack
from sevscore_training.intake.sheet import Labels, Sheet, in_natural_order

MOST_LEVELS = 500
LARGEST_NUMBER = 1e100  # Its square must not overflow.

_MEASURED = r"^\s*([<>≤≥]=?\s*[-+]?[\d.,]+|[-+$€£]?\s?[\d.,]+\s*(\+|%|€|°\s?[CF]?|[\p{L}/]{2,8}| \p{L})?)\s*$"
_SUFFIXED = r"^\s*\d+\s?\p{L}\s*$"
_CODE = r"^\s*[A-Z]{1,2}\d[\d.]*\s*$"


@dataclass(frozen=True)
class Column:
    """What was understood of a column."""

    name: str
    role: str
    """`feature`, `outcome`, `id`, `left out` or `unreadable`."""
    remark: str = ""
    feature: Feature | None = None
    packed: bytes = b""
    notices: list[str] = field(default_factory=list)

    @property
    def values(self) -> Floats:
        """The feature's values, with NaN where one is missing."""
        return unpack(self.packed).to_numpy()


class Unreadable(InputError):
    """A column that cannot be used as it stands."""


@dataclass(frozen=True)
class ColumnReader:
    sheet: Sheet
    name: str
    declared: FeatureConfig
    asked: bool
    """The author named it as a feature."""
    notation: Notation
    outcomes: Integers
    patients: Integers
    children: bool
    """Most of the patients are children, to whom adult normal ranges do not apply."""

    @cached_property
    def cells(self) -> pl.Series:
        return self.sheet[self.name]

    @cached_property
    def _are_codes(self) -> bool:
        """A name such as `ward_id` is a sign of codes, unless the values show an identifier."""
        if identifiers.holds_codes(self.name, self.cells):
            return True
        return identifiers.names_a_code(self.name) and not self._why_no_feature(read_numbers(self.cells))

    def _why_no_feature(self, numbers: Floats) -> str | None:
        return identifiers.why_number_is_no_feature(self.name, self.cells, numbers, self.outcomes)

    def read(self) -> Column:
        try:
            return self._read()
        except InputError as error:
            return Column(self.name, "unreadable", str(error))

    def _read(self) -> Column:
        kind = self.declared.declared_kind
        if not self.asked and self.name in self.sheet.table.unnamed and self.cells.count():
            return self._left_out("unnamed")
        if kind is None and identifiers.holds_dates(self.cells):
            return self._refuse(identifiers.DATE, "Give the time since an event as a number instead.")
        found = read_quantities(self.cells, self.notation, self.declared.missing, self.declared.unit)
        unread = np.isinf(found.numbers) | found.bounded
        for unit, positions in found.units.items():
            # Under another name than a measurement's, 3C is as likely to be a ward as a temperature.
            unread[positions] |= len(unit) == 1 and unit.isalpha() and not named(self.name)
        if kind is None and not unread.any():
            is_flag = not found.units and np.isin(found.numbers[~np.isnan(found.numbers)], (0, 1)).all()
            kind = "boolean" if is_flag else None if self._are_codes else "number"
        if kind == "number":
            return self._number(found)
        labels = self.sheet.labels(self.name, self.declared.missing, self.declared.levels)
        if kind == "boolean" or (kind is None and all(key(label) in TRUTH for label in labels.names)):
            return self._choice("boolean", [])
        if kind is None and not self._are_codes and _are_numbers(labels, unread | np.isnan(found.numbers)):
            return self._number(found)
        if kind is None and (why := identifiers.why_text_is_no_feature(self.name, labels, self.patients)):
            return self._refuse(
                why, 'Its values would be stored in the model: if that is meant, declare kind = "level".'
            )
        return self._choice("level", self._levels(labels))

    def _left_out(self, why: str) -> Column:
        return Column(self.name, "left out", why)

    def _refuse(self, why: str, cure: str) -> Column:
        if self.asked:
            raise Unreadable(f"{self.sheet.table.name}: {self.name} is named as a feature, but is {why}. {cure}")
        return self._left_out(why)

    def _number(self, found: Quantities) -> Column:
        values = found.numbers
        if not self.asked and (why := self._why_no_feature(values)):
            return self._left_out(why)
        unread = np.abs(values) > LARGEST_NUMBER
        ambiguous = unread & is_ambiguous(self.cells) if unread.any() else unread
        if ambiguous.any():
            raise Unreadable(
                f"{self.sheet.first(ambiguous, self.name)}: the number can be read in two ways. {AMBIGUITY}"
            )
        if unread.any() and as_text(self.cells.filter(unread)).str.contains(_SUFFIXED).all():
            raise Unreadable(
                f"{self.sheet.first(unread, self.name)}: the cell is not a number. The column is mostly numbers, but "
                f"{unread.sum():,} end in a letter, as 10T does for an intubated patient. Give the number alone, and "
                'what the letter means in a column of its own, or declare kind = "level" if there is no order.'
            )
        self._check(unread, "a number", 'declare kind = "level" for the column')
        notices = [f"{self._places(found.bounded)}: {AT_BOUND}."] if found.bounded.any() else []
        unit = quantities.unit_of(self.name, self.declared, found, self.children)
        values = self._in_one_unit(found, unit, notices)
        limits = self.declared.limits
        if limits:
            outside = (values < limits[0]) | (values > limits[1])
            self._check(outside, f"within the limits, {limits[0]:g} to {limits[1]:g}", "widen the limits")
        declared = self.declared.model_copy(update={"unit": unit})
        scale = quantities.measure_of(self.name, declared, values[~np.isnan(values)], self.children)
        if scale:
            values = self._without_impossible(values, scale, notices)
        elif not self.declared.measure and (by_name := named(self.name)):
            notices.append(
                f"{self.name} is named like the measurement {by_name[0].name}, but its values or its unit do not show "
                "that it is, so it is a plain number. If it is, declare its `measure` and `unit` in the config."
            )
        facts = {"unit": unit} | quantities.facts_of(self.declared, scale, self.children)
        column = self._feature("number", [], self._tamed(values, notices), facts)
        return replace(column, notices=notices) if column.feature else column

    def _in_one_unit(self, found: Quantities, unit: str | None, notices: list[str]) -> Floats:
        measurement = measurement_of(self.name, self.declared.measure, unit)
        values = found.in_unit(unit, measurement)
        for given, positions in found.units.items():
            cells = np.isin(np.arange(len(values)), positions)
            if np.isinf(values[positions]).any():
                raise Unreadable(
                    f"{self.sheet.first(cells, self.name)}: the cell is in {given}, and the column is in "
                    f"{unit or 'no stated unit'}. Give the whole column in one unit, and declare it in the config."
                )
            if unit and not same_unit(given, unit):
                notices.append(f"{self._places(cells)}: converted from {given} to {unit}.")
        measurement = measurement or (named(self.name) or [None])[0]
        if measurement and self.declared.measure != NO_MEASURE:
            mixture = quantities.two_units(measurement, values[~np.isnan(values)])
            if mixture:
                raise Unreadable(
                    f"{self.sheet.table.name}: {self.name} seems to mix two units: {mixture}. Give the whole column in "
                    'one unit, or write each cell\'s unit after it. If it is in one, declare measure = "none" for it.'
                )
        return values

    def _without_impossible(self, values: Floats, scale: Scale, notices: list[str]) -> Floats:
        impossible = scale.is_impossible(values)
        if not impossible.any():
            return values
        low, high = scale.limits
        limits = f"{low:g} to {high:g} {scale.unit or ''}".strip()
        fault = f"impossible for {scale.measurement.name}, which runs from {limits}"
        if quantities.are_many(impossible, int((~np.isnan(values)).sum())):
            cause = quantities.likely_cause(scale, values[impossible]) or "Correct or empty them"
            raise Unreadable(
                f"{self.sheet.first(impossible, self.name)}: this value and {impossible.sum() - 1:,} more are {fault}. "
                f'{cause}. If the column is something else, declare measure = "none" for it.'
            )
        notices.append(f"{self._places(impossible)}: {fault}, and so counted as missing.")
        return np.where(impossible, np.nan, values)

    def _tamed(self, values: Floats, notices: list[str]) -> Floats:
        if np.isnan(values).all():
            return values
        low, high = quantities.tame_range(values[~np.isnan(values)])
        wild = (values < low) | (values > high)
        if wild.any():
            notices.append(
                f"{self._places(wild)}: far from every other value, and so counted as the nearest of those. "
                "Correct a slip, or declare a code as `missing`."
            )
        return values.clip(low, high)

    def _places(self, cells: Flags) -> str:
        """This goes into the model's report, so it names neither the file nor a value."""
        rows = [str(row) for row in self.sheet.rows[cells]]
        return f"{self.name} in row{'s' * (len(rows) > 1)} {listing(rows, most=5)}"

    def _levels(self, labels: Labels) -> list[str]:
        found = {key(label) for label in labels.names}
        if self.declared.levels:
            # A level that no patient has could not be scored.
            return [level for level in self.declared.levels if key(level) in found] or self.declared.levels
        if len(found) > MOST_LEVELS:
            raise Unreadable(
                f"{self.sheet.table.name}: {self.name} has {len(found):,} levels, and a feature may have "
                f"{MOST_LEVELS}. Group them, or leave the column out with --ignore."
            )
        respelt = TRUTH.keys() - {"yes", "no"} if {"yes", "no"} <= found and not found & {"2", "3"} else set()
        return in_natural_order(_plain(label) for label in labels.names if key(label) not in respelt)

    def _choice(self, kind: Kind, levels: list[str]) -> Column:
        values = read_choices(self.cells, levels, self.declared.missing)
        if levels:
            self._check(np.isinf(values), f"one of {listing(levels)}", "add it to the column's levels")
        else:
            self._check(np.isinf(values), "yes or no", 'declare kind = "level" for the column')
        if not levels or self.declared.levels:
            return self._feature(kind, levels, values, {})
        stored, values = description.without_rare_levels(levels, values, self.patients)
        column = self._feature(kind, stored, values, {})
        return replace(column, notices=description.rare_level_notices(self.name, stored, values, self.patients))

    def _check(self, bad: Flags, wanted: str, cure: str) -> None:
        if not bad.any():
            return
        more = f", nor are {bad.sum() - 1:,} more" * bool(bad.sum() > 1)
        # A marker such as ?? is worth showing; a patient's value is not to be repeated.
        found = self.sheet.keep(bad).labels(self.name)
        common = privacy.common(found.codes, self.patients[bad], len(found.names))
        markers = [index for index, text in enumerate(found.names) if _marks(text, common[index])]
        if markers:
            more += f". Found: {found.tally(markers, most=5)}"
        if not all(found.names[index].isascii() for index in markers):
            more += " (if a letter looks wrong, give --encoding)"
        raise Unreadable(
            f"{self.sheet.first(bad, self.name)}: the cell is not {wanted}{more}. Correct it, declare it a missing "
            f"value with --missing or in the config, or {cure}."
        )

    def _feature(self, kind: Kind, levels: list[str], values: Floats, facts: dict[str, Any]) -> Column:
        present = values[~np.isnan(values)]
        if not len(present):
            return self._left_out("empty")
        if present.min() == present.max() and (levels or kind != "level"):
            blanks = len(present) < len(values) and kind != "number"
            return self._left_out(
                "constant where it is filled (if blank means no, fill it in)" if blanks else "constant"
            )
        declared = self.declared
        has_choices = bool(declared.levels) or declared.declared_kind == "boolean"
        if why := description.why_too_rare(kind, levels, values, self.patients, has_choices):
            return self._left_out(why)
        if declared.monotone and kind == "level":
            raise Unreadable(f"{self.name} is a level, which cannot be monotone. Code it as a number, or remove that.")
        facts = {
            name: getattr(declared, name) for name in ("unit", "description", "monotone", "fhir", "source")
        } | facts
        try:
            feature = Feature(
                name=self.name,
                kind=kind,
                levels=levels,
                missing_codes=declared.missing,
                **facts,
                **description.describe_values(kind, levels, values, self.patients, facts.get("limits")),
            )
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise Unreadable(f"The config's [features.{self.name}] does not fit the column: {cause}.") from None
        return Column(self.name, "feature", feature=feature, packed=pack(pl.Series(values)))


def _marks(text: str, common: bool) -> bool:
    word = not any(map(str.isdigit, text)) and (common or not any(map(str.isalpha, text)))
    return len(text) <= 20 and (word or key(text) in ("nan", "#div/0!", "#value!", "#ref!", "#name?", "#num!"))


def _are_numbers(labels: Labels, unread: Flags) -> bool:
    """Whether a column that has other cells too is meant as numbers, and those cells are slips or markers."""
    names = pl.Series(labels.names, dtype=pl.String)
    text = np.zeros(len(names), bool)
    text[labels.codes[unread & (labels.codes >= 0)]] = True
    others, measured = names.filter(text), names.str.contains(_MEASURED).to_numpy() | ~text
    if len(others) > 1 and others.str.contains(_CODE).all():
        return False  # Codes such as 250.01 and V57.
    mostly_numbers = labels.counts[~text].sum() * 2 >= labels.counts.sum()
    if mostly_numbers and others.str.contains(_SUFFIXED).all():
        return True  # Numbers, and others such as 10T.
    if (~measured).sum() > max(2, min(measured.sum(), max(20, 0.1 * len(names)))):
        return False  # Too many different words for slips.
    if measured.all() and not text.all():
        return True  # Numbers, and others such as <5.
    if is_ambiguous(others).any() or (measured.sum() > 12 and measured.mean() > 0.8):
        return True
    return bool(mostly_numbers or (~text).sum() > max(text.sum(), 2))


def _plain(label: str) -> str:
    """1 for 1.0, so that a level does not depend on how its column was stored."""
    return key(label) if key(label).isdecimal() else label
