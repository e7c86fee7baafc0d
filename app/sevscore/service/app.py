"""The application: finds a request's route, guards it, answers, counts and logs.

The routes are dispatched here, and not by FastAPI, whose work on each request costs more than scoring the patient.
"""

import asyncio
import gc
import logging
import re
import secrets
import sys
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import count
from pathlib import Path
from time import perf_counter

from uvicorn._types import ASGIReceiveCallable, ASGISendCallable, HTTPScope

from sevscore.errors import Refused
from sevscore.service import catalogue, cds_hooks, fhir, inference, logs, openapi, operations, pages, scoring
from sevscore.service.audit import Audit
from sevscore.service.calls import Call, Route, Service
from sevscore.service.logs import log
from sevscore.service.metrics import FAILURES, LATENCY
from sevscore.service.replies import Failure, Reply, problem
from sevscore.service.settings import Settings

# A client's request id is kept only in a form that cannot be a name or a record number.
CLIENT_REQUEST_ID = re.compile(rb"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")
ADVICE = {401: (b"www-authenticate", b"Bearer"), 503: (b"retry-after", b"1")}
SECONDS_BETWEEN_REFRESHES = 1

Send = Callable[[Reply, str], Awaitable[None]]

_latency = cache(LATENCY.labels)


class App:
    def __init__(self, settings: Settings, scratch: Path) -> None:
        self.service = Service(settings, scratch)
        routes = [*scoring.ROUTES, *catalogue.ROUTES, *operations.ROUTES, *inference.ROUTES, *pages.ROUTES]
        routes += [*fhir.ROUTES, *cds_hooks.routes(self.service)]
        routes.append(openapi.route(routes))
        self._fixed = {(route.method, route.path): route for route in routes if "{" not in route.path}
        self._patterns = [(_pattern(route.path), route) for route in routes]
        self.request_ids = (f"{prefix}-{number}" for prefix in [secrets.token_hex(6)] for number in count(1))

    async def respond(self, scope: HTTPScope, receive: ASGIReceiveCallable, send: Send) -> None:
        started, service, headers = perf_counter(), self.service, dict(scope["headers"])
        params: Mapping[str, str] = {}
        if not (route := self._fixed.get((scope["method"], scope["path"]))):
            route, params = self._find(scope["method"], scope["path"])
        given = headers.get(b"x-request-id")
        id = given.decode() if given and CLIENT_REQUEST_ID.fullmatch(given) else next(self.request_ids)
        call, cause = Call(service, route, params, id, scope, receive, headers), None
        try:
            try:
                if route.keyed:
                    call.check_key()
                if route.method == "POST" and len(service.server.tasks) > service.settings.max_concurrent:
                    raise Failure(503, "busy", "The service has too many requests in hand. Try again in a second.")
                reply = await route.handler(call)
            except Exception as error:
                reply, cause = _fail(call, error)
            await send(reply, id)
        finally:
            service.room += call.room_taken
        seconds = perf_counter() - started
        _latency(route.path, reply.status).observe(seconds)
        if cause or service.settings.access_log:
            facts = {"request_id": id, "method": scope["method"], "route": route.path, "status": reply.status}
            level = logging.ERROR if reply.status >= 500 else logging.INFO
            log("request", level, None, **facts, cause=cause, key=call.caller, ms=round(seconds * 1000, 2))

    def _find(self, method: str, path: str) -> tuple[Route, Mapping[str, str]]:
        matches = [
            (route, found.groupdict()) for pattern, route in self._patterns if (found := pattern.fullmatch(path))
        ]
        for route, params in matches:
            if route.method == ("GET" if method == "HEAD" else method):
                return route, params
        area = path.split("/")[:2]
        errors = next((route.errors for _, route in self._patterns if route.path.split("/")[:2] == area), problem)
        allowed = ", ".join(sorted({route.method for route, _ in matches}))

        async def turn_away(call: Call) -> Reply:
            if allowed:
                failure = Failure(405, "wrong_method", f"This path takes {allowed}.")
                failure.headers = [(b"allow", allowed.encode())]
                raise failure
            raise Failure(404, "unknown_path", "There is no such path. See /docs.")

        return Route(method, "other", turn_away, errors, keyed=False), {}

    async def __call__(self, scope: object, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        """The ASGI lifespan. Requests come to `respond`, straight from their `Connection`."""
        await receive()
        service = self.service
        if service.settings.audit:
            service.audit = Audit(service.settings.audit)
        refreshing = asyncio.create_task(self._refresh())
        await send({"type": "lifespan.startup.complete"})
        await receive()
        refreshing.cancel()
        service.registry.publish()
        if service.audit:
            service.audit.close()
        await send({"type": "lifespan.shutdown.complete"})

    async def _refresh(self) -> None:
        thread = ThreadPoolExecutor(1)  # Its own, so that it never queues behind requests.
        while True:
            self.service.registry.publish()
            await asyncio.sleep(SECONDS_BETWEEN_REFRESHES)
            for refresh in self.service.access.refresh, self.service.registry.refresh:
                try:
                    await asyncio.get_running_loop().run_in_executor(thread, refresh)
                except Exception as error:
                    log("refresh failed", logging.ERROR, error)


def prepare_process() -> None:
    logs.configure()
    # A thread with a large request then keeps the event loop waiting for no longer than this.
    sys.setswitchinterval(0.001)
    # Collections then skip all that was imported, and are rare within a batch.
    gc.freeze()
    gc.set_threshold(20_000)


def _fail(call: Call, error: Exception) -> tuple[Reply, str]:
    if isinstance(error, Failure):
        failure = error
    elif isinstance(error, Refused):
        failure = Failure.of("patient_refused", error.errors)
    else:
        log("unexpected error", logging.ERROR, error, request_id=call.id)
        failure = Failure(500, "internal_error", f"The service failed. Its log has more under request id {call.id}.")
    # The traceback's frames hold the request's data, and the error: a cycle, which would outlive the request.
    error.__traceback__ = None
    FAILURES.labels(failure.code).inc()
    reply = call.route.errors(failure)
    reply.headers = [*reply.headers, *failure.headers, *([ADVICE[reply.status]] if reply.status in ADVICE else [])]
    return reply, failure.code


def _pattern(path: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(path)))
