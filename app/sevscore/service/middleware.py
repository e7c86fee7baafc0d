"""What every request passes through: its id, the limit on requests in hand, errors, metrics and the log."""

import logging
import re
import secrets
from collections.abc import Iterable
from functools import cache
from itertools import count
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sevscore.logs import log
from sevscore.service.context import SCOPE_KEY, SMALL_BODY, Context
from sevscore.service.errors import error_response
from sevscore.service.responses import ApiError
from sevscore.service.routes import scoring
from sevscore.service.state import Service
from sevscore.serving.metrics import LATENCY

# A client's request id is kept only in a form that cannot be a name or a record number.
CLIENT_REQUEST_ID = re.compile(rb"[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")
NAMED_SCORE = re.compile(r"/models/(?P<name>[^/]+)/score")
HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
ROUTES = {getattr(route, "path", ""): route for route in scoring.router.routes}

_latency = cache(LATENCY.labels)


class RequestMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service
        self._request_ids = map(f"{secrets.token_hex(6)}-{{}}".format, count(1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, service, headers = perf_counter(), self._service, dict(scope["headers"])
        if not service.started:
            service.start()
        given = headers.get(b"x-request-id")
        request_id = given.decode() if given and CLIENT_REQUEST_ID.fullmatch(given) else next(self._request_ids)
        if service.settings.root_path:
            scope["root_path"] = service.settings.root_path
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        context = scope[SCOPE_KEY] = Context(service, scope, receive, path, headers, request_id)
        sender = _Sender(context, send)
        service.requests_in_hand += 1
        try:
            if self._admit(context):
                # FastAPI's routing and dependencies take longer than scoring a patient, so this route is called here.
                context.authenticate()
                await sender.send_json(await scoring.score_one(context))
            else:
                await self._app(scope, receive, sender.send)
        except Exception as error:  # Left to the server, its message would be logged, and may hold a patient's values.
            if sender.status:
                raise
            await error_response(context, error)(scope, receive, sender.send)
        finally:
            service.requests_in_hand -= 1
            service.body_budget += context.reserved_bytes
            del scope[SCOPE_KEY]  # They point at each other, and would wait for the garbage collector.
        return _observe(context, sender.status, perf_counter() - began)

    def _admit(self, context: Context) -> bool:
        """Refuse a request that is one too many. Says whether it is for `POST /score`."""
        if context.scope["method"] != "POST":
            return False
        if self._service.requests_in_hand > self._service.settings.max_concurrent:
            raise ApiError(503, "busy", "The service has too many requests in hand. Try again in a second.")
        return _routes_to_score(context.scope, context.path)


def _routes_to_score(scope: Scope, path: str) -> bool:
    """If the path is one of `POST /score`, fill the scope as the router would."""
    if path == "/score":
        scope["route"], scope["path_params"] = ROUTES[path], {}
    elif named := NAMED_SCORE.fullmatch(path):
        scope["route"], scope["path_params"] = ROUTES["/models/{name}/score"], named.groupdict()
    else:
        return False
    return True


class _Sender:
    """Adds the common headers to a response, and notes its status."""

    __slots__ = ("_context", "_send", "status")

    def __init__(self, context: Context, send: Send) -> None:
        self._context, self._send, self.status = context, send, 0

    async def send_json(self, body: bytes) -> None:
        """Answer with a small body and the status 200, without the cost of Starlette's `Response`."""
        self.status = 200
        own = (b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")
        await self._send({"type": "http.response.start", "status": 200, "headers": self._with_common(own)})
        await self._send({"type": "http.response.body", "body": body})

    def _with_common(self, headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        return [*headers, *HEADERS, (b"x-request-id", self._context.request_id.encode())]

    async def send(self, message: Message) -> None:
        context = self._context
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = self._with_common(message["headers"])
            if context.failure and self._awaits_leave_to_send:
                message["headers"].append((b"connection", b"close"))
        elif not message.get("more_body") and (context.failure or len(message.get("body", b"")) > SMALL_BODY):
            # The server takes a last, empty part only once the client has read nearly all before it. Until then the
            # request stays in hand, so slow readers cannot pile up answers.
            await self._send({**message, "more_body": True})
            await self._discard_body()
            message = {"type": "http.response.body"}
        await self._send(message)

    @property
    def _awaits_leave_to_send(self) -> bool:
        """Such a client may or may not send its body after a refusal, so its connection cannot be used again."""
        return b"expect" in self._context.headers and not self._context.body_is_read

    async def _discard_body(self) -> None:
        """Closing on a client that is still sending would reset the connection before it has read the refusal."""
        context = self._context
        closes = context.header("connection").lower() == "close" or context.scope.get("http_version") == "1.0"
        while closes and not (context.body_is_read or self._awaits_leave_to_send):
            context.body_is_read = not (await context.receive()).get("more_body")


def _observe(context: Context, status: int, seconds: float) -> None:
    _latency(context.route, status).observe(seconds)
    if context.failure or context.service.settings.access_log:
        log(
            "request",
            logging.ERROR if status >= 500 else logging.INFO,
            request_id=context.request_id,
            method=context.scope["method"],
            route=context.route,
            status=status,
            cause=context.failure,
            key=context.caller,
            ms=round(seconds * 1000, 2),
        )
