"""The limits on slow and unruly clients that uvicorn lacks, added through its connection's public methods."""

import asyncio
import secrets
from http import HTTPStatus
from typing import Any, cast

import httptools
import orjson
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from sevscore.logs import log
from sevscore.service.responses import PROBLEM_JSON, ApiError, problem_details
from sevscore.service.state import Service
from sevscore.serving.metrics import FAILURES

SLOWEST_BYTES_A_SECOND = 100_000
LARGEST_HEAD = 64 * 1024
LONGEST_PIPELINE = 1000


class Connection(HttpToolsProtocol):
    """It checks itself once a second, which costs less than a timer for each request."""

    def __init__(self, **uvicorn: Any) -> None:
        super().__init__(**uvicorn)
        service: Service = self.app.state.service
        service.is_draining = lambda: uvicorn["server_state"].lame_duck
        self._settings = service.settings
        self.parser = _Parser(self)
        self._receiving = self._in_head = True
        self._received = self._seconds_receiving = self._seconds_sending = self._most_unsent = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._joining = _JoiningTransport(transport)
        super().connection_made(cast(asyncio.Transport, self._joining))
        self._watch = self.loop.call_later(1, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)
        if self._received > LARGEST_HEAD:
            if self._in_head:
                self._turn_away(ApiError(431, "head_too_large", f"The headers are over {LARGEST_HEAD // 1024} kB."))
            elif self._received > 2 * self._settings.max_body and not self.cycle.response_started:
                self._turn_away(ApiError(413, "body_too_large", "The body's chunks and trailers are too long."))
        if len(self.pipeline) > LONGEST_PIPELINE:
            _note("pipeline_too_long")
            self.transport.abort()

    def on_message_begin(self) -> None:
        self._receiving = self._in_head = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._in_head = False
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self._in_head:
            self._receiving = False
            self._received = self._seconds_receiving = 0
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._joining.flush()
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        self._turn_away(ApiError(400, "invalid_http", "The request is not valid HTTP/1.1."))

    def _check(self) -> None:
        self._watch = self.loop.call_later(1, self._check)
        allowed = self._settings.client_timeout
        if unsent := self.transport.get_write_buffer_size():
            self._seconds_sending += 1
            self._most_unsent = max(self._most_unsent, unsent)
            if self._seconds_sending > allowed + (self._most_unsent - unsent) / SLOWEST_BYTES_A_SECOND:
                _note("slow_reader")
                self.transport.abort()
            return
        self._seconds_sending = self._most_unsent = 0
        if self._receiving and not self.pipeline:
            self._seconds_receiving += 1
            earned = min(self._received, self._settings.max_body) / SLOWEST_BYTES_A_SECOND
            if self._seconds_receiving > allowed + earned:
                detail = f"The request did not arrive within {allowed} s. See --client-timeout."
                self._turn_away(ApiError(408, "slow_client", detail))

    def _turn_away(self, error: ApiError) -> None:
        if self.transport.is_closing():
            return
        # Browsers open connections that they never use, and a request that was refused early has had its answer.
        if self._received and (self._in_head or not (self.cycle and self.cycle.response_started)):
            body = orjson.dumps(problem_details(error))
            head = (
                f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}\r\ncontent-type: {PROBLEM_JSON}\r\n"
                f"content-length: {len(body)}\r\nx-request-id: {_note(error.code)}\r\nconnection: close\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        if self.cycle:
            self.cycle.disconnected = True
        self.transport.close()


class _JoiningTransport:
    """uvicorn writes a response's head and body apart. Sending them as one saves a sixth of a request's time."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._head and data.startswith(b"HTTP/1.1 200 "):
            self._head = data
        elif not self.is_closing():
            head, self._head = self._head, b""
            self._transport.writelines((head, data))

    def flush(self) -> None:
        """Send a head that no body followed, as in the answer to HEAD."""
        if self._head:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()


class _Parser(httptools.HttpRequestParser):
    """Java's client offers HTTP/2 with every request, and the parser then skips the body. This declines the offer."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.set_dangerous_leniencies(lenient_data_after_close=True)
        self._connection = connection

    def feed_data(self, data: Any) -> None:
        try:
            super().feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            connection, method = self._connection, self.get_method()
            if method == b"CONNECT":
                raise httptools.HttpParserError from None
            lines = [b"%b %b HTTP/%b" % (method, connection.url, self.get_http_version().encode())]
            lines += [b"%b: %b" % header for header in connection.headers if header[0] != b"upgrade"]
            connection.parser = _Parser(connection)
            connection.parser.feed_data(b"\r\n".join([*lines, b"", data[upgrade.args[0] :]]))


def _note(cause: str) -> str:
    """Count and log a connection that is closed, and give it a request id."""
    request_id = secrets.token_hex(6)
    FAILURES.labels(cause).inc()
    log("connection closed", request_id=request_id, cause=cause)
    return request_id
