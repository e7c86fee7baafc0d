"""FHIR R4: `RiskAssessment/$score`, and what describes it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any, TypeVar

from fastapi import APIRouter, Response

from sevscore.clinical.fhir.chart import Records, Unavailable
from sevscore.clinical.fhir.extraction import HOW_TO_MAP, Extraction, RefusedRecord, is_mapped
from sevscore.clinical.fhir.operation import Inputs, capability_statement, operation_definition
from sevscore.clinical.fhir.risk import risk_assessment
from sevscore.clinical.fhir.times import Moment
from sevscore.errors import InputError, Refused
from sevscore.service.context import Authenticated, Context
from sevscore.service.responses import FHIR_JSON, KEYED, WITH_BODY, ApiError, OperationOutcome, failures, json_response
from sevscore.service.stays import read_stay
from sevscore.serving.dispatcher import Patient
from sevscore.serving.registry import ServedModel

Read = TypeVar("Read")


class FhirResponse(Response):
    media_type = FHIR_JSON


router = APIRouter(
    tags=["FHIR"], default_response_class=FhirResponse, responses=failures(*KEYED, shape=OperationOutcome)
)


@router.post(
    "/fhir/RiskAssessment/$score",
    summary="Score a patient's Bundle",
    responses=failures(*WITH_BODY, 422, shape=OperationOutcome),
)
async def score(context: Authenticated) -> Response:
    """Takes a Bundle, or Parameters that hold one, and gives a RiskAssessment."""
    query, dispatcher = context.query, context.service.dispatcher
    inputs = await read_body(context, lambda body: Inputs.read(body, query))
    if not (inputs.model or context.service.registry.default):
        raise ApiError(400, "no_default_model", "There is no default model. Name one, as in $score?model=NAME.")
    model = context.model(inputs.model)
    if not any(feature.fhir and not feature.fhir.absent for feature in model.subjects):
        raise ApiError(422, "unmapped_model", f"The model {model.name} has no FHIR mapping. {HOW_TO_MAP}")
    try:
        extraction = await asyncio.to_thread(inputs.extract, model)
        patient = fhir_patient(context, extraction.subject.patient.get("id"), inputs.moment, extraction)
    except Refused as refused:
        patient = fhir_patient(context, await asyncio.to_thread(_patient_id, inputs), inputs.moment, refused)
    answer = await dispatcher.score(model, patient)
    return json_response(risk_assessment(model, extraction, answer), FHIR_JSON)


@router.get("/fhir/metadata", summary="The CapabilityStatement")
async def metadata(context: Authenticated) -> Response:
    return json_response(capability_statement(version("sevscore"), mapped_models(context)), FHIR_JSON)


@router.get("/fhir/OperationDefinition/score", summary="The definition of $score")
async def definition(context: Authenticated) -> Response:
    return json_response(operation_definition(), FHIR_JSON)


def fhir_patient(context: Context, id: str | None, moment: Moment, read: Extraction | Refused) -> Patient:
    """The Patient's id is the key of their history, whether they are scored or refused."""
    stay = read_stay({"patient": id}, None)[0]._replace(time=moment.time.timestamp())
    if isinstance(read, Refused):
        features = read.features if isinstance(read, RefusedRecord) else {}
        return Patient(context.origin, id, features, read.errors, stay=stay)
    return Patient(context.origin, id, read.features, (), read.patient, stay)


def _patient_id(inputs: Inputs) -> str | None:
    with suppress(Refused):  # The Bundle may be refused for holding no Patient, or several.
        return Records.of(inputs.bundle, all_conditions=False).only_subject().patient.get("id")
    return None


def mapped_models(context: Context) -> list[ServedModel]:
    return [model for model in context.service.registry.models.values() if is_mapped(model.sidecar)]


async def read_body(context: Context, read: Callable[[Any], Read]) -> Read:
    """Run `read` on the decoded body, off the event loop, since a Bundle may be large."""
    if "xml" in context.header("content-type"):
        raise ApiError(415, "not_json", "Send FHIR as JSON.")
    try:
        return await asyncio.to_thread(read, await context.json())
    except Refused:
        raise
    except Unavailable as error:
        raise ApiError(412, "not_fetched", str(error)) from None
    except InputError as error:
        raise ApiError(400, "invalid_request", str(error)) from None
