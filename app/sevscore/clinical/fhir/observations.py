"""A feature's value from Observations: the newest within its look-back window, if nothing casts doubt on it."""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

from sevscore.artifact.fhir_mapping import FhirMapping
from sevscore.artifact.sidecar import Feature, Value
from sevscore.clinical.fhir.chart import MODIFIED, Found, Records, Remark, Subject, Unavailable, Unusable
from sevscore.clinical.fhir.panels import holds_only_others, panels_of
from sevscore.clinical.fhir.resources import Entry, Measurement, Observation, Quantity, codes, is_modified, tokens
from sevscore.clinical.fhir.times import Moment
from sevscore.observations.look_back import ANY_TIME, Span, latest_since
from sevscore.observations.units import accepted_unit

UCUM = "http://unitsofmeasure.org"
RESULT_STATUSES = {"final", "amended", "corrected", "preliminary"}
NO_RESULT_STATUSES = {
    "entered-in-error": "was entered in error",
    "cancelled": "was cancelled",
    "registered": "is pending",
}
NOT_MEASURED = {"not-performed", "not-asked", "asked-declined", "not-applicable", "temp-unknown"}
"""Any other reason for an absent value, such as `masked` or `positive-infinity`, may hide a real one."""
UNREAD_PANEL = Remark("unread_panel", "has a latest panel, such as a blood pressure, with no component of its code")
OTHER_PANEL = Remark("passed_over", "is not in the latest panel, which holds only other measurements")


@dataclass(slots=True)
class Reading:
    when: Span
    entry: Entry
    observation: Observation
    part: Measurement

    @property
    def current_at(self) -> datetime:
        """The time by which its age is judged. What goes on still held when it was issued."""
        dated = self.when.earliest != ANY_TIME.earliest
        return self.when.latest if dated and _goes_on(self.observation) else self.when.earliest


def find_observation(
    feature: Feature, mapping: FhirMapping, subject: Subject, records: Records, moment: Moment
) -> Found:
    start = moment.time - mapping.look_back
    readings: list[Reading] = []
    passed_over: list[tuple[Span, Remark]] = []
    for reading in readings_of(mapping, records, moment):
        remark = why_not_a_result(reading, subject, moment)
        if remark:
            passed_over.append((reading.when, remark))
        else:
            readings.append(reading)

    # Every reading that may be the newest has a say, so a bad one cannot hide behind an older good one.
    since = latest_since((reading.when for reading in readings), start)
    if records.more_pages and later_pages(records, moment).latest >= since:
        raise Unavailable(f"The newest value of {feature.name} may be on a page that was not sent. Sort by -date.")
    newest = [reading for reading in readings if reading.when.latest >= since]
    remarks = list(dict.fromkeys(remark for when, remark in passed_over if when.latest >= since))
    for panel in _panels_without_it(mapping, records, moment):
        # A panel whose members are Observations of their own has the same time as they do.
        if panel.when.latest < since or any(reading.when == panel.when for reading in newest):
            continue
        remark = why_not_a_result(panel, subject, moment)
        if not (remark or holds_only_others(panel.observation)):
            raise Unusable(UNREAD_PANEL)
        remarks = list(dict.fromkeys([*remarks, remark or OTHER_PANEL]))
    values = {_value(feature, mapping, reading) for reading in newest}
    if len(values) > 1:
        raise Unusable(Remark("conflict", "has differing values, and their times do not show which is the newest"))
    used = [reading for reading in newest if reading.current_at >= start]
    if used:
        if any(reading.observation["status"] == "preliminary" for reading in used):
            remarks.append(Remark("preliminary", "comes from a preliminary result"))
        return Found(values.pop(), [reading.entry for reading in used], remarks)
    if newest:
        text = f"has a value whose time is absent, invalid, or too vague to lie within the last {_window(mapping)}"
        raise Unusable(Remark("undated", text))
    if readings:
        return Found(remarks=[Remark("stale", f"is stale: it has no value from the last {_window(mapping)}"), *remarks])
    searched = " or ".join(mapping.observation)
    return Found(remarks=[Remark("lacking", f"is lacking: no Observation gives a result for {searched}"), *remarks])


def _window(mapping: FhirMapping) -> str:
    count, unit = (mapping.look_back_days, "day") if mapping.look_back_days else (mapping.look_back_hours, "hour")
    return unit if count == 1 else f"{count:g} {unit}s"


def readings_of(mapping: FhirMapping, records: Records, moment: Moment) -> list[Reading]:
    found = {id(match[2]): match for token in mapping.observation for match in records.measurements.get(token, ())}
    # A panel that shares a code with its component is no reading by itself.
    panels = {id(observation) for _, observation, part in found.values() if part is not observation}
    return [
        Reading(when_taken(observation, moment), entry, observation, part)
        for key, (entry, observation, part) in found.items()
        if key not in panels or has_value(part)
    ]


