"""CDS Hooks 2.0: discovery, and a `patient-view` service for each mapped model."""

import asyncio
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Response

from sevscore.clinical.cds.cards import refusal_card, score_card
from sevscore.clinical.cds.prefetch import describe_service, read_hook
from sevscore.clinical.fhir.extraction import HOW_TO_MAP, Extraction, is_mapped
from sevscore.clinical.fhir.times import Moment
from sevscore.errors import InputError, Refused
from sevscore.explain import explain
from sevscore.service.context import BEARER, Context, Open
from sevscore.service.responses import KEYED, WITH_BODY, ApiError, OperationOutcome, failures, json_response
from sevscore.service.routes.fhir import fhir_patient, mapped_models, read_body

router = APIRouter(tags=["CDS Hooks"], responses=failures(*KEYED, 503, shape=OperationOutcome))


async def _trusted(context: Open, _: Annotated[object, BEARER]) -> Context:
    """A caller shows a signed JWT if the service has a key set; else an API key, or nothing on this machine."""
    service = context.service
    if not service.cds_callers:
        if service.settings.anonymous and not service.access.keyed:
            raise ApiError(403, "cds_closed", "--anonymous does not open CDS Hooks. Set --cds-keys, or API keys.")
        context.authenticate()
        return context
    from sevscore.clinical.cds.callers import Untrusted  # PyJWT is slow to import.

    scheme, _, token = context.header("authorization").partition(" ")
    # The public URL ends in any prefix, and the rest is as the caller spelt it.
    path = context.scope["raw_path"].decode("latin-1").removeprefix(quote(context.scope.get("root_path", "")))
    endpoint = (service.settings.public_url or "").rstrip("/") + path
    try:
        bearer = token.strip() if scheme.lower() == "bearer" else ""
        context.caller = await asyncio.to_thread(service.cds_callers.issuer_of, bearer, endpoint)
    except Untrusted as error:
        raise ApiError(401, "unauthorised", str(error)) from None
    except InputError as error:
        raise ApiError(503, "cds_keys_unusable", str(error)) from None
    return context


Trusted = Annotated[Context, Depends(_trusted)]


@router.get("/cds-services", summary="Discover the services")
async def discover(context: Trusted) -> Response:
    """There is one for each model that has a FHIR mapping, with the searches that it needs prefetched."""
    return json_response({"services": [describe_service(model) for model in mapped_models(context)]})


@router.post(
    "/cds-services/{name}",
    summary="The patient-view hook",
    responses=failures(*WITH_BODY, 412, 422, shape=OperationOutcome),
)
async def patient_view(context: Trusted) -> Response:
    """Gives one card, also for a patient who cannot be scored: the clinician must see that too."""
    model = context.model()
    if not is_mapped(model.sidecar):
        detail = f"That model lacks a whole FHIR mapping, so it has no service. {HOW_TO_MAP}"
        raise ApiError(404, "unmapped_model", detail)
    moment = Moment.now()

    def read(body: Any) -> tuple[str, Extraction | Refused]:
        try:
            extraction: Extraction | Refused = read_hook(model, body, moment)
        except Refused as refused:
            extraction = refused
        # Either way the call's shape has been checked by now.
        return body["context"]["patientId"], extraction

    id, extraction = await read_body(context, read)
    try:
        await context.service.dispatcher.score(model, fhir_patient(context, id, moment, extraction))
    except Refused as refused:
        return json_response({"cards": [refusal_card(model, refused.errors)]})
    assert isinstance(extraction, Extraction)
    explanation = await asyncio.to_thread(explain, model, extraction.patient)
    return json_response({"cards": [score_card(model, extraction, explanation)]})
