"""The JSON bodies of the scoring routes. The same types validate requests and make the OpenAPI document."""

from contextlib import suppress
from typing import Annotated, Any, Generic, NamedTuple, NotRequired, TypeVar

import jiter
from pydantic import (
    ConfigDict,
    FailFast,
    Field,
    GetPydanticSchema,
    InstanceOf,
    TypeAdapter,
    ValidationError,
    with_config,
)
from pydantic_core import core_schema
from typing_extensions import TypedDict

from sevscore.errors import Refused
from sevscore.explain import Explanation
from sevscore.observations.observer import observer_of
from sevscore.observations.patient import TIME, Reading, summarise_patient
from sevscore.scoring.assessment import Answer, ModelId
from sevscore.scoring.model import Model, Result
from sevscore.service.documents import Repeating, shape_errors
from sevscore.service.responses import ApiError, Problem
from sevscore.service.stays import FIELDS, read_stay
from sevscore.serving.dispatcher import Origin, Patient, PatientId

PATIENT_SHAPE = '{"id": optional text of up to 256 characters or a whole number, "features": {"NAME": VALUE, ...}}'
TIMED_SHAPE = '{"time": ..., "observations": [{"name": ..., "time": ..., "value": ..., "unit": optional}, ...]}'
BATCH_SHAPE = '{"patients": [{"id": ..., "features": {...}}, ...]}'
UNTIMED = {"id", "patient", "ward"}

T = TypeVar("T")
_ID = core_schema.union_schema(
    [core_schema.str_schema(max_length=256), core_schema.int_schema(ge=-(2**63), lt=2**63)],
    mode="left_to_right",
    custom_error_type="string_type",
)
Id = Annotated[str | int, GetPydanticSchema(lambda *_: _ID)]


SentId = Annotated[Id | None, Field(description="Any text or whole number. It is echoed in the answer.")]
EchoedId = Annotated[PatientId, Field(description="The id that was sent, or null.")]
Key = Annotated[str | int, Field(description="The key of one stay, which links its messages and its outcome.")]
SentKey = Annotated[str | int | None, Field(description="The key of one stay, which links its messages.")]
SentWard = Annotated[str | int | None, Field(description="The ward that the patient is on.")]
Time = Annotated[str, Field(description="When the patient had these values, in UTC.")]


@with_config(ConfigDict(extra="forbid", strict=True))
class PatientBody(TypedDict, Generic[T]):
    id: NotRequired[SentId]
    features: Annotated[T, Field(description="The patient's values by name. One that is absent or null is missing.")]
    patient: NotRequired[SentKey]
    ward: NotRequired[SentWard]
    time: NotRequired[
        Annotated[str | None, Field(description="The date and time of these values, not in the future. Default: now.")]
    ]


@with_config(ConfigDict(extra="forbid", strict=True))
class TimedBody(TypedDict, Generic[T]):
    id: NotRequired[SentId]
    patient: NotRequired[SentKey]
    ward: NotRequired[SentWard]
    time: Annotated[str | float, Field(description=f"The moment of scoring. Nothing later is used. {TIME}")]
    observations: Annotated[list[Reading], Field(description="The stay's readings, in any order.", fail_fast=True)]
    features: NotRequired[Annotated[T, Field(description="The values that are fixed, by name.")]]


@with_config(ConfigDict(extra="forbid", strict=True))
class BatchBody(TypedDict, Generic[T]):
    patients: Annotated[T, Field(description="Each is scored or refused by themselves.")]


class PastScore(TypedDict):
    time: Time
    score: Annotated[float, Field(description="Higher is worse.")]
    category: Annotated[str, Field(description="The category that was given.")]


class Followed(Answer):
    """An answer, with the one before it."""

    previous: NotRequired[
        Annotated[
            PastScore | None,
            Field(description="With `patient` and a store: the score before this one, if the same version gave it."),
        ]
    ]


class Scored(Result, Followed):
    """One patient's result."""

    id: EchoedId


class Explained(Explanation, Followed):
    """One patient's result, with its reasons. The reference score and the contributions add up to the score."""

    id: EchoedId


class ScoredInBatch(Followed):
    """One patient's result."""

    id: EchoedId


class RefusedInBatch(TypedDict):
    """A patient who cannot be scored. That does not mean low risk."""

    id: EchoedId
    error: Annotated[Problem, Field(description="What `/score` would answer for this patient.")]


