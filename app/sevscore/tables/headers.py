"""Which of a table's columns holds each feature, and in which unit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from sevscore.artifact.measurements import Measurement, catalogue, named, qualifiers
from sevscore.artifact.sidecar import Feature, Source
from sevscore.artifact.units import conversion, header_unit, same_unit, split_header
from sevscore.errors import InputError
from sevscore.names import name_key
from sevscore.tables.derived import names_a_pressure
from sevscore.tables.read.labels import key
from sevscore.tables.read.table import Table, listing, shorten


class Likeness(IntEnum):
    """How a header is like a feature's name, from the closest down."""

    SAME = 0
    RESPELT = 1
    BUT_FOR_UNIT = 2
    SOURCE = 3
    OTHER_NAME = 4


@dataclass(frozen=True)
class Match:
    likeness: Likeness
    columns: tuple[str, ...]
    unit: str | None = None
    """The unit that the header states, where the header is not the feature's own name."""
    source: Source | None = None

    def __str__(self) -> str:
        return " and ".join(map(shorten, self.columns))


def unit_of(feature: Feature) -> str | None:
    return feature.unit or header_unit(feature.name)


def measurement_of(name: str, measure: str | None, unit: str | None) -> Measurement | None:
    """The measurement by which a number's units are converted. A name alone counts only beside a unit."""
    by_name, _ = named(name) or (None, None)
    return catalogue().measurements.get(measure or "") or (by_name if unit else None)


class Headers:
    """A table's headers, matched to a model's features."""

    def __init__(self, table: Table, features: Sequence[Feature]) -> None:
        self._table = table
        self._own_names = {key(feature.name) for feature in features}
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_measure: dict[str, list[str]] = defaultdict(list)
        for column in table.columns:
            self._by_name[name_key(split_header(column)[0])].append(column)
            if key(column) in self._own_names:
                continue
            found = named(column) or named(split_header(column)[0])
            if found:
                self._by_measure[found[0].name].append(column)
        self._pressures = [*filter(names_a_pressure, table.columns)]
        self.notices: list[str] = []
        self.warnings: list[str] = []
        """The choices that could be wrong, which each scored row therefore states."""
        self.matches = [*map(self._choose, features)]
        self._check_each_used_once(features)

    def _choose(self, feature: Feature) -> Match | None:
        candidates = sorted(self._candidates(feature), key=lambda match: match.likeness)
        if not candidates:
            return None
        best = candidates[0]
        rivals = {match.columns: match for match in reversed(candidates) if match.columns != best.columns}.values()
        names = listing([*map(str, rivals)])
        if rivals and best.likeness != Likeness.SAME:
            raise InputError(
                f"{self._table.name}: {feature.name} could be the column {best} or {names}. "
                f"Name the right one {feature.name}, or delete the other."
            )
        for column in best.columns:
            self._table.column(column, "the model")
        unit = unit_of(feature)
        if best.unit and not conversion(best.unit, unit, measurement_of(feature.name, feature.measure, unit)):
            wanted = f"in {unit}" if unit else "with no stated unit"
            raise InputError(
                f"{self._table.name}: the column {best} is in {best.unit}, but the model takes {feature.name} "
                f"{wanted}. Give the values as in training, and name the column {feature.name}."
            )
        converted = f", converted from {best.unit}" if best.unit and not same_unit(best.unit, unit or "") else ""
        reading = f"{feature.name} is read from the column {best}{converted}"
        if rivals:
            self.warnings.append(f"{reading}, and not from {names}.")
        elif best.likeness == Likeness.OTHER_NAME:
            self.warnings.append(f"{reading}.")
        elif best.likeness == Likeness.BUT_FOR_UNIT:
            self.notices.append(f"{reading}.")
        return best

    def _candidates(self, feature: Feature) -> list[Match]:
        if feature.name in self._table.matched:
            chosen = self._table.column(self._table.matched[feature.name], "the match")
            unit = _without_unit(chosen, feature)[1] if feature.kind == "number" else None
            return [Match(Likeness.OTHER_NAME, (chosen,), unit)]
        stem, _ = split_header(feature.name)
        plain_name = stem if header_unit(feature.name) else feature.name
        candidates = []
        for column in self._by_name[name_key(stem)]:
            name, unit = _without_unit(column, feature)
            if key(column) == key(feature.name):
                candidates.append(Match(Likeness.SAME, (column,)))
            elif key(column) in self._own_names:
                continue
            elif name_key(column) == name_key(feature.name):
                candidates.append(Match(Likeness.RESPELT, (column,)))
            elif feature.kind == "number" and name_key(name) == name_key(plain_name):
                candidates.append(Match(Likeness.BUT_FOR_UNIT, (column,), unit))
        if name_key(feature.name) in map(name_key, self._table.absent):
            return candidates
        if feature.source:
            columns = tuple(filter(None, map(self._table.find, feature.source.columns)))
            if len(columns) == len(feature.source.columns):
                candidates.append(Match(Likeness.SOURCE, columns, source=feature.source))
        return candidates + self._other_names(feature)

    def _other_names(self, feature: Feature) -> list[Match]:
        matches = []
        for column in self._by_measure[feature.measure or ""]:
            name, unit = _without_unit(column, feature)
            # The first pulse is not the last, nor is a pulse that is marked as the highest.
            if named(name) and qualifiers(column) == qualifiers(feature.name):
                matches.append(Match(Likeness.OTHER_NAME, (column,), unit))
        if feature.measure in ("systolic_bp", "diastolic_bp") and not qualifiers(feature.name):
            for column in self._pressures:
                name, unit = _without_unit(column, feature)
                source = Source(take="systolic" if feature.measure == "systolic_bp" else "diastolic", columns=[column])
                if name == split_header(column)[0] and key(column) not in self._own_names:
                    matches.append(Match(Likeness.OTHER_NAME, (column,), unit, source))
        return matches

    def _check_each_used_once(self, features: Sequence[Feature]) -> None:
        holders: dict[str, str] = {}
        for feature, match in zip(features, self.matches, strict=True):
            if not match or match.likeness == Likeness.SOURCE:
                continue
            first = holders.setdefault(f"{match.columns} {match.source}", feature.name)
            if first != feature.name:
                raise InputError(
                    f"{self._table.name}: the column {match} could be {first} or {feature.name}. "
                    "Give each a column under its own name."
                )


def _without_unit(column: str, feature: Feature) -> tuple[str, str | None]:
    """A header's name and unit. Other words in brackets, as in `Pain (at rest)`, are part of the name."""
    name, bracketed = split_header(column)
    unit = header_unit(column)
    if not unit and bracketed and feature.unit and same_unit(bracketed, feature.unit):
        unit = bracketed
    return (name, unit) if unit else (column, None)
