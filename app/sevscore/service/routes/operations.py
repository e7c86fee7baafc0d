"""The probes and /metrics."""

from typing import Annotated, Literal

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import Field
from typing_extensions import TypedDict

from sevscore.service.context import Authenticated, Open
from sevscore.service.responses import KEYED, ApiError, failures
from sevscore.service.state import Service
from sevscore.serving.metrics import Loaded, exposition

router = APIRouter(tags=["Operations"])


class Health(TypedDict):
    status: Annotated[Literal["ok"], Field(description="Anything else is an error, with its reason.")]


@router.get("/health/live", summary="Is the process alive?")
async def live() -> Health:
    return {"status": "ok"}


@router.get("/health/ready", summary="Can it score?", responses=failures(503))
async def ready(context: Open) -> Health:
    """It cannot while it is stopping, has no default model, or cannot keep its audit record."""
    check_ready(context.service)
    return {"status": "ok"}


def check_ready(service: Service) -> None:
    """Anyone may ask, so the reasons name neither models nor files."""
    if service.is_draining():
        raise ApiError(503, "stopping", "The service is stopping.")
    registry = service.registry
    if registry.models and not registry.default:
        raise ApiError(503, "no_default_model", "There are several models, so /score needs one named with --default.")
    if registry.default not in registry.models:
        raise ApiError(503, "no_model", "The service has lost its model. See the log.")
    if service.audit and service.audit.problem:
        raise ApiError(503, "audit_failed", f"The audit record cannot be stored: {service.audit.problem}.")


@router.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse, responses=failures(*KEYED))
async def metrics(context: Authenticated) -> Response:
    registry = context.service.registry
    registry.publish()
    models, broken = registry.models, registry.failures
    failed = {name: name in broken for name in [*models, *broken]}
    loaded = Loaded([(model, model.tally) for model in models.values()], failed, len(context.service.access.faults))
    return Response(exposition(loaded), media_type=CONTENT_TYPE_PLAIN_0_0_4)
