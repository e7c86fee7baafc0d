"""Reading what links a message to a stay: the patient's key, the ward and the time."""

import re
import time

from sevscore.artifact.timed import Spelling
from sevscore.observations.times import SECONDS_IN, BadTime, read_time

LONGEST_KEY = 256
SECONDS_OF_CLOCK_SKEW = 300
UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
DATE_AND_TIME = "Write it as 2027-01-31T08:30:00+01:00"


class BadField(ValueError):
    """Its text follows the field's name, and holds no value."""


def read_key(given: object) -> str:
    """A patient's key or a ward's name. JSON's 17 and a table's " 17" are the same key. Raises `BadField`."""
    key = str(given).strip() if type(given) in (str, int) else ""
    if not 0 < len(key) <= LONGEST_KEY or UNPRINTABLE.search(key):
        raise BadField(f"must be a whole number, or text of 1 to {LONGEST_KEY} characters with no control character")
    return key


def read_moment(
    given: object, zone: str | None = None, whole_day: bool = False, spelling: Spelling | None = None
) -> float:
    """A date and time that has passed, in seconds since 1970. Raises `BadField`.

    A time with no offset is in `zone`, or else in UTC. With `whole_day` a date will do, and stands for its end.
    """
    try:
        seconds, clock = read_time(str(given), spelling, zone, early=True)
    except BadTime:
        raise BadField(f"cannot be read as a date and time. {DATE_AND_TIME}") from None
    if clock == "since admission":
        raise BadField(f"is a time since admission, but a patient's history is kept by the calendar. {DATE_AND_TIME}")
    if clock == "dates" and not whole_day:
        raise BadField(f"is a date alone, so its place in the patient's history is not known. {DATE_AND_TIME}")
    # A score in the future would stay the patient's latest, and hide every real one.
    earliest = seconds - SECONDS_IN["days"] if clock == "dates" else seconds
    if earliest > time.time() + SECONDS_OF_CLOCK_SKEW:
        raise BadField("is in the future. Check the clock, and give the zone's offset, as in 2027-01-31T08:30:00+01:00")
    return seconds
