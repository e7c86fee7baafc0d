"""The FastAPI app."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from starlette.exceptions import HTTPException

from sevscore import logs
from sevscore.service.errors import handle_error
from sevscore.service.middleware import RequestMiddleware
from sevscore.service.openapi import route as openapi
from sevscore.service.routes import cds_hooks, fhir, history, inference, models, operations, pages, scoring
from sevscore.service.settings import Settings
from sevscore.service.state import Service

ROUTERS = [
    module.router for module in (scoring, history, models, inference, fhir, cds_hooks, operations, pages, openapi)
]
EXPOSED_HEADERS = ["Content-Disposition", "Retry-After", "X-Model-Version", "X-Request-Id", inference.JSON_LENGTH]


def create_app(settings: Settings | None = None) -> FastAPI:
    """The service as an ASGI app, to run under any server or to mount in another app.

    Parameters
    ----------
    settings
        Without them, they come from the `SEVSCORE_…` variables. With no `SEVSCORE_MODELS`, the demo is served.

    Raises `InputError` if a model, a key file or the audit file cannot be used.
    """
    logs.configure_own()
    service = Service(settings or Settings.load())
    service.registry.check()
    return app_for(service)


def app_for(service: Service, telemetry: bool = True) -> FastAPI:
    """With `telemetry`, FastAPI sends spans and metrics to OpenTelemetry, if the program has set that up."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service.start()
        yield
        service.stop()

    app = FastAPI(
        title="sevscore",
        summary="A patient's severity score, category and distance to the next.",
        version=version("sevscore"),
        lifespan=lifespan,
        redirect_slashes=False,
        # Its logs would hold the messages of exceptions, and so perhaps a patient's values.
        telemetry={"tracing": telemetry, "metrics": telemetry, "logs": False},
        # The document depends on the loaded models and on the caller's key, so `openapi/route.py` serves it.
        openapi_url=None,
        exception_handlers={HTTPException: handle_error},
    )
    app.state.service = service
    for router in ROUTERS:
        app.include_router(router)
    # Middleware that is added later, as a user's is, wraps this one and so sees every request.
    app.add_middleware(RequestMiddleware, service=service)
    if origins := service.settings.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=EXPOSED_HEADERS,
        )
    return app
