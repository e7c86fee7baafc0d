"""From one patient's observations, as JSON or Python gives them, to their features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Annotated, Any, NotRequired

import numpy as np
from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from sevscore.artifact.sidecar import Feature
from sevscore.errors import Finding, Refused
from sevscore.names import fold
from sevscore.observations.history import OTHER_UNIT, History, Readings
from sevscore.observations.observer import Observer, Trend, conflict, observer_of
from sevscore.observations.times import BadTime, Clock, check_comparable, read_time
from sevscore.observations.units import conversion_to
from sevscore.scoring.model import Model
from sevscore.scoring.rules import UNREADABLE, numeric_missing_codes

When = str | float | date | timedelta
MOST_NAMES = 1000
TIME = "A date and time such as 2024-05-01T08:30:00Z, or the time since admission such as 36:30."


@with_config(ConfigDict(extra="forbid", strict=True))
class Reading(TypedDict):
    """One observation."""

    name: Annotated[str, Field(max_length=256, description="The measurement, as it was named in training.")]
    time: Annotated[str | float, Field(description=f"When it was taken. {TIME}")]
    value: Annotated[float | bool | str | None, Field(description="A number, true or false, or a level.")]
    unit: NotRequired[Annotated[str | None, Field(max_length=64, description="If it is not the model's own.")]]
    known: NotRequired[Annotated[str | float | None, Field(description="When it became known, if that was later.")]]


@dataclass(slots=True)
class Summarised:
    """One patient's features, the summaries among them."""

    features: Mapping[str, Any]
    warnings: list[Finding] = field(default_factory=list)
    source: tuple[Observer, Readings, float] | None = None

    @property
    def trends(self) -> dict[str, Trend]:
        return self.source[0].trends(*self.source[1:]) if self.source else {}


def summarise_patient(
    model: Model, features: Mapping[str, Any], time: When, observations: Sequence[Mapping[str, Any]]
) -> Summarised:
    """`features` are those that are fixed. Raises `Refused`."""
    observer = observer_of(model)
    names = dict.fromkeys(observation["name"] for observation in observations)
    if len(names) > MOST_NAMES:
        message = f"The observations have more than {MOST_NAMES:,} names. Send only those that the model uses."
        raise Refused([{"feature": "observations", "code": "too_many_names", "message": message}])
    meanings = {name: meaning for name in names if (meaning := observer.names.find(name))}
    present = {meaning.measurement for meaning in meanings.values()}
    warnings, errors = observer.names.strangers([name for name in names if name not in meanings], present)
    if errors:
        raise Refused(errors)
    used = {name: meaning for name, meaning in meanings.items() if meaning.measurement >= 0}
    observations = [observation for observation in observations if observation["name"] in used]
    moment, seconds = _read_times(observer, time, observations)
    readers = {name: _ValueReader(observer.measurements[at], unit) for name, (at, unit) in used.items()}
    readings = Readings(
        np.zeros(len(observations), int),
        np.array([used[each["name"]].measurement for each in observations], int),
        np.array([seconds[each["time"]] for each in observations], float),
        np.array([seconds[each.get("known")] for each in observations], float),
        np.array([readers[each["name"]].read(each["value"], each.get("unit")) for each in observations], float),
    )
    found = observer.observe(History(observer.plan, readings), np.zeros(1, int), np.array([moment]))
    if found.faults:
        raise Refused(found.faults[0])
    features = _with_summaries(observer, features, found.values[0].tolist())
    return Summarised(features, found.warnings.get(0, []) + warnings, (observer, readings, moment))


def _with_summaries(observer: Observer, fixed: Mapping[str, Any], values: list[float]) -> dict[str, Any]:
    """A measurement that never changes, such as age, may come in either way."""
    features = dict(fixed)
    for column in observer.columns:
        feature = observer.features[column]
        value = feature.decode(values[column])
        if features.get(feature.name) is None:
            features[feature.name] = value
        elif value is not None and _comparable(value) != _comparable(features[feature.name]):
            raise Refused([conflict(feature)])
    return features


class _ValueReader:
    def __init__(self, measurement: Feature, unit: str | None) -> None:
        self._measurement, self._unit = measurement, unit
        self._is_number = measurement.kind == "number"
        self._codes = numeric_missing_codes(measurement)

    def read(self, value: Any, unit: str | None) -> float:
        if value is None or value in self._codes:
            return np.nan
        if not self._is_number or isinstance(value, bool | str):
            return self._read_choice(value)
        if not abs(value) < 1e300:
            return UNREADABLE
        if not (unit := unit or self._unit):
            return float(value)
        conversion = conversion_to(self._measurement, unit)
        return conversion.apply(value) if conversion else OTHER_UNIT

    def _read_choice(self, value: Any) -> float:
        """A column of codes holds numbers, so 3 is the level "3" and 1 is true."""
        measurement, wanted = self._measurement, _comparable(value)
        if wanted in map(fold, measurement.missing_codes):
            return np.nan
        choices = [*map(_comparable, measurement.choices)]
        return choices.index(wanted) if wanted in choices else UNREADABLE


def _comparable(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, int | float) else fold(str(value))


def _read_times(
    observer: Observer, time: When, observations: Sequence[Mapping[str, Any]]
) -> tuple[float, dict[When | None, float]]:
    """The moment of scoring, and each of the observations' times, in seconds. One that is absent is long past."""
    spelling, zone = observer.layout.times, observer.layout.zone
    given = {each["time"] for each in observations} | ({each.get("known") for each in observations} - {None})
    place = "time"
    try:
        moment = read_time(str(time), spelling, zone, early=True)
        place = "observations"
        times = {each: read_time(str(each), spelling, zone) for each in given}
        clocks: set[Clock] = {each.clock for each in times.values()}
        check_comparable({moment.clock}, clocks, zone)
    except BadTime as error:
        # The options belong to the command line; a request can only spell its times out.
        cause = str(error).partition(", or say which")[0].partition(", or name one")[0]
        raise Refused([{"feature": place, "code": "invalid_time", "message": f"A time {cause}."}]) from None
    return moment.seconds, {None: -np.inf} | {text: found.seconds for text, found in times.items()}
