"""Histories, wards, discharges and outcomes. A patient's key goes in the body, since proxies log URLs."""

import asyncio
import json
import time
from collections.abc import Callable
from functools import cache
from math import inf
from typing import TYPE_CHECKING, Any, TypeVar

import orjson
from fastapi import APIRouter, Response
from pydantic import TypeAdapter, ValidationError

from sevscore.errors import Finding
from sevscore.names import fold
from sevscore.observations.times import SECONDS_IN
from sevscore.scoring.model import Model
from sevscore.service.context import Authenticated, Context
from sevscore.service.documents import shape_errors
from sevscore.service.responses import KEYED, WITH_BODY, ApiError, failures, json_response, problem_details
from sevscore.service.routes import history_messages as messages
from sevscore.service.stays import field_fault
from sevscore.serving.dispatcher import UNREADABLE
from sevscore.store.entries import Outcome, timestamp
from sevscore.store.keys import BadField, read_key, read_moment

if TYPE_CHECKING:
    from sevscore.store.history import Occupant, Record
    from sevscore.store.store import Store

Read = TypeVar("Read")

REQUESTS: dict[str, tuple[type, dict[str, Any]]] = {
    "/history": (messages.HistoryRequest, {"patient": "stay-1042"}),
    "/ward": (messages.WardRequest, {"ward": "4 East"}),
    "/discharges": (messages.DischargesRequest, {"patients": ["stay-1042"]}),
    "/outcomes": (
        messages.OutcomesRequest,
        {"outcomes": [{"patient": "stay-1042", "outcome": None, "time": "2024-05-01T08:30:00Z"}]},
    ),
}
"""Each route's body, and an example of it."""
NO_STORE = "This service keeps no records. Start it with --audit FILE, or with --audit and a PostgreSQL URL."
NOT_SCORED = "This model has not scored the patient lately, though another has. That does not mean low risk."

router = APIRouter(tags=["History"], responses=failures(*KEYED, 404, 503))
POSTED = failures(*WITH_BODY, 422)
_adapter = cache(TypeAdapter)


@router.post("/history", summary="A patient's scores", response_model=messages.History, responses=POSTED)
async def history(context: Authenticated) -> Response:
    """A message that came late has its place by its time, and one that was repeated stands once."""
    store = _store(context)
    from sevscore.store.history import scores_of

    patient = _field("patient", read_key, (await _read(context, "/history"))["patient"])
    found = await asyncio.to_thread(scores_of, store, patient)
    return json_response({"scores": [*map(_history_score, found)]})


@router.get("/wards", summary="The wards that have patients", response_model=messages.Wards)
async def list_wards(context: Authenticated) -> Response:
    store = _store(context)
    from sevscore.store.history import wards

    counts = await asyncio.to_thread(wards, store, _since(context))
    return json_response({"wards": [{"name": name, "patients": patients} for name, patients in counts.items()]})


@router.post("/models/{name}/ward", summary="A ward, by a named model", response_model=messages.Ward, responses=POSTED)
@router.post("/ward", summary="A ward's patients, with their course", response_model=messages.Ward, responses=POSTED)
async def ward(context: Authenticated) -> Response:
    """Patients leave on an outcome, on a discharge, or when nothing has been sent of them for --ward-hours."""
    store, model = _store(context), context.model()
    from sevscore.store.history import occupants

    name = _field("ward", read_key, (await _read(context, "/ward"))["ward"])
    found = await asyncio.to_thread(occupants, store, name, model.name, _since(context))
    patients = [_ward_patient(model, occupant) for occupant in found]
    patients.sort(key=lambda each: (-each["answer"]["score"] if "answer" in each else -inf, each["patient"]))
    return json_response({"ward": name, "model": model.id, "now": timestamp(time.time()), "patients": patients})


@router.post("/discharges", summary="Discharge patients", response_model=messages.Discharged, responses=POSTED)
async def discharges(context: Authenticated) -> Response:
    """They leave their ward's list, until they are scored again. Their history stays."""
    store, body = _store(context), await _read(context, "/discharges")
    patients = {_field(f"patients.{place}", read_key, key) for place, key in enumerate(body["patients"])}
    unknown = await asyncio.to_thread(store.discharge, patients)
    return json_response({"discharged": len(patients) - unknown, "unknown": unknown})


