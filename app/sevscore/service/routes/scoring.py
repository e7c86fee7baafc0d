"""/score, /score/batch and /explain."""

import asyncio

import orjson
from fastapi import APIRouter, Response

from sevscore.explain import explain as explain_patient
from sevscore.observations.patient import Summarised
from sevscore.service import documents
from sevscore.service.context import Authenticated, Context
from sevscore.service.messages import BatchResults, Explained, Scored, read_patient
from sevscore.service.responses import JSON, KEYED, WITH_BODY, ApiError, failures, json_response
from sevscore.service.routes import batches, tabular
from sevscore.serving.dispatcher import Patient
from sevscore.serving.registry import ServedModel

router = APIRouter(tags=["Scoring"], responses=failures(*KEYED, *WITH_BODY, 422))


@router.post("/models/{name}/score", summary="Score a patient with a named model", response_model=Scored)
@router.post("/score", summary="Score a patient", response_model=Scored)
async def score(context: Authenticated) -> Response:
    """The patient's score, category, distance to the nearest threshold and probabilities."""
    return Response(await score_one(context), media_type=JSON)


async def score_one(context: Context) -> bytes:
    model, patient = await _read_one(context)
    answer = await context.service.dispatcher.score(model, patient)
    return orjson.dumps({"id": patient.id, **answer, "model": model.id})


@router.post("/models/{name}/score/batch", summary="Score many with a named model", response_model=BatchResults)
@router.post("/score/batch", summary="Score a list or a table", response_model=BatchResults)
async def score_batch(context: Authenticated) -> Response:
    """Each patient is scored or refused by themselves, so a status of 200 does not mean that all were scored."""
    model = context.model()
    if context.header("content-type").startswith("multipart/"):
        raise ApiError(415, "form_body", "Send the file as the body, not as a form: with curl, --data-binary @FILE.")
    if tabular.is_table(context):
        return await tabular.score_table(context, model)
    options = tabular.read_options(context)
    if options.absent:
        raise ApiError(400, "invalid_query", "Only a table has absent columns. In JSON, a missing value is null.")
    if options.sort:
        raise ApiError(400, "invalid_query", "Only a table can be sorted. A JSON batch is answered in its order.")
    if options.explain or not options.history:
        raise ApiError(
            400, "invalid_query", "Only a table takes explain and history. In JSON, see /explain and `patient`."
        )
    return await batches.score_json(context, model)


@router.post("/models/{name}/explain", summary="Score and explain with a named model", response_model=Explained)
@router.post("/explain", summary="Score a patient, and say why", response_model=Explained)
async def explain(context: Authenticated) -> Response:
    """The answer of `/score`, with each feature's contribution and tipping points."""
    model, patient = await _read_one(context)
    answer = await context.service.dispatcher.score(model, patient)
    explanation = await asyncio.to_thread(explain_patient, model, patient.summarised or Summarised(patient.features))
    # Of the recorded answer, only `previous` is not in the explanation too.
    return json_response({"id": patient.id, **answer, **explanation})


async def _read_one(context: Context) -> tuple[ServedModel, Patient]:
    if context.scope["query_string"]:
        raise ApiError(400, "invalid_query", "This route takes no query. Name a model in the path: /models/NAME/score.")
    model = context.model()
    document, _ = await documents.parse(await context.body())
    return model, read_patient(model, context.origin, document, context.service.settings.zone)
