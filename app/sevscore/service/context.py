"""What a route has to work with: the service, the caller, and a body that is read within the limits."""

from dataclasses import dataclass
from time import time
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.types import Receive, Scope

from sevscore.scoring.model import Model
from sevscore.service.documents import parse_strictly
from sevscore.service.responses import ApiError
from sevscore.service.state import Service
from sevscore.serving.dispatcher import Origin
from sevscore.serving.registry import ServedModel

SCOPE_KEY = "sevscore.context"
SMALL_BODY = 64 * 1024


@dataclass(slots=True)
class Context:
    """One request. The middleware makes it, and routes get it as a dependency."""

    service: Service
    scope: Scope
    receive: Receive
    path: str
    """The path below any prefix at which the app is mounted."""
    headers: dict[bytes, bytes]
    request_id: str
    caller: str | None = None
    """The name of the caller's key, or the user who signed on, for the log and the store."""
    reserved_bytes: int = 0
    body_is_read: bool = False
    failure: str | None = None
    """The code of the error that was answered."""

    @property
    def route(self) -> str:
        """The route's pattern, which unlike the path holds none of the client's text."""
        route = self.scope.get("route")
        return route.path if isinstance(route, APIRoute) else "other"

    @property
    def origin(self) -> Origin:
        return Origin(self.request_id, self.caller, self.route, time())

    @property
    def query(self) -> dict[str, str]:
        pairs = parse_qsl(self.scope["query_string"].decode("latin-1"), keep_blank_values=True)
        query = dict(pairs)
        if len(query) < len(pairs):
            raise ApiError(400, "invalid_query", "A query parameter is given more than once. Give it once.")
        return query

    def header(self, name: str) -> str:
        """The header of this lower-case name, or empty text."""
        return self.headers.get(name.encode(), b"").decode("latin-1")

    def authenticate(self) -> None:
        self.caller = self.service.access.caller(self.scope, self.headers)

    def model(self, name: str | None = None) -> ServedModel:
        """By `name`, else by the path's `{name}`, else the default. Ask once, so that a request sees one version."""
        return self.service.registry.get(name or self.scope["path_params"].get("name"))

    def check_batch_size(self, model: Model, patients: int) -> None:
        limit = self.service.settings.most_patients(len(model.typical))
        if patients > limit:
            cure = "Split it, or raise --max-batch and --max-body-mb."
            raise ApiError(413, "batch_too_large", f"The batch has over {limit} patients. {cure}")

    async def json(self) -> Any:
        return await parse_strictly(await self.body())

    async def body(self) -> bytes:
        if self.headers.get(b"content-encoding", b"identity") != b"identity":
            raise ApiError(415, "encoded_body", "Send the body as it is, with no Content-Encoding.")
        declared = int(self.headers.get(b"content-length", 0))
        if declared > SMALL_BODY:
            self._reserve(declared)
        parts, size = [], 0
        while not self.body_is_read:
            message = await self.receive()
            if message["type"] != "http.request":
                raise ApiError(408, "incomplete_body", "The body did not arrive whole.")
            self.body_is_read = not message.get("more_body")
            parts.append(message.get("body", b""))
            size += len(parts[-1])
            if size > SMALL_BODY and size > self.reserved_bytes:
                self._reserve(size)
        return b"".join(parts)

    def _reserve(self, size: int) -> None:
        service, more = self.service, size - self.reserved_bytes
        if size > service.settings.max_body:
            limit = service.settings.max_body_mb
            raise ApiError(413, "body_too_large", f"The body is over {limit} MB. Split it, or raise --max-body-mb.")
        if more > service.body_budget:
            raise ApiError(503, "busy", "The service has too many large requests in hand. Try again in a second.")
        service.body_budget -= more
        self.reserved_bytes = size


async def _context(request: Request) -> Context:
    context: Context = request.scope[SCOPE_KEY]
    return context


Open = Annotated[Context, Depends(_context)]
"""The context of a route that anyone may call."""

# `Access` reads the header itself. This dependency tells OpenAPI which routes need it.
BEARER = Depends(HTTPBearer(scheme_name="key", description="An API key, if the service has keys.", auto_error=False))


async def _authenticated(context: Open, _: Annotated[object, BEARER]) -> Context:
    context.authenticate()
    return context


Authenticated = Annotated[Context, Depends(_authenticated)]
"""The context of a route that needs a key, where the service has keys."""