@router.post("/outcomes", summary="Record how stays ended", response_model=messages.Recorded, responses=POSTED)
async def outcomes(context: Authenticated) -> Response:
    """Either all are stored, or none is. A later message corrects an earlier one."""
    store, body = _store(context), await _read(context, "/outcomes")
    read = await asyncio.to_thread(_read_outcomes, context, body["outcomes"])
    unknown = await asyncio.to_thread(store.add_outcomes, read, context.caller)
    return json_response({"recorded": len({outcome.patient for outcome in read}), "unknown": unknown})


def _store(context: Context) -> "Store":
    """Each route asks for this before it imports a query, so that a service with no store never loads SQLAlchemy."""
    if not context.service.audit:
        raise ApiError(404, "no_store", NO_STORE)
    return context.service.audit.store


def _since(context: Context) -> float:
    return time.time() - context.service.settings.ward_hours * SECONDS_IN["hours"]


async def _read(context: Context, route: str) -> Any:
    if context.scope["query_string"]:
        raise ApiError(400, "invalid_query", "This route takes no query. Send everything in the body.")
    kind, example = REQUESTS[route]
    try:
        return _adapter(kind).validate_python(await context.json())
    except ValidationError as error:
        raise ApiError.of("invalid_request", shape_errors(error, f"a body such as {json.dumps(example)}")) from None


def _field(name: str, read: Callable[..., Read], *given: Any) -> Read:
    try:
        return read(*given)
    except BadField as error:
        raise ApiError.of("invalid_request", [field_fault(name, error)]) from None


def _read_outcomes(context: Context, given: list[messages.StayOutcome]) -> list[Outcome]:
    models = context.service.registry.models.values()
    categories = {fold(category): category for model in models for category in model.sidecar.categories}
    read = []
    for place, each in enumerate(given):
        name, outcome = f"outcomes.{place}", each["outcome"]
        if outcome is not None and fold(outcome) not in categories:
            message = f"{name}.outcome is no category of a served model. Send one of: {', '.join(categories.values())}."
            raise ApiError.of("invalid_request", [Finding(feature=name, code="unknown_outcome", message=message)])
        patient = _field(f"{name}.patient", read_key, each["patient"])
        when = _field(f"{name}.time", read_moment, each["time"], context.service.settings.zone, True)
        read.append(Outcome(patient, outcome and categories[fold(outcome)], when))
    return read


def _past_score(time: float, score: float, category: str) -> dict[str, Any]:
    return {"time": timestamp(time), "score": score, "category": category}


def _history_score(record: "Record") -> dict[str, Any]:
    answer = orjson.loads(record.answer)
    interval = {end: answer.get(end) for end in ("score_low", "score_high")}
    past = _past_score(record.time, record.score, record.category)
    return past | interval | {"ward": record.ward, "model": _model_of(record)}


def _ward_patient(model: Model, occupant: "Occupant") -> dict[str, Any]:
    patient = {"patient": occupant.patient, "course": [_past_score(*each) for each in occupant.course]}
    latest = occupant.latest
    if latest is None:
        error = problem_details(ApiError(422, "not_scored", NOT_SCORED))
        return patient | {
            "id": None,
            "time": timestamp(occupant.time),
            "model": model.id,
            "features": {},
            "error": error,
        }
    answer = orjson.loads(latest.answer)
    # A NaN must not come back as null, which would pass for a missing value. Only `json` can write every refused value.
    features = json.dumps(json.loads(latest.features, parse_constant=lambda _: UNREADABLE))
    sent = {"id": latest.id, "time": timestamp(latest.time), "model": _model_of(latest)}
    patient = patient | sent | {"features": orjson.Fragment(features)}
    if "errors" in answer:
        return patient | {"error": problem_details(ApiError.of("patient_refused", answer["errors"]))}
    return patient | {"answer": answer}


def _model_of(record: "Record") -> dict[str, str]:
    return {"name": record.model, "version": record.version}
