"""The latest of a few readings whose times may be vague, as `2018-09` is."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple


class Span(NamedTuple):
    """When something may have happened."""

    earliest: datetime
    latest: datetime


ANY_TIME = Span(datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC))


def latest_since(spans: Iterable[Span], window_start: datetime) -> datetime:
    """Whatever may have happened at this time or later may be the latest within the window."""
    return max([window_start, *(span.earliest for span in spans)])
