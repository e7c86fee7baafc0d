"""/score, /score/batch and /explain."""

import asyncio
from typing import Annotated, Any, Generic, NotRequired, TypeVar

import orjson
from pydantic import ConfigDict, Field, GetPydanticSchema, InstanceOf, TypeAdapter, ValidationError, with_config
from pydantic_core import core_schema
from typing_extensions import TypedDict

from sevscore.assessment import Answer, ModelId
from sevscore.errors import Finding, Refused
from sevscore.explain import Explanation
from sevscore.scorer import Result
from sevscore.service import documents, tabular
from sevscore.service.audit import Entry
from sevscore.service.calls import Call, PatientId, Route, entry
from sevscore.service.documents import Repeating, shape_errors
from sevscore.service.models import Model
from sevscore.service.replies import Failure, Problem, Reply, json_reply, problem_details

# A batch gives way to other requests after this many values, which take about a millisecond.
VALUES_A_TURN = 2000
PATIENT_SHAPE = '{"id": optional text of up to 256 characters or a whole number, "features": {"NAME": VALUE, ...}}'
BATCH_SHAPE = '{"patients": [{"id": ..., "features": {...}}, ...]}, or a table with Content-Type: text/csv'

T = TypeVar("T")
_ID = core_schema.union_schema(
    [core_schema.str_schema(max_length=256), core_schema.int_schema(ge=-(2**63), lt=2**63)],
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
_patient = TypeAdapter(Patient[InstanceOf[dict[str, Any]]]).validator.validate_python
_batch = TypeAdapter(Batch[InstanceOf[list[Any]]]).validator.validate_python
_id = TypeAdapter(Id).validator.isinstance_python


def _read(given: Any) -> tuple[PatientId, Any, list[Finding] | None]:
    """A patient's id and features, and what is wrong with their frame."""
    try:
        patient = _patient(given)
    except ValidationError as error:
        id = given.get("id") if isinstance(given, dict) else None
        return id if type(id) in (str, int) and _id(id) else None, given, shape_errors(error, PATIENT_SHAPE)
    features = patient["features"]
    if type(given) is Repeating:
        return None, given, given.errors
    return patient.get("id"), features, features.errors if type(features) is Repeating else None


async def score(call: Call) -> Reply:
    model = call.model()
    id, features, errors = _read((await documents.parse(await call.body()))[0])
    if errors:
        await call.refuse(model, errors, features, id)
    return json_reply({"id": id, **await call.score(model, features, id), "model": model.id})


async def explain(call: Call) -> Reply:
    model = call.model()
    id, features, errors = _read((await documents.parse(await call.body()))[0])
    if errors:
        await call.refuse(model, errors, features, id)
    return json_reply({"id": id, **await call.explain(model, features, id)})


async def score_batch(call: Call) -> Reply:
    model = call.model()
    if tabular.is_table(call):
        return await tabular.score_table(call, model)
    if call.query:
        raise Failure(400, "invalid_query", "A JSON batch takes no query parameters, and is answered in its order.")
    patients = await _read_batch(call)
    step = max(1, VALUES_A_TURN // len(model.sidecar.features))
    parts: list[bytes] = []
    entries: list[Entry] = []
    for start in range(0, len(patients), step):
        if start:
            await asyncio.sleep(0)
        read = [*map(_read, patients[start : start + step])]
        results = _score_read(model, read)
        if call.service.audit:
            entries += [entry(id, features, result) for (id, features, _), result in zip(read, results, strict=True)]
        parts.append(orjson.dumps([_shown(id, result) for (id, _, _), result in zip(read, results, strict=True)])[1:-1])
    await call.record(model, entries)
    return Reply(b'{"model":%b,"results":[%b]}' % (orjson.dumps(model.id), b",".join(parts)))


async def _read_batch(call: Call) -> list[Any]:
    try:
        document, _ = await documents.parse(await call.body())
    except Failure as failure:
        if failure.code != "invalid_json":
            raise
        raise Failure(400, failure.code, f"{failure.detail} For a table, send Content-Type: text/csv.") from None
    if type(document) is Repeating:
        raise Failure.of("invalid_request", document.errors)
    try:
        patients: list[Any] = _batch(document)["patients"]
    except ValidationError as error:
        raise Failure.of("invalid_request", shape_errors(error, BATCH_SHAPE)) from None
    call.check_batch_size(len(patients))
    return patients


def _score_read(model: Model, read: list[tuple[PatientId, Any, list[Finding] | None]]) -> list[Answer | Refused]:
    scored = iter(model.score_many([features for _, features, errors in read if not errors]))
    results = [Refused(errors) if errors else next(scored) for _, _, errors in read]
    model.tally.add(results)
    return results


def _shown(id: PatientId, result: Answer | Refused) -> dict[str, Any]:
    if isinstance(result, Refused):
        return {"id": id, "error": problem_details(Failure.of("patient_refused", result.errors))}
    return {"id": id, **result}


ROUTES = [
    Route("POST", prefix + path, handler)
    for prefix in ("", "/models/{name}")
    for path, handler in {"/score": score, "/score/batch": score_batch, "/explain": explain}.items()
]
