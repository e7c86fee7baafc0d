"""The way from a reading's unit to its measurement's own."""

import re
from collections.abc import Container
from functools import lru_cache

from sevscore.artifact.fhir_mapping import Conversion
from sevscore.artifact.measurements import catalogue
from sevscore.artifact.sidecar import Feature
from sevscore.artifact.units import conversion

_ANNOTATION = re.compile(r"\{[^{}]*\}")
_SMALL_LITRE = re.compile(r"(?<![A-Za-z])([dmu]?)l(?![A-Za-z])")
_SYNONYMS = {"": "1", "1/min": "/min", "mmHg": "mm[Hg]"}


def conversion_to(measurement: Feature, unit: str) -> Conversion | None:
    """By the units that its mapping accepts, or else by the catalogue. None if there is no way."""
    accepted = measurement.fhir.units if measurement.fhir else {}
    code = unit if unit in accepted else accepted_unit(unit, accepted)
    return accepted[code] if code else _from_catalogue(unit, measurement.unit, measurement.measure)


@lru_cache(maxsize=1024)
def _from_catalogue(given: str, wanted: str | None, measure: str | None) -> Conversion | None:
    return conversion(given, wanted, catalogue().measurements.get(measure or ""))


def accepted_unit(code: str, accepted: Container[str]) -> str | None:
    """The accepted code that means the same, if there is one.

    In UCUM an annotation, as in `mm[Hg]{cuff}`, leaves the unit what it is, and a litre is `l` or `L`. An accepted
    code keeps its own annotation, by which its author may tell two assays apart.
    """
    bare = _ANNOTATION.sub("", code)
    spellings = [code, bare, _SYNONYMS.get(bare, bare), _SMALL_LITRE.sub(r"\1L", bare)] if code else []
    return next((spelling for spelling in spellings if spelling in accepted), None)
