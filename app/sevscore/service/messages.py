"""The JSON bodies of the scoring routes. The same types validate requests and make the OpenAPI document."""

from typing import Annotated, Any, Generic, NotRequired, TypeVar

from pydantic import ConfigDict, Field, GetPydanticSchema, InstanceOf, TypeAdapter, ValidationError, with_config
from pydantic_core import core_schema
from typing_extensions import TypedDict

from sevscore.assessment import Answer, ModelId
from sevscore.errors import Finding
from sevscore.explain import Explanation
from sevscore.scorer import Result
from sevscore.service.documents import Repeating, shape_errors
from sevscore.service.replies import Failure, Problem

PATIENT_SHAPE = '{"id": optional text of up to 256 characters or a whole number, "features": {"NAME": VALUE, ...}}'
BATCH_SHAPE = '{"patients": [{"id": ..., "features": {...}}, ...]}'

T = TypeVar("T")
PatientId = str | int | None
_ID = core_schema.union_schema(
    [core_schema.str_schema(max_length=256), core_schema.int_schema(ge=-(2**63), lt=2**63)],
    mode="left_to_right",
    custom_error_type="string_type",
)
Id = Annotated[str | int, GetPydanticSchema(lambda *_: _ID)]


@with_config(ConfigDict(extra="forbid", strict=True))
class Patient(TypedDict, Generic[T]):
    id: NotRequired[Annotated[Id | None, Field(description="Echoed in the answer.")]]
    features: T


@with_config(ConfigDict(extra="forbid", strict=True))
class Batch(TypedDict, Generic[T]):
    patients: T


class Scored(Result):
    """One patient's result. A higher score is worse."""

    id: PatientId


class Explained(Explanation):
    """`reference_score`, the typical training patient's, and the contributions add up to the score."""

    id: PatientId


class ScoredInBatch(Answer):
    id: PatientId


class RefusedInBatch(TypedDict):
    id: PatientId
    error: Problem


class BatchResults(TypedDict):
    model: ModelId
    results: list[ScoredInBatch | RefusedInBatch]


# The features pass as they are, for the model's reader to validate.
Frame = Patient[InstanceOf[dict[str, Any]]]
validate_patients = TypeAdapter(Annotated[list[Frame], Field(fail_fast=True)]).validator.validate_python
_patient = TypeAdapter(Frame).validator.validate_python
_batch = TypeAdapter(Batch[InstanceOf[list[Any]]]).validator.validate_python
_is_id = TypeAdapter(Id, config=ConfigDict(strict=True)).validator.isinstance_python


def read_patient(given: Any) -> tuple[PatientId, Any, list[Finding] | None]:
    """A patient's id and features, and what is wrong with the JSON around the features."""
    if type(given) is Repeating:
        return None if "id" in given.names else _id_of(given), given, given.errors
    try:
        patient = _patient(given)
    except ValidationError as error:
        return _id_of(given), given, shape_errors(error, PATIENT_SHAPE)
    features = patient["features"]
    return patient.get("id"), features, features.errors if type(features) is Repeating else None


def _id_of(given: Any) -> PatientId:
    return given["id"] if isinstance(given, dict) and _is_id(given.get("id")) else None


def read_batch(given: Any) -> list[Any]:
    if type(given) is Repeating:
        raise Failure.of("invalid_request", given.errors)
    try:
        patients: list[Any] = _batch(given)["patients"]
    except ValidationError as error:
        raise Failure.of("invalid_request", shape_errors(error, BATCH_SHAPE)) from None
    return patients
