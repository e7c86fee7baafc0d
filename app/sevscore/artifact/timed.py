"""What a model that was trained on timed observations stores of them."""

from typing import Annotated, Literal

from pydantic import Field

from sevscore.artifact.record import Record

Take = Literal["latest", "least", "most", "mean", "change", "below", "above", "count"]
Spelling = Literal["seconds", "minutes", "hours", "days", "day-first", "month-first"]
"""How to read a time that does not show it: the unit of a bare number, or the order of a date such as 01/05/2024."""


class Summary(Record, frozen=True):
    """How a feature is worked out from the readings of one measurement."""

    of: str
    """The measurement's name."""
    take: Take
    """`change` is the latest less the first. `below` and `above` are the mean distance outside the normal range."""
    hours: Annotated[float, Field(gt=0)] | None = None
    """The window, which ends at the moment of scoring. Null takes in every earlier reading."""

    @property
    def label(self) -> str:
        """The summary as a config names it, such as `mean 24h`."""
        return f"{self.take} {self.hours:g}h" if self.hours else self.take


class Layout(Record, frozen=True):
    """The columns of a table of stays and of its observations, and how their times are written."""

    id: str
    """The column that names the stay, in both tables."""
    at: str
    """The stays' column with the moment of scoring, or one moment for all."""
    columns: list[str] = []
    """The observations' TIME, NAME, VALUE and perhaps UNIT; TIME alone if each measurement has a column."""
    known: str | None = None
    """The observations' column with the time at which each became known."""
    times: Spelling | None = None
    """How to read a time that does not show it."""
    zone: str | None = None
    """The time zone of times that name none."""
