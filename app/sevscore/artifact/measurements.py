"""The catalogue of common measurements, in `measurements.toml`, and how a column is recognised as one of them."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from unicodedata import normalize

import numpy as np
from pydantic import BaseModel

from sevscore.arrays import Flags, Floats
from sevscore.artifact.fhir_mapping import Conversion, FhirMapping

Range = tuple[float, float]

LOINC = "http://loinc.org"
ADULT_FROM_YEARS = 16
# These words say when or where a value was taken, and leave the measurement what it is.
QUALIFIERS = {"admission", "arrival", "at", "current", "first", "initial", "last", "latest", "on", "triage", "value"}
SPECIMENS = ("", "serum", "plasma", "blood")
# A column that is mostly codes for "unknown" is still recognised, so that the codes are named.
LEAST_POSSIBLE_SHARE = 0.1


class Measurement(BaseModel, frozen=True, extra="forbid"):
    """An entry of the catalogue, whose head explains these fields."""

    name: str
    names: list[str]
    units: dict[str, Conversion]
    only_if_named: list[str] = []
    limits: Range
    median: Range
    child_median: Range | None = None
    normal: Range | None = None
    loinc: list[str] = []
    panels: list[str] = []
    look_back_hours: float | None = None

    @property
    def scales(self) -> list["Scale"]:
        return [Scale(self, code) for code in self.units]

    def in_unit(self, spelling: str) -> "Scale | None":
        """The measurement in a unit as people write it, if that is one of its units."""
        wanted = squashed(spelling)
        return next((scale for scale in self.scales if wanted in map(squashed, scale.spellings)), None)


class Catalogue(BaseModel, frozen=True, extra="forbid"):
    spellings: dict[str, list[str]]
    measurements: dict[str, Measurement]


@cache
def catalogue() -> Catalogue:
    content = tomllib.loads(files(__package__).joinpath("measurements.toml").read_text(encoding="utf-8"))
    for name, entry in content["measurements"].items():
        entry["name"] = name
    return Catalogue.model_validate(content)


@dataclass(frozen=True)
class Scale:
    """A measurement in one of its units. Every figure here is in that unit."""

    measurement: Measurement
    code: str
    """The unit's UCUM code."""

    @property
    def spellings(self) -> list[str]:
        return [*catalogue().spellings.get(self.code, []), self.code]

    @property
    def unit(self) -> str | None:
        return self.spellings[0] or None

    @property
    def limits(self) -> Range:
        return self._converted(self.measurement.limits)

    @property
    def normal(self) -> Range | None:
        return self._converted(self.measurement.normal) if self.measurement.normal else None

    @property
    def fhir(self) -> FhirMapping:
        measurement = self.measurement
        if not measurement.loinc:
            return FhirMapping(patient="age")
        return FhirMapping(
            observation=[f"{LOINC}|{code}" for code in measurement.loinc],
            panels=[f"{LOINC}|{code}" for code in measurement.panels],
            units={other.code: self.conversion_from(other) for other in measurement.scales},
            look_back_hours=measurement.look_back_hours,
        )

    def conversion_from(self, other: "Scale") -> Conversion:
        theirs, ours = self.measurement.units[other.code], self.measurement.units[self.code]
        if theirs == ours:
            return Conversion()
        multiply, divide = theirs.multiply * ours.divide, theirs.divide * ours.multiply
        return Conversion(subtract=theirs.subtract, multiply=multiply, divide=divide, add=ours.subtract)

    def is_impossible(self, values: Floats) -> Flags:
        low, high = self.limits
        return (values < low) | (values > high)

    def agreement(self, values: Floats, children: bool) -> float:
        """The share of the values that are possible in this unit, or 0 if their median is not that of patients."""
        possible = values[~self.is_impossible(values)]
        if len(possible) <= LEAST_POSSIBLE_SHARE * len(values):
            return 0
        measurement = self.measurement
        low, high = self._converted((children and measurement.child_median) or measurement.median)
        return len(possible) / len(values) if low <= np.median(possible) <= high else 0

    def _converted(self, figures: Range) -> Range:
        conversion = self.conversion_from(self.measurement.scales[0])
        low, high = (float(f"{conversion.apply(figure):.4g}") for figure in figures)
        return low, high


def named(column: str) -> tuple[Measurement, Scale | None] | None:
    """The measurement that a column's name stands for, and the unit if the name ends in one, as `Temp (°F)` does."""
    words = [word for word in _words(column) if word not in QUALIFIERS]
    for length in range(len(words), 0, -1):
        measurement = _by_name().get("".join(words[:length]))
        if not measurement:
            continue
        rest = words[length:]
        if not rest:
            return measurement, None
        # The unit may follow an "in", as in `age_in_years`.
        if scale := measurement.in_unit("".join(rest)) or measurement.in_unit("".join(rest).removeprefix("in")):
            return measurement, scale
    return None


def qualifiers(column: str) -> set[str]:
    """The words of a column's name that say when its value was taken."""
    return (QUALIFIERS | {"1"}).intersection(_words(column)) - {"at", "on", "value", "current"}


def likely_scale(measurement: Measurement, values: Floats, children: bool) -> Scale | None:
    """The unit that the values show. None if they suit no unit, or two alike: a guess would convert wrongly."""
    distinct = {measurement.units[scale.code]: scale for scale in reversed(measurement.scales)}
    candidates = [scale for scale in distinct.values() if scale.code not in measurement.only_if_named]
    shares = [scale.agreement(values, children) for scale in candidates]
    if not max(shares) or sum(share > 0.9 for share in shares) > 1:
        return None
    return candidates[int(np.argmax(shares))]


def recognise(column: str, unit: str | None, values: Floats, children: bool) -> Scale | None:
    """What a column measures, if its name, any declared unit and its values (with none missing) all agree."""
    if not (found := named(column)):
        return None
    measurement, stated = found
    if unit:
        stated = measurement.in_unit(unit)
    if not stated:
        return None if unit else likely_scale(measurement, values, children)
    # Values that are impossible in the stated unit and usual in another are this measurement, wrongly labelled.
    mislabelled = stated.is_impossible(values).mean() > 0.5 and likely_scale(measurement, values, children)
    return stated if stated.agreement(values, children) or mislabelled else None


def is_childhood(scale: Scale, median: float) -> bool:
    """Whether this is an age, and one of a cohort that is mostly children."""
    years = scale.measurement.scales[0].conversion_from(scale).apply(median)
    return scale.measurement.name == "age" and years < ADULT_FROM_YEARS


@cache
def _by_name() -> dict[str, Measurement]:
    return {
        specimen + squashed(name): measurement
        for measurement in catalogue().measurements.values()
        for name in measurement.names
        for specimen in SPECIMENS
    }


def _words(text: str) -> list[str]:
    # NFKC turns ³ into 3, ₂ into 2, and the micro sign into the Greek letter.
    plain = normalize("NFKC", text).replace("μ", "u").replace("×", "x")
    return re.findall(r"[^\W_]+|%", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", plain).lower())


@lru_cache(maxsize=1024)
def squashed(text: str) -> str:
    """The form in which the catalogue's names and units are compared."""
    return "".join(_words(text))
