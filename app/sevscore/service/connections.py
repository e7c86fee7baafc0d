"""uvicorn's HTTP connection, with the limits on slow clients that it lacks, and a shorter way to the answer."""

import asyncio
from functools import partial
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from sevscore.service.app import App
from sevscore.service.logs import log
from sevscore.service.metrics import FAILURES
from sevscore.service.replies import Failure, Reply, problem

SLOWEST_BYTES_A_SECOND = 100_000
LARGEST_HEAD = 64 * 1024
# Longer than a proxy keeps an idle connection (60 s in nginx), so that it is never we who close one in its use.
IDLE_SECONDS = 75
LONGEST_PIPELINE = 1000
INVALID = Failure(400, "invalid_http", "The request is not valid HTTP/1.1.")
HEAD = (
    b"%bcontent-type: %b\r\ncontent-length: %d\r\nx-request-id: %b\r\n"
    b"cache-control: no-store\r\nx-content-type-options: nosniff\r\n%b%b\r\n"
)


class Connection(HttpToolsProtocol):
    """Checks itself once a second, which costs less than a timer for each request."""

    def __init__(self, **uvicorn: Any) -> None:
        super().__init__(**uvicorn)
        self._app = cast(App, self.app)
        self._app.service.server = self.server_state
        self._settings = self._app.service.settings
        self._receiving = self._in_head = True
        self._received = self._seconds_receiving = self._seconds_idle = self._seconds_sending = self._most_unsent = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch = self.loop.call_later(1, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)
        self.cycle = None  # type: ignore[assignment]  # It points back here, and would wait for the collector.

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._turn_away(INVALID)
        if self._received > LARGEST_HEAD:
            if self._in_head:
                self._turn_away(Failure(431, "head_too_large", f"The headers are over {LARGEST_HEAD // 1024} kB."))
            elif self._received > 2 * self._settings.max_body and not self.cycle.response_started:
                self._turn_away(Failure(413, "body_too_large", "The body's chunks and trailers are too long."))
        if len(self.pipeline) > LONGEST_PIPELINE:
            self._note("pipeline_too_long")
            self.transport.abort()

    def _should_upgrade(self) -> bool:
        return True  # So that uvicorn leaves such a request to `_decline_upgrade`.

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 with every request, and the parser then skips the body: read it again without."""
        if self.scope["method"] == "CONNECT":
            return self._turn_away(INVALID)
        lines = [b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        return self.data_received(b"\r\n".join([*lines, b"", rest]))

    def on_message_begin(self) -> None:
        self._receiving = self._in_head = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._in_head = False
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._receiving = False
        self._received = self._seconds_receiving = self._seconds_idle = 0
        super().on_message_complete()
        if self.cycle and self.cycle.response_complete and not self.cycle.keep_alive:
            self.transport.close()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: object) -> None:
        task = self.loop.create_task(self._app.respond(cycle.scope, cycle.receive, partial(self._send, cycle)))
        task.add_done_callback(self.tasks.discard)
        self.tasks.add(task)

    async def _send(self, cycle: RequestResponseCycle, reply: Reply, request_id: str) -> None:
        """In one write, where ASGI would take two. It returns once the client has taken nearly all."""
        cycle.response_started = True
        if not self.transport.is_closing():
            # A client that still waits for leave to send its body may or may not send it now.
            cycle.keep_alive &= not cycle.waiting_for_100_continue
            head = self._head(reply, request_id, cycle.keep_alive)
            self.transport.writelines((head, b"" if cycle.scope["method"] == "HEAD" else reply.body))
            if self.flow.write_paused:
                await self.flow.drain()
        cycle.response_complete = True
        # Closing on a client that is still sending would reset the connection before it reads the refusal.
        if not cycle.keep_alive and (cycle.waiting_for_100_continue or not cycle.more_body):
            self.transport.close()
        elif self.pipeline:
            self.on_response_complete()
        else:
            self.flow.resume_reading()

    def _head(self, reply: Reply, request_id: str, keep_alive: bool) -> bytes:
        lines = [b"%b: %b\r\n" % header for header in (*self.server_state.default_headers, *reply.headers)]
        return HEAD % (
            STATUS_LINE[reply.status],
            reply.media_type.encode(),
            len(reply.body),
            request_id.encode(),
            b"".join(lines),
            b"" if keep_alive else b"connection: close\r\n",
        )

    def _check(self) -> None:
        self._watch = self.loop.call_later(1, self._check)
        settings = self._settings
        if unsent := self.transport.get_write_buffer_size():
            self._seconds_sending += 1
            self._most_unsent = max(self._most_unsent, unsent)
            if self._seconds_sending > settings.client_timeout + (self._most_unsent - unsent) / SLOWEST_BYTES_A_SECOND:
                self._note("slow_reader")
                self.transport.abort()
            return
        self._seconds_sending = self._most_unsent = 0
        if self._receiving and not self.pipeline:
            self._seconds_receiving += 1
            earned = min(self._received, settings.max_body) / SLOWEST_BYTES_A_SECOND
            if self._seconds_receiving > settings.client_timeout + earned:
                detail = f"The request did not arrive within {settings.client_timeout} s. See --client-timeout."
                self._turn_away(Failure(408, "slow_client", detail))
        elif self.cycle.response_complete:
            self._seconds_idle += 1
            if self._seconds_idle > IDLE_SECONDS:
                self.transport.close()

    def _turn_away(self, failure: Failure) -> None:
        if self.transport.is_closing():
            return
        # Browsers open connections that they never use, and a request refused early has had its answer.
        if self._received and (self._in_head or not (self.cycle and self.cycle.response_started)):
            reply = problem(failure)
            self.transport.write(self._head(reply, self._note(failure.code), keep_alive=False) + reply.body)
        self.transport.close()

    def _note(self, cause: str) -> str:
        FAILURES.labels(cause).inc()
        log("connection closed", request_id=(request_id := next(self._app.request_ids)), cause=cause)
        return request_id
