"""Times as people write them: a date and time, or the time since admission."""

import re
from collections.abc import Set
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sevscore.artifact.timed import Spelling
from sevscore.errors import InputError

Clock = Literal["since admission", "dates", "local times", "zoned times"]

SECONDS_IN = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
UNITS: dict[str, Spelling] = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], "seconds"),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], "minutes"),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], "hours"),
    **dict.fromkeys(["d", "day", "days"], "days"),
}
EARLIEST, LATEST = -(2**32), 2**33 + 2**31
"""In seconds from 1970: the years 1834 to 2310, which leave room for dates that were shifted for privacy."""
LONGEST_TEXT = 64
EXAMPLES = "Write it as 2024-05-01 08:30, as 2024-05-01T08:30:00+01:00, or as the time since admission, such as 36:30"

_STOPWATCH = re.compile(r"([-+]?)(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", re.ASCII)
_AMOUNT = re.compile(r"([-+]?\d+(?:\.\d+)?) ?([a-z]*)", re.ASCII | re.IGNORECASE)
_DATE_AND_TIME = re.compile(r"(.+?)(?:(?:T|,? |:)(\d?\d):(\d\d(?::\d\d(?:[.,]\d+)?)?) ?([AP]M)? ?(.*))?", re.IGNORECASE)
_SPELT_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y")
_YEAR_LAST = {"day-first": "%d %m %Y", "month-first": "%m %d %Y"}


class Time(NamedTuple):
    seconds: float
    """Since admission, or since 1970. A date alone stands for its end, by when all of that day was known."""
    clock: Clock


class BadTime(ValueError):
    """Its text follows "the time", and holds no value."""


class AmbiguousDate(BadTime):
    """A date that ends in its year, whose order is not known."""


@lru_cache(maxsize=4096)
def read_time(text: str, spelling: Spelling | None = None, zone: str | None = None, *, early: bool = False) -> Time:
    """Raises `BadTime`.

    When clocks go back, a local time occurs twice. It is taken as the later, or with `early` as the earlier, so that
    nothing seems to have been known sooner than it was.
    """
    text = " ".join(text[: LONGEST_TEXT + 1].split())
    found = _elapsed(text, spelling) or _dated(text, spelling, zone, early)
    if not EARLIEST < found.seconds < LATEST or len(text) > LONGEST_TEXT:
        raise BadTime(f"is out of range. {EXAMPLES}")
    return found


def check_comparable(moments: Set[Clock], readings: Set[Clock], zone: str | None) -> None:
    """Raise `BadTime` unless every reading can be put before or after every moment of scoring."""
    if "dates" in moments and readings - {"dates"}:
        raise BadTime("of scoring is a date alone, so it is not known what came before it. Add the time of day")
    dates_are: Clock = "zoned times" if zone else "local times"
    clocks = {dates_are if clock == "dates" else clock for clock in moments | readings}
    if len(clocks) > 1:
        cure = (
            "Write them all in one way"
            if "since admission" in clocks
            else "Give each its zone, or name one with --zone"
        )
        raise BadTime(f"is written in ways that cannot be compared: {' and '.join(sorted(clocks))}. {cure}")


def write_time(seconds: float, clock: Clock, zone: str | None) -> str:
    """The text that `read_time` reads as this time, to the second."""
    if clock == "since admission":
        minutes, rest = divmod(int(abs(seconds)), 60)
        return f"{'-' * (seconds < 0)}{minutes // 60:02}:{minutes % 60:02}" + (f":{rest:02}" if rest else "")
    moment = datetime.fromtimestamp(seconds // 1, find_zone(zone))
    if clock == "dates":
        return moment.date().isoformat()
    return (moment if clock == "zoned times" else moment.replace(tzinfo=None)).isoformat()


def read_duration(text: str) -> float | None:
    """The seconds in a length of time such as `6h` or `30 min`, if it is one."""
    with suppress(BadTime):
        found = _elapsed(text.strip(), None)
        return found.seconds if found and found.seconds > 0 else None
    return None


def find_zone(name: str | None) -> ZoneInfo:
    try:
        return ZoneInfo(name or "UTC")
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError("--zone takes the name of a time zone, such as Europe/London or UTC.") from None


def _elapsed(text: str, spelling: Spelling | None) -> Time | None:
    if match := _STOPWATCH.fullmatch(text):
        sign, *parts = match.groups()
        days, hours, minutes, seconds = (float(part or 0) for part in parts)
        if sign == "-" and days:
            return None  # Pandas means the hours as positive there, and others as negative.
        total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        return Time(-total if sign == "-" else total, "since admission")
    match = _AMOUNT.fullmatch(text)
    if not match:
        return None
    unit = UNITS.get(match[2].lower()) if match[2] else spelling
    if unit not in SECONDS_IN:
        raise BadTime("is a number with no known unit. Write it as 36h or 90 min, or say which with --times hours")
    # Rounding makes 0.1 hours and 6 minutes the same time.
    return Time(round(float(match[1]) * SECONDS_IN[unit], 6), "since admission")


def _dated(text: str, spelling: Spelling | None, zone: str | None, early: bool) -> Time:
    match = _DATE_AND_TIME.fullmatch(text)
    day = match and _date(match[1], spelling)
    if not (match and day):
        raise BadTime(f"cannot be read. {EXAMPLES}")
    of_day = _time_of_day(*match.groups()[1:]) if match[2] else time.max
    moment = datetime.combine(day, of_day, of_day.tzinfo or (find_zone(zone) if zone else UTC))
    clock: Clock = "dates" if not match[2] else "zoned times" if of_day.tzinfo or zone else "local times"
    return Time(round(moment.replace(fold=0 if early else 1).timestamp(), 6), clock)


@lru_cache(maxsize=4096)
def _date(text: str, spelling: Spelling | None) -> date | None:
    words = " ".join(re.split(r"[-/., ]+", text))
    forms: tuple[str, ...] = _SPELT_DATES
    if re.fullmatch(r"\d\d? \d\d? \d\d", words):
        raise BadTime("has a year of two digits, which could stand first or last. Write it in full, as in 2024-05-01")
    if re.fullmatch(r"\d\d? \d\d? \d{4}", words):
        if spelling not in _YEAR_LAST:
            raise AmbiguousDate(
                "does not show whether its day or its month comes first. Write it as 2024-05-01, or say which with"
                " --times day-first or --times month-first"
            )
        forms = (_YEAR_LAST[spelling],)
    for form in forms:
        with suppress(ValueError):
            return datetime.strptime(words, form).date()
    return None


def _time_of_day(hour: str, rest: str, half: str | None, offset: str) -> time:
    hours = int(hour) if not half or int(hour) > 12 else int(hour) % 12 + 12 * (half.upper() == "PM")
    offset = re.sub(r"^(UTC|GMT|Z) ?", "", offset.upper()) or "Z" * bool(offset)
    if offset[:1] not in ("", "Z", "+", "-"):
        raise BadTime("names its zone by letters, which can mean several. Write an offset such as +01:00")
    try:
        return time.fromisoformat(f"{hours:02}:{rest}{offset}")
    except ValueError:
        raise BadTime(f"cannot be read. {EXAMPLES}") from None