class BatchResults(TypedDict):
    model: Annotated[ModelId, Field(description="The model that gave every answer.")]
    results: Annotated[list[ScoredInBatch | RefusedInBatch], Field(description="In the order of the request.")]


# The features pass as they are, for the model's reader to validate.
_patient = TypeAdapter(PatientBody[InstanceOf[dict[str, Any]]]).validator.validate_python
_timed = TypeAdapter(TimedBody[InstanceOf[dict[str, Any]]]).validator.validate_python
_batch = TypeAdapter(BatchBody[InstanceOf[list[Any]]]).validator.validate_python
_ids = TypeAdapter(Annotated[list[Id | None], FailFast()], config=ConfigDict(strict=True))
_are_ids = _ids.validator.isinstance_python


def read_patient(model: Model, origin: Origin, given: Any, zone: str | None = None) -> Patient:
    """A patient, with whatever is wrong with the JSON around their features as their faults.

    A time with no offset is in `zone`.
    """
    patient = _read_features(model, origin, given)
    if isinstance(given, dict) and not FIELDS.isdisjoint(given):
        _add_stay(model, patient, given, zone)
    return patient


def _add_stay(model: Model, patient: Patient, given: dict[str, Any], zone: str | None) -> None:
    if type(given) is Repeating:  # Of a field that is given twice, neither value is used.
        given = {name: value for name, value in given.items() if name not in given.names}
    if model.sidecar.observed:
        layout = observer_of(model).layout
        patient.stay, faults = read_stay(given, layout.zone or zone, layout.times)
        if given.get("patient") is None:  # The time then need only fit the observations.
            faults = [fault for fault in faults if fault["feature"] != "time"]
    else:
        patient.stay, faults = read_stay(given, zone)
    patient.faults = patient.faults or faults
    patient.wants_previous = True


def _read_features(model: Model, origin: Origin, given: Any) -> Patient:
    if type(given) is Repeating:
        return Patient(origin, None if "id" in given.names else _id_of(given), _features_of(given), given.errors)
    if model.sidecar.observed and not (isinstance(given, dict) and given.keys() - UNTIMED == {"features"}):
        return _read_timed(model, origin, given)
    try:
        body = _patient(given)
    except ValidationError as error:
        return Patient(origin, _id_of(given), _features_of(given), shape_errors(error, PATIENT_SHAPE))
    features = body["features"]
    return Patient(origin, body.get("id"), features, features.errors if type(features) is Repeating else ())


def _read_timed(model: Model, origin: Origin, given: Any) -> Patient:
    try:
        body = _timed(given)
    except ValidationError as error:
        return Patient(origin, _id_of(given), {}, shape_errors(error, TIMED_SHAPE))
    fixed = body.get("features", {})
    try:
        for part in (fixed, *given["observations"]):
            if type(part) is Repeating:
                raise Refused(part.errors)
        summarised = summarise_patient(model, fixed, body["time"], body["observations"])
    except Refused as refused:
        return Patient(origin, body.get("id"), fixed, refused.errors)
    return Patient(origin, body.get("id"), summarised.features, (), summarised)


def _id_of(given: Any) -> PatientId:
    return given.get("id") if isinstance(given, dict) and _are_ids([given.get("id")]) else None


def _features_of(given: Any) -> Any:
    return given.get("features") if isinstance(given, dict) else None


class PlainBatch(NamedTuple):
    ids: list[PatientId]
    features: list[dict[str, Any]]


def read_plain_batch(body: bytes) -> PlainBatch | None:
    """The usual batch, in which each patient has features, perhaps an id, and nothing else. Otherwise None."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        document = jiter.from_json(body, cache_mode="keys")
        patients = document["patients"]
        features = [patient["features"] for patient in patients]
        ids = [patient.get("id") for patient in patients]
        # Every key has a colon, so this count shows any other or repeated key. Looking for those takes twice as long.
        keys = 1 + 2 * len(ids) - ids.count(None) + sum(map(dict.__len__, features))
        if ids and body.count(b":") == keys and _are_ids(ids):
            return PlainBatch(ids, features)
    return None


def read_batch(given: Any) -> list[Any]:
    if type(given) is Repeating:
        raise ApiError.of("invalid_request", given.errors)
    try:
        patients: list[Any] = _batch(given)["patients"]
    except ValidationError as error:
        raise ApiError.of("invalid_request", shape_errors(error, BATCH_SHAPE)) from None
    return patients
