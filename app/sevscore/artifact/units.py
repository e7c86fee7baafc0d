"""Units as people write them in headers and cells, and the way from one to another."""

import re

from sevscore.artifact.fhir_mapping import Conversion
from sevscore.artifact.measurements import Measurement, catalogue, named, squashed

_SIMPLE = (
    r"[kdcmµμunpf]?(g|l|m|mol|eq|osm|i?u|s|pa|hz)[23²³]?|k?cal|mcg|mmhg|cmh2o|secs?|seconds?|mins?|minutes?"
    r"|h|hrs?|hours?|d|days?|weeks?|points?|units?|cells|copies|1\.73 ?m[2²]"
)
_COMPOUND = re.compile(rf"({_SIMPLE})(\s?/\s?({_SIMPLE}))*", re.IGNORECASE)
_BRACKETED = re.compile(r"(.+?)[(\[](?:in )?([^()\[\]]+)[)\]]\s*")


def is_unit(text: str) -> bool:
    """Whether this is a unit of the catalogue, or is built as units are, like ng/mL."""
    known = any(_spells(text, code) for entry in catalogue().measurements.values() for code in entry.units)
    return bool(re.search(r"[^\W\d_]|%", text) and (known or _COMPOUND.fullmatch(text)))


def same_unit(one: str, other: str) -> bool:
    codes = catalogue().spellings
    return squashed(one) == squashed(other) or any(_spells(one, code) and _spells(other, code) for code in codes)


def conversion(given: str, wanted: str | None, measurement: Measurement | None) -> Conversion | None:
    """The way from the given unit to the wanted one, or None if none is known."""
    if wanted and same_unit(given, wanted):
        return Conversion()
    if not measurement:
        return None
    # A fraction is the one unit that a feature leaves unnamed.
    source, target = measurement.in_unit(given), measurement.in_unit(wanted or "")
    return target.conversion_from(source) if source and target else None


def split_header(header: str) -> tuple[str, str]:
    """A header's name, and the text in brackets at its end, if any."""
    match = _BRACKETED.fullmatch(header)
    return (match[1].strip(), match[2].strip()) if match else (header, "")


def header_unit(header: str) -> str | None:
    """The unit that a header states, as `Troponin (ng/L)` and `temp_f` do."""
    _, scale = named(header) or (None, None)
    if scale and not header.endswith("1"):  # In `spo2_1`, the 1 counts the readings, and is no unit.
        return next(filter(None, scale.spellings))
    _, bracketed = split_header(header)
    # A single letter is as likely to be a side, as in `Pupil (L)`.
    return bracketed if is_unit(bracketed) and not (len(bracketed) == 1 and bracketed.isalpha()) else None


def _spells(text: str, code: str) -> bool:
    return squashed(text) in map(squashed, [code, *catalogue().spellings.get(code, [])])
