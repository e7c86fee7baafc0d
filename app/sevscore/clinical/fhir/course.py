"""When a Condition began, was recorded and ended, from each form in which FHIR may say so."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple, Self

from sevscore.clinical.fhir.resources import Condition, Quantity
from sevscore.clinical.fhir.times import Moment
from sevscore.observations.look_back import ANY_TIME, Span

DAYS_IN_UNIT = {"a": 365.25, "mo": 365.25 / 12, "wk": 7, "d": 1, "h": 1 / 24, "min": 1 / 1440}


class Course(NamedTuple):
    """A time that is not stated is None. One that is stated and cannot be read, as "last spring", is `ANY_TIME`."""

    onset: Span | None
    recorded: Span | None
    abatement: Span | None

    @classmethod
    def of(cls, condition: Condition, born: Span | None, moment: Moment) -> Self:
        onset = _stated(condition, "onset", born, moment)
        # An onset period with no end is an illness that goes on, and so began at the period's start.
        if "end" not in condition.get("onsetPeriod", {}):
            onset = moment.read(condition.get("onsetPeriod", {}).get("start")) or onset
        recorded = (moment.read(condition["recordedDate"]) or ANY_TIME) if "recordedDate" in condition else None
        return cls(onset, recorded, _stated(condition, "abatement", born, moment))


def _stated(condition: Mapping[str, Any], event: str, born: Span | None, moment: Moment) -> Span | None:
    forms = {key.removeprefix(event): value for key, value in condition.items() if key.startswith(event)}
    match forms:
        case {"DateTime": text} | {"String": text}:
            first = last = moment.read(text)
        case {"Period": period}:
            first, last = moment.read(period.get("start")), moment.read(period.get("end"))
        case {"Age": age}:
            first = last = _at_age(age, born)
        case {"Range": ages}:
            first, last = _at_age(ages.get("low", {}), born), _at_age(ages.get("high", {}), born)
        case _:
            return None
    return Span((first or ANY_TIME).earliest, (last or ANY_TIME).latest)


def _at_age(age: Quantity, born: Span | None) -> Span | None:
    """An age of 60 years lasts until the 61st birthday."""
    days = DAYS_IN_UNIT.get(age.get("code", ""))
    if not (born and days) or "comparator" in age or age.get("value", -1) < 0:
        return None
    try:
        return Span(born.earliest + timedelta(days * age["value"]), born.latest + timedelta(days * (age["value"] + 1)))
    except OverflowError:
        return None
