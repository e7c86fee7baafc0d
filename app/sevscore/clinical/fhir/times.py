"""FHIR's dates and times, which are spans: `2018-09` is a whole month."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Self

from sevscore.errors import InputError
from sevscore.observations.look_back import Span

CLOCK_SKEW = timedelta(minutes=5)
_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?", re.ASCII)
_INSTANT = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-](0\d|1[0-4]):[0-5]\d)", re.ASCII)


def read_time(text: str | None, zone: tzinfo | None) -> Span | None:
    """None if absent or invalid, as a time without its zone is. A bare date is taken in `zone`."""
    try:
        if text and _INSTANT.fullmatch(text):
            # FHIR allows a leap second, which Python does not.
            instant = datetime.fromisoformat(text.replace(":60", ":59") if text[17:19] == "60" else text)
            return Span(instant, instant)
        date = _DATE.fullmatch(text) if text else None
        if date:
            year, month, day = date.groups()
            first = datetime(int(year), int(month or 1), int(day or 1), tzinfo=zone)
            last_month = int(month or 12)
            last_day = int(day or monthrange(first.year, last_month)[1])
            return Span(first, datetime(first.year, last_month, last_day, 23, 59, 59, 999_999, zone))
    except ValueError:
        pass
    return None


@dataclass(frozen=True, slots=True)
class Moment:
    """The time as of which a patient is scored."""

    time: datetime
    past: bool = False
    """The caller looks back, so later entries are expected; else they show a wrong clock or zone."""

    @classmethod
    def now(cls) -> Self:
        return cls(datetime.now().astimezone())

    @classmethod
    def at(cls, text: str) -> Self:
        now = cls.now().time
        span = read_time(text, now.tzinfo)
        if not span or len(text) < len("YYYY-MM-DD") or span.earliest.year < 1900:
            raise InputError(
                "asOf must be a date, or a time with seconds and zone such as 2024-05-01T08:00:00Z."
                " In a URL, write + as %2B."
            )
        if span.earliest > now + CLOCK_SKEW:
            raise InputError("asOf is in the future. Leave it out to score as of now.")
        return cls(span.earliest, past=span.earliest < now - CLOCK_SKEW)

    def read(self, text: str | None) -> Span | None:
        return read_time(text, self.time.tzinfo)

    def is_before(self, span: Span | None) -> bool:
        """Whether the caller looks back to a time when this had not yet happened."""
        return self.past and span is not None and self.precedes(span)

    def precedes(self, span: Span) -> bool:
        return span.earliest > (self.time if self.past else self.time + CLOCK_SKEW)
