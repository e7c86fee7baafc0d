"""What goes into the store. A service with no store imports only this module, which needs no SQLAlchemy."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson


class Entry(NamedTuple):
    """One answer, or one refusal. Times are in seconds since 1970, UTC."""

    request_id: str
    caller: str | None
    route: str
    model: str
    version: str
    id: str | int | None
    features: Any
    answer: Any
    """The answer, or `{"errors": [...]}` for a refusal. If it has the key `previous`, the store fills that in."""
    time: float | None = None
    """The patient's time. Without it, the time of recording."""
    patient: str | None = None
    ward: str | None = None
    shadow: bool = False


class Outcome(NamedTuple):
    """How a stay ended, and when, in seconds since 1970. An `outcome` of None withdraws an earlier one."""

    patient: str
    outcome: str | None
    time: float


class NotRecorded(Exception):
    """Entries could not be stored, so their answer must be withheld."""


class StoreUnavailable(Exception):
    """The database failed. The message holds neither its address nor a patient's data."""


def timestamp(seconds: float) -> str:
    """A stored time as answers give it, such as 2027-01-31T08:00:00Z."""
    # A ward has thousands of times, and `isoformat` takes several times as long.
    return orjson.dumps(datetime.fromtimestamp(seconds, UTC), option=orjson.OPT_UTC_Z)[1:-1].decode()


def printable(text: str) -> str:
    """PostgreSQL cannot hold a NUL, and a table with one passes for a binary file, so its symbol stands for it."""
    return text.replace("\0", "\N{SYMBOL FOR NULL}")
