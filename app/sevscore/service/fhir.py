"""FHIR R4: `RiskAssessment/$score`, and what describes it."""

import asyncio
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, TypeVar

from sevscore.clinical.chart import Unavailable
from sevscore.clinical.extraction import is_mapped
from sevscore.clinical.operation import Inputs, capability_statement, operation_definition
from sevscore.clinical.outcome import outcome
from sevscore.clinical.risk import risk_assessment
from sevscore.errors import InputError, Refused
from sevscore.service.calls import Call, Route
from sevscore.service.models import Model
from sevscore.service.replies import Failure, Reply, json_reply

FHIR_JSON = "application/fhir+json"
Read = TypeVar("Read")


def as_outcome(failure: Failure) -> Reply:
    return json_reply(outcome(failure.status, failure.errors), FHIR_JSON, failure.status)


def mapped_models(call: Call) -> list[Model]:
    return [model for model in call.service.registry.models.values() if is_mapped(model.sidecar)]


async def read_body(call: Call, read: Callable[[Any], Read]) -> Read:
    """Run `read` on the decoded body, off the event loop, since a Bundle may be large."""
    if "xml" in call.header("content-type"):
        raise Failure(415, "not_json", "Send FHIR as JSON.")
    try:
        return await asyncio.to_thread(read, await call.json())
    except Refused:
        raise
    except Unavailable as error:
        raise Failure(412, "not_fetched", str(error)) from None
    except InputError as error:
        raise Failure(400, "invalid_request", str(error)) from None


async def score(call: Call) -> Reply:
    query = call.query
    inputs = await read_body(call, lambda body: Inputs.read(body, query))
    if not (inputs.model or call.service.registry.default):
        raise Failure(400, "no_default_model", "There is no default model. Name one, as in $score?model=NAME.")
    model = call.model(inputs.model)
    if not any(feature.fhir for feature in model.sidecar.features):
        cure = "Give each feature a [features.NAME.fhir] table in the config, and train again."
        raise Failure(422, "unmapped_model", f"The model {model.name} has no FHIR mapping. {cure}")
    try:
        extraction = await asyncio.to_thread(inputs.extract, model)
    except Refused as refused:
        await call.refuse(model, refused.errors, {})
    answer = await call.score(model, extraction.features, extraction.subject.patient.get("id"))
    return json_reply(risk_assessment(model, extraction, answer), FHIR_JSON)


async def metadata(call: Call) -> Reply:
    return json_reply(capability_statement(version("sevscore"), mapped_models(call)), FHIR_JSON)


async def definition(call: Call) -> Reply:
    return json_reply(operation_definition(), FHIR_JSON)


ROUTES = [
    Route("POST", "/fhir/RiskAssessment/$score", score, as_outcome),
    Route("GET", "/fhir/metadata", metadata, as_outcome),
    Route("GET", "/fhir/OperationDefinition/score", definition, as_outcome),
]
