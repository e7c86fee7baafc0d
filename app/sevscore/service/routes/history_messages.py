"""The JSON bodies of the routes that read and add to the store."""

from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from sevscore.scoring.assessment import ModelId
from sevscore.service.messages import Followed, Key, PastScore, Time
from sevscore.service.responses import Problem

STRICT = ConfigDict(extra="forbid", strict=True)
MOST_PATIENTS = 10_000
WardName = Annotated[str, Field(description="The ward's name.")]
Unknown = Annotated[int, Field(description="How many of the keys have never been scored, and so may be wrong.")]


@with_config(STRICT)
class HistoryRequest(TypedDict):
    patient: Key


@with_config(STRICT)
class WardRequest(TypedDict):
    ward: Annotated[str | int, Field(description="The ward's name, as `/wards` lists it.")]


@with_config(STRICT)
class DischargesRequest(TypedDict):
    patients: Annotated[list[Key], Field(description="Their keys.", max_length=MOST_PATIENTS, fail_fast=True)]


@with_config(STRICT)
class StayOutcome(TypedDict):
    patient: Key
    outcome: Annotated[str | None, Field(description="One of the model's categories. Null withdraws an outcome.")]
    time: Annotated[str, Field(description="When it happened: a date and time, or a date.")]


@with_config(STRICT)
class OutcomesRequest(TypedDict):
    outcomes: Annotated[
        list[StayOutcome],
        Field(description="Each replaces the patient's earlier one.", max_length=MOST_PATIENTS, fail_fast=True),
    ]


class HistoryScore(PastScore):
    score_low: Annotated[float | None, Field(description="The lower end of the score's 90% interval.")]
    score_high: Annotated[float | None, Field(description="The interval's upper end.")]
    ward: Annotated[str | None, Field(description="The ward that was sent, or null.")]
    model: Annotated[ModelId, Field(description="Scores of different versions are on different scales.")]


class History(TypedDict):
    scores: Annotated[list[HistoryScore], Field(description="Oldest first. It is empty for an unknown key.")]


class WardSummary(TypedDict):
    name: WardName
    patients: Annotated[int, Field(description="How many patients it has now.")]


class Wards(TypedDict):
    wards: Annotated[list[WardSummary], Field(description="Those that have a patient, by name.")]


class WardPatient(TypedDict):
    """A patient's latest message. It has either `answer` or `error`."""

    patient: Annotated[str, Field(description="The key of the stay.")]
    id: Annotated[str | None, Field(description="The id that was sent, as text, or null.")]
    time: Time
    model: Annotated[ModelId, Field(description="The model that answered, which may be an earlier version.")]
    features: Annotated[dict[str, Any], Field(description="The values that were scored or refused.")]
    answer: NotRequired[Annotated[Followed, Field(description="As it was sent.")]]
    error: NotRequired[Annotated[Problem, Field(description="Why there is no score. That does not mean low risk.")]]
    course: Annotated[list[PastScore], Field(description="That version's recent scores, oldest first.")]


class Ward(TypedDict):
    ward: WardName
    model: Annotated[ModelId, Field(description="The model that is in service.")]
    now: Annotated[str, Field(description="The service's time, in UTC.")]
    patients: Annotated[list[WardPatient], Field(description="Those with no score first, then the highest score.")]


class Discharged(TypedDict):
    discharged: Annotated[int, Field(description="How many patients were discharged.")]
    unknown: Unknown


class Recorded(TypedDict):
    recorded: Annotated[int, Field(description="How many patients' outcomes were stored or withdrawn.")]
    unknown: Unknown
