"""What a route answers with, or fails with."""

from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import orjson
from typing_extensions import TypedDict

from sevscore.errors import Finding, summarise

JSON = "application/json"
PROBLEM = "application/problem+json"

Headers = Sequence[tuple[bytes, bytes]]


@dataclass(slots=True)
class Reply:
    body: bytes
    media_type: str = JSON
    status: int = 200
    headers: Headers = ()


def json_reply(content: Any, media_type: str = JSON, status: int = 200) -> Reply:
    return Reply(orjson.dumps(content), media_type, status)


class Failure(Exception):
    """A request that is refused or has failed. `code` goes to the log and the metrics, so it is a fixed word."""

    headers: Headers = ()

    def __init__(self, status: int, code: str, detail: str, errors: list[Finding] | None = None) -> None:
        super().__init__(code)
        self.status, self.code, self.detail = status, code, detail
        self.errors = errors or [Finding(feature="", code=code, message=detail)]

    @classmethod
    def of(cls, code: str, errors: list[Finding]) -> "Failure":
        return cls(422, code, summarise(errors), errors)


class Problem(TypedDict):
    """Problem details (RFC 9457). An error's `feature` is empty if it concerns the whole request."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[Finding]


def problem_details(failure: Failure) -> Problem:
    return {
        "type": "about:blank",
        "title": HTTPStatus(failure.status).phrase,
        "status": failure.status,
        "detail": failure.detail,
        "errors": failure.errors,
    }


def problem(failure: Failure) -> Reply:
    return json_reply(problem_details(failure), PROBLEM, failure.status)