def _panels_without_it(mapping: FhirMapping, records: Records, moment: Moment) -> list[Reading]:
    """The panels that should hold the value, and have no part with one of its codes."""
    holding = {id(match[1]) for token in mapping.observation for match in records.measurements.get(token, ())}
    return [
        Reading(when_taken(observation, moment), entry, observation, part)
        for token in panels_of(mapping)
        for entry, observation, part in records.measurements.get(token, ())
        if id(observation) not in holding
    ]


def _goes_on(observation: Observation) -> bool:
    return observation.get("effectivePeriod", {}).keys() == {"start"} and "issued" in observation


def has_value(part: Measurement) -> bool:
    return any(key.startswith("value") for key in part)


def when_taken(observation: Observation, moment: Moment) -> Span:
    period = observation.get("effectivePeriod", {})
    text = observation.get("effectiveDateTime") or observation.get("effectiveInstant")
    when = moment.read(text or period.get("end") or period.get("start"))
    issued = moment.read(observation.get("issued"))
    if when and issued and _goes_on(observation):
        return Span(when.earliest, max(when.latest, issued.latest))
    # A result may be issued long after the sample was taken, but never before.
    return when or Span(ANY_TIME.earliest, (issued or ANY_TIME).latest)


def later_pages(records: Records, moment: Moment) -> Span:
    """When the Observations on the pages not sent may date from: no later than this page's last, if it is sorted."""
    ends = [when_taken(observation, moment).latest for observation in records.observations]
    descending = len(set(ends)) > 1 and all(newer >= older for newer, older in pairwise(ends))
    return Span(ANY_TIME.earliest, ends[-1]) if descending and not records.unsorted else ANY_TIME


def why_not_a_result(reading: Reading, subject: Subject, moment: Moment) -> Remark | None:
    observation, entry = reading.observation, reading.entry
    why = NO_RESULT_STATUSES.get(observation.get("status", ""))
    if why:
        return Remark("passed_over", f"has an Observation that {why}, and was not used")
    subject.check(observation.get("subject", {}), entry)
    if not all(subject.is_meant_by(focus, entry) for focus in observation.get("focus", ())):
        return Remark("passed_over", "has an Observation whose focus is not the patient, and was not used")
    if is_not_measured(reading):
        return Remark("passed_over", "has an Observation that says it was not measured")
    if moment.is_before(moment.read(observation.get("issued"))):
        return Remark("passed_over", "has an Observation that was issued after asOf, and was not used")
    if not moment.precedes(reading.when):
        return None
    if moment.past:
        return Remark("passed_over", "has an Observation from after asOf, which was not used")
    raise Unusable(Remark("future", "has a value dated in the future: check the sender's clock and time zone"))


def is_not_measured(reading: Reading) -> bool:
    absence = reading.part.get("dataAbsentReason") or reading.observation.get("dataAbsentReason", {})
    reasons = codes(absence, "data-absent-reason")
    return bool(reasons) and reasons <= NOT_MEASURED and not has_value(reading.part)


def _value(feature: Feature, mapping: FhirMapping, reading: Reading) -> Value:
    part = reading.part
    if is_modified(reading.entry, reading.observation, part):
        raise Unusable(MODIFIED)
    if reading.observation.get("status") not in RESULT_STATUSES:
        raise Unusable(Remark("status", "has a latest Observation whose status is absent or unknown"))
    if "dataAbsentReason" in part or sum(key.startswith("value") for key in part) != 1:
        raise Unusable(Remark("no_value", "has a latest Observation without one value that can be read"))
    if "valueQuantity" in part and mapping.units:
        return _converted(part["valueQuantity"], mapping)
    if "valueInteger" in part and mapping.units and abs(part["valueInteger"]) < 2**31:
        return _converted({"value": float(part["valueInteger"])}, mapping)
    if "valueBoolean" in part and feature.kind == "boolean" and not mapping.values.keys() & {"true", "false"}:
        return part["valueBoolean"]
    values = {mapping.values[answer] for answer in answers_of(part) if answer in mapping.values}
    if len(values) != 1:
        raise Unusable(Remark("unmapped_answer", "has a latest value that the model's FHIR mapping does not cover"))
    return values.pop()


def answers_of(part: Measurement) -> list[str]:
    """The keys under which `FhirMapping.values` may hold this value."""
    if "valueBoolean" in part:
        return [str(part["valueBoolean"]).lower()]
    if "valueInteger" in part:
        return [str(part["valueInteger"])]
    return [part["valueString"]] if "valueString" in part else tokens(part.get("valueCodeableConcept", {}))


def _converted(quantity: Quantity, mapping: FhirMapping) -> float:
    if "comparator" in quantity or "value" not in quantity:
        raise Unusable(Remark("not_exact", "has a latest value that is no exact number, such as one with < or >"))
    # `unit` is only a label for people, but one without a code shows that the number is not a bare one.
    unit = accepted_unit(quantity.get("code", "" if "unit" in quantity else "1"), mapping.units)
    if unit is None or quantity.get("system", UCUM) != UCUM:
        text = f"has a latest value in another unit or none: its UCUM code must be {' or '.join(mapping.units)}"
        raise Unusable(Remark("wrong_unit", text))
    return mapping.units[unit].apply(quantity["value"])
