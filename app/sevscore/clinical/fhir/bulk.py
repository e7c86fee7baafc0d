"""The Observations of a FHIR bulk export (NDJSON), as the columns of a long table."""

import gzip
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO, Any, NamedTuple

import orjson

from sevscore.artifact.fhir_mapping import FhirMapping
from sevscore.artifact.measurements import LOINC, catalogue
from sevscore.artifact.sidecar import Feature
from sevscore.clinical.fhir.observations import NO_RESULT_STATUSES, Reading, has_value, is_not_measured, when_taken
from sevscore.clinical.fhir.resources import RESOURCE, Entry, parse, tokens
from sevscore.clinical.fhir.series import value_of
from sevscore.clinical.fhir.times import Moment
from sevscore.errors import InputError
from sevscore.observations.look_back import ANY_TIME
from sevscore.observations.times import find_zone

COLUMNS = ("stay", "time", "known", "name", "value", "unit")
LONGEST_LINE = 16 << 20
PACKED = b"\x1f\x8b"


class Mapped(NamedTuple):
    name: str
    mapping: FhirMapping | None = None


@dataclass
class Export:
    columns: dict[str, list[str | None]] = field(default_factory=lambda: {name: [] for name in COLUMNS})
    lines: list[int] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def by_code(measurements: Sequence[Feature]) -> dict[str, Mapped]:
    return {code: Mapped(each.name, each.fhir) for each in measurements if each.fhir for code in each.fhir.observation}


def is_export(path: Path) -> bool:
    """A folder is one, and so is a file of JSON lines that starts with a resource."""
    if not path.is_file():
        return path.is_dir()
    with _open(path) as file:
        start = file.readline(LONGEST_LINE).removeprefix(b"\xef\xbb\xbf").lstrip()
    return start.startswith(b"{") and b'"resourceType"' in start


def read_export(path: Path, mapped: Mapping[str, Mapped], by_encounter: bool, zone: str | None) -> Export:
    """A reading is named by `mapped`, or else by the catalogue, or else by its code."""
    known = {f"{LOINC}|{code}": Mapped(name) for name, each in catalogue().measurements.items() for code in each.loinc}
    moment, export, unplaced = Moment(datetime.now(find_zone(zone))), Export(), 0
    for line, observation in _observations(path):
        if observation.get("status") in NO_RESULT_STATUSES or observation.get("focus"):
            continue
        reference = observation.get("encounter" if by_encounter else "subject", {}).get("reference", "")
        stay = reference.partition("/_history/")[0].rpartition("/")[2].removeprefix("urn:uuid:")
        when, entry = when_taken(observation, moment), Entry(resource=observation)
        if not stay or when.earliest == ANY_TIME.earliest:
            unplaced += 1
            continue
        times = when.latest.isoformat(), (moment.read(observation.get("issued")) or when).latest.isoformat()
        for part in (observation, *observation.get("component", ())):
            reading, codes = Reading(when, entry, observation, part), tokens(part["code"])
            is_panel = part is observation and "component" in part and not has_value(part)
            if is_panel or not codes or is_not_measured(reading):
                continue
            meanings = [names[code] for names in (mapped, known) for code in codes if code in names]
            name, mapping = meanings[0] if meanings else Mapped(codes[0])
            value, unit = value_of(reading, mapping)
            for column, cell in zip(export.columns.values(), (stay, *times, name, str(value), unit), strict=True):
                column.append(cell)
            export.lines.append(line)
    link = "encounter" if by_encounter else "subject"
    if not export.lines:
        raise InputError(f"{path} has no Observation with a time, a value and its {link}.")
    if unplaced:
        export.notices.append(f"{unplaced:,} Observations lack a valid time or their {link}, and were not used.")
    return export


def _observations(path: Path) -> Iterator[tuple[int, Any]]:
    for source in sorted(path.glob("*.ndjson*")) if path.is_dir() else [path]:
        with _open(source) as file:
            for line, text in enumerate(iter(lambda: file.readline(LONGEST_LINE), b""), 1):
                place = f"{source}, line {line}"
                try:
                    resource = orjson.loads(text.removeprefix(b"\xef\xbb\xbf").strip() or b"{}")
                except orjson.JSONDecodeError:
                    raise InputError(f"{place} is not one whole resource in JSON. Export it again.") from None
                if isinstance(resource, dict) and resource.get("resourceType") == "Observation":
                    yield line, parse(RESOURCE, resource, place)


def _open(path: Path) -> IO[bytes] | gzip.GzipFile:
    with path.open("rb") as file:
        packed = file.read(len(PACKED)) == PACKED
    return gzip.open(path) if packed else path.open("rb")
