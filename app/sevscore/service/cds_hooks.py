"""CDS Hooks 2.0: discovery, and a `patient-view` service for each mapped model."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from sevscore.clinical.cards import refusal_card, score_card
from sevscore.clinical.extraction import is_mapped
from sevscore.clinical.prefetch import describe_service, read_hook
from sevscore.clinical.times import Moment
from sevscore.errors import InputError, Refused
from sevscore.service.calls import Call, Route, Service
from sevscore.service.fhir import as_outcome, mapped_models, read_body
from sevscore.service.replies import Failure, Reply, json_reply

Guard = Callable[[Call], Awaitable[None]]


def routes(service: Service) -> list[Route]:
    settings = service.settings
    guard = _token_guard(service) if settings.cds_keys or settings.cds_issuers else _key_guard
    return [
        Route("GET", "/cds-services", partial(_discover, guard), as_outcome, keyed=False),
        Route("POST", "/cds-services/{name}", partial(_patient_view, guard), as_outcome, keyed=False),
    ]


async def _discover(guard: Guard, call: Call) -> Reply:
    await guard(call)
    return json_reply({"services": [describe_service(model) for model in mapped_models(call)]})


async def _patient_view(guard: Guard, call: Call) -> Reply:
    await guard(call)
    model = call.model()
    if not is_mapped(model.sidecar):
        raise Failure(
            404, "unmapped_model", "That model lacks a FHIR mapping, so it has no service: see /cds-services."
        )
    try:
        extraction = await read_body(call, lambda body: read_hook(model, body, Moment.now()))
    except Refused as refused:
        with suppress(Refused):  # It is counted and recorded like any other, but the clinician must see it.
            await call.refuse(model, refused.errors, {})
        return json_reply({"cards": [refusal_card(model, refused.errors)]})
    answer = await call.explain(model, extraction.features, extraction.subject.patient["id"])
    return json_reply({"cards": [score_card(model, extraction, answer)]})


async def _key_guard(call: Call) -> None:
    """Without a key set: an API key, or no check at all where only this machine can call."""
    if call.service.settings.anonymous and not call.service.access.keyed:
        raise Failure(403, "cds_closed", "--anonymous does not open CDS Hooks. Set --cds-keys, or API keys.")
    call.check_key()


def _token_guard(service: Service) -> Guard:
    from sevscore.clinical.callers import Callers, Untrusted  # PyJWT is slow to import.

    settings = service.settings
    issuers = settings.cds_issuers.replace(",", " ").split()
    base = (settings.public_url or "").rstrip("/")
    if not (settings.cds_keys and issuers and base.startswith(("https://", "http://"))):
        raise InputError(
            "To check the callers of CDS Hooks, give all of --cds-keys FILE, --cds-issuers URI and"
            " --public-url https://HOST."
        )
    callers = Callers(settings.cds_keys, issuers, service.scratch / "used-tokens.sqlite")

    async def guard(call: Call) -> None:
        scheme, _, token = call.header("authorization").partition(" ")
        endpoint = base + call.scope["raw_path"].decode("latin-1")
        try:
            call.caller = await asyncio.to_thread(
                callers.issuer_of, token.strip() if scheme.lower() == "bearer" else "", endpoint
            )
        except Untrusted as error:
            raise Failure(401, "unauthorised", str(error)) from None
        except InputError as error:
            raise Failure(503, "cds_keys_unusable", str(error)) from None

    return guard
