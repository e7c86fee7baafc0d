"""Every reading of a measurement, for a model that takes summaries of them."""

from datetime import timedelta
from typing import Any

from sevscore.artifact.fhir_mapping import FhirMapping
from sevscore.artifact.sidecar import Feature, Value
from sevscore.clinical.fhir.chart import Found, Records, Remark, Subject, Unavailable
from sevscore.clinical.fhir.observations import (
    RESULT_STATUSES,
    UCUM,
    Reading,
    answers_of,
    later_pages,
    readings_of,
    why_not_a_result,
)
from sevscore.clinical.fhir.resources import is_modified
from sevscore.clinical.fhir.times import Moment
from sevscore.observations.look_back import ANY_TIME

UNREADABLE = "unreadable"
"""This stands for a value that is there but cannot be used, so that it counts as a slip and not as missing."""
# A day on which the clocks go back has 25 hours.
VAGUEST = timedelta(hours=25)
PRELIMINARY = Remark("preliminary", "has a preliminary result")


def find_series(
    measurement: Feature, mapping: FhirMapping, reach: timedelta, subject: Subject, records: Records, moment: Moment
) -> Found:
    """The readings that may lie within `reach` of the moment, as a request would give them."""
    start, found = moment.time - reach, Found()
    if records.more_pages and later_pages(records, moment).latest >= start:
        raise Unavailable(f"Some readings of {measurement.name} may be on a page that was not sent. Send them all.")
    for reading in readings_of(mapping, records, moment):
        if why_not_a_result(reading, subject, moment) or reading.when.latest < start:
            continue
        issued = moment.read(reading.observation.get("issued")) or reading.when
        times = [reading.when.latest, issued.latest]
        # What a live call holds is known by now, whatever the sender's clock says. What has no time may be recent.
        if not moment.past or reading.when.latest == ANY_TIME.latest:
            times = [min(time, moment.time) for time in times]
        if max(times) > moment.time:
            continue
        value, unit = value_of(reading, mapping)
        time, known = (each.isoformat() for each in times)
        found.readings.append({"name": measurement.name, "time": time, "known": known, "value": value, "unit": unit})
        found.sources.append(reading.entry)
        if reading.observation.get("status") == "preliminary":
            found.remarks = [PRELIMINARY]
    return found


def value_of(reading: Reading, mapping: FhirMapping | None) -> tuple[Value, str | None]:
    """The value and its unit."""
    part: Any = reading.part
    values = [key for key in part if key.startswith("value")]
    doubtful = (
        is_modified(reading.entry, reading.observation, part)
        or reading.observation.get("status") not in RESULT_STATUSES
        or reading.when.latest - reading.when.earliest > VAGUEST
    )
    if doubtful or "dataAbsentReason" in part or len(values) != 1:
        return UNREADABLE, None
    answers, meanings = answers_of(part), mapping.values if mapping else {}
    if known := {meanings[answer] for answer in answers if answer in meanings}:
        return known.pop() if len(known) == 1 else UNREADABLE, None
    if "valueQuantity" in part:
        quantity = part["valueQuantity"]
        code = quantity.get("code") if quantity.get("system", UCUM) == UCUM else None
        # A result such as >15 is read as its bound, as it is in a table of observations.
        return quantity.get("value", UNREADABLE), code or quantity.get("unit") or "1"
    if "valueInteger" in part:
        return part["valueInteger"], "1"
    return part.get("valueBoolean", answers[0] if answers and not meanings else UNREADABLE), None
