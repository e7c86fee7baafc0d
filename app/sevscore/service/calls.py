"""What a route is, and what it has to work with."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from math import isinf
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import parse_qsl

from uvicorn._types import ASGIReceiveCallable, HTTPScope
from uvicorn.server import ServerState

from sevscore.arrays import Floats
from sevscore.assessment import Answer
from sevscore.errors import Finding, Refused
from sevscore.explain import Explanation
from sevscore.folder import demo_folder
from sevscore.runtime import BLOCK
from sevscore.scorer import Scorer
from sevscore.service import documents
from sevscore.service.access import Access
from sevscore.service.audit import Audit, Entry, Origin
from sevscore.service.messages import PatientId
from sevscore.service.models import Model, Registry
from sevscore.service.replies import Failure, Reply, problem
from sevscore.service.settings import Settings

SMALL_BODY = 64 * 1024
FULL_BODIES_IN_HAND = 4


class Service:
    """What the requests of one worker share."""

    def __init__(self, settings: Settings, scratch: Path) -> None:
        self.settings = settings
        self.scratch = scratch
        """A private folder that all workers share, and that goes when the service stops."""
        self.access = Access(settings)
        self.registry = Registry(settings.models or demo_folder(), settings.default)
        self.audit: Audit | None = None
        self.server = ServerState()
        """uvicorn's requests in hand, and whether it is stopping. The first connection brings the real one."""
        self.room = FULL_BODIES_IN_HAND * settings.max_body
        """Bytes that large bodies may still take. It bounds the memory."""


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str
    """A `{name}` stands for one segment, or the rest of one."""
    handler: Callable[["Call"], Awaitable[Reply]]
    errors: Callable[[Failure], Reply] = problem
    """Shapes each failure on this route."""
    keyed: bool = True
    """If not, anyone may call, unless the handler checks."""
    doc: Mapping[str, Any] | None = None
    """An OpenAPI operation, to list the route under /docs."""


@dataclass(slots=True)
class Call:
    """One request."""

    service: Service
    route: Route
    params: Mapping[str, str]
    id: str
    scope: HTTPScope
    receive: ASGIReceiveCallable
    headers: dict[bytes, bytes]
    caller: str | None = None
    """The key's name, for the log and the audit file."""
    room_taken: int = field(default=0, init=False)

    def header(self, name: str) -> str:
        """By its name in lower case; empty if absent."""
        return self.headers.get(name.encode(), b"").decode("latin-1")

    @property
    def query(self) -> dict[str, str]:
        pairs = parse_qsl(self.scope["query_string"].decode("latin-1"), keep_blank_values=True)
        if len(query := dict(pairs)) < len(pairs):
            raise Failure(400, "invalid_query", "A query parameter is given more than once. Give it once.")
        return query

    def check_key(self) -> None:
        self.caller = self.service.access.caller(self.route.method, self.headers)

    def model(self, name: str | None = None) -> Model:
        """By `name`, else by the path's `{name}`, else the default. Ask once, so that a request sees one version."""
        return self.service.registry.get(name or self.params.get("name"))

    async def body(self) -> bytes:
        if self.headers.get(b"content-encoding", b"identity") != b"identity":
            raise Failure(415, "encoded_body", "Send the body as it is, with no Content-Encoding.")
        if (declared := int(self.headers.get(b"content-length", 0))) > SMALL_BODY:
            self._take_room(declared)
        parts, size = [], 0
        while True:
            message = await self.receive()
            if message["type"] != "http.request":
                raise Failure(408, "incomplete_body", "The body did not arrive whole.")
            parts.append(message["body"])
            size += len(parts[-1])
            if size > SMALL_BODY and size > self.room_taken:
                self._take_room(size)
            if not message["more_body"]:
                return b"".join(parts)

    def _take_room(self, size: int) -> None:
        service = self.service
        if size > service.settings.max_body:
            limit = service.settings.max_body_mb
            raise Failure(413, "body_too_large", f"The body is over {limit} MB. Split it, or raise --max-body-mb.")
        if size - self.room_taken > service.room:
            raise Failure(503, "busy", "The service has too many large requests in hand. Try again in a second.")
        service.room -= size - self.room_taken
        self.room_taken = size

    async def json(self) -> Any:
        """The body as JSON, with no key repeated. It may hold NaN and Infinity."""
        document, repeating = await documents.parse(await self.body())
        if repeating:
            raise Failure.of("invalid_request", repeating[0].errors)
        return document

    def check_batch_size(self, model: Scorer, patients: int) -> None:
        if patients > (limit := self.service.settings.most_patients(len(model.typical))):
            cure = "Split it, or raise --max-batch and --max-body-mb."
            raise Failure(413, "batch_too_large", f"The batch has over {limit} patients. {cure}")

    async def score(self, model: Model, features: Mapping[str, Any], id: PatientId = None) -> Answer:
        """Score, count and record one patient. Raises `Refused`."""
        alone = len(self.service.server.tasks) == 1
        result = model.score_many([features])[0] if alone else await model.score_together(features)
        model.tally.add((result,))
        if self.service.audit:
            await self.record(model, [entry(id, features, result)])
        if isinstance(result, Refused):
            raise result
        return result

    async def explain(self, model: Model, features: Mapping[str, Any], id: PatientId = None) -> Explanation:
        """`score`, with contributions and tipping points."""
        await self.score(model, features, id)
        return await asyncio.to_thread(model.explain, features)

    async def refuse(self, model: Model, errors: list[Finding], features: Any, id: PatientId = None) -> NoReturn:
        """Count and record a patient whom an adapter cannot hand to the model, and raise `Refused`."""
        refusal = Refused(errors)
        model.tally.add((refusal,))
        await self.record(model, [entry(id, features, refusal)])
        raise refusal

    async def record(self, model: Model, entries: Iterable[Entry]) -> None:
        """Return once the audit file, if there is one, holds the entries. Without one they are never drawn."""
        if audit := self.service.audit:
            await audit.record(Origin(self.id, self.caller, self.route.path, model.name, model.version), entries)


def entry(id: PatientId, features: Any, result: Answer | Refused) -> Entry:
    return id, features, {"errors": result.errors} if isinstance(result, Refused) else result


def matrix_entries(model: Scorer, ids: Iterable[PatientId], values: Floats) -> Iterator[Entry]:
    """The entries for a matrix of values, in which what could not be read shows as Infinity."""
    features, ids = model.sidecar.features, iter(ids)
    for start in range(0, len(values), BLOCK):
        block = values[start : start + BLOCK]
        for row, result in zip(block.tolist(), model.score_rows(block), strict=True):
            given = {f.name: x if isinf(x) else f.decode(x) for f, x in zip(features, row, strict=True)}
            yield entry(next(ids), given, result)
