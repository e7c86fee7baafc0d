"""What a route answers with or fails with, and how OpenAPI lists those."""

from http import HTTPStatus
from typing import Annotated, Any

import orjson
from fastapi import Response
from pydantic import Field
from typing_extensions import TypedDict

from sevscore.errors import Finding, summarise

JSON = "application/json"
PROBLEM_JSON = "application/problem+json"
FHIR_JSON = "application/fhir+json"

MEANINGS = {
    400: "The request cannot be read.",
    401: "The service has keys, and the request bears no valid one.",
    403: "The service has no keys, and the request comes from another site or machine, or under an unknown host name.",
    404: "There is no such model or no default one, or the route needs the store and the service has none.",
    408: "The request did not arrive in time.",
    412: "Data that the model needs was not prefetched.",
    413: "The body or the batch is over the limit.",
    415: "The body is in a form that this route does not take.",
    422: "The patient or the table cannot be scored. That does not mean low risk.",
    503: "The service is busy or stopping, has lost its model, or cannot keep its audit record.",
}
KEYED = (401, 403)
WITH_BODY = (400, 404, 408, 413, 415, 503)


def json_response(content: Any, media_type: str = JSON, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type=media_type)


class ApiError(Exception):
    """A request that is refused or has failed. `code` goes to the log and the metrics, so it is a fixed word."""

    def __init__(self, status: int, code: str, detail: str, errors: list[Finding] | None = None) -> None:
        super().__init__(code)
        self.status, self.code, self.detail = status, code, detail
        self.errors = errors or [Finding(feature="", code=code, message=detail)]

    @classmethod
    def of(cls, code: str, errors: list[Finding]) -> "ApiError":
        return cls(422, code, summarise(errors), errors)


class Problem(TypedDict):
    """Problem details (RFC 9457)."""

    type: Annotated[str, Field(description="Always `about:blank`.")]
    title: Annotated[str, Field(description="The name of the status.")]
    status: Annotated[int, Field(description="The HTTP status.")]
    detail: Annotated[str, Field(description="The cause and the cure. It never repeats a patient's value.")]
    errors: Annotated[list[Finding], Field(description="Each fault by itself.")]


class InferenceError(TypedDict):
    """An error of the Open Inference Protocol."""

    error: Annotated[str, Field(description="The cause and the cure.")]


class OperationOutcome(TypedDict):
    """A FHIR R4 OperationOutcome."""

    resourceType: Annotated[str, Field(description="Always `OperationOutcome`.")]
    issue: Annotated[list[dict[str, Any]], Field(description="One for each fault, with its code and message.")]


ERROR_MEDIA_TYPES: dict[type, str] = {Problem: PROBLEM_JSON, InferenceError: JSON, OperationOutcome: FHIR_JSON}


def problem_details(error: ApiError) -> Problem:
    return {
        "type": "about:blank",
        "title": HTTPStatus(error.status).phrase,
        "status": error.status,
        "detail": error.detail,
        "errors": error.errors,
    }


def failures(*statuses: int, shape: type = Problem) -> dict[int | str, dict[str, Any]]:
    """The statuses with which a route can fail, as FastAPI's `responses`."""
    content = {ERROR_MEDIA_TYPES[shape]: {"schema": {"$ref": f"#/components/schemas/{shape.__name__}"}}}
    return {status: {"description": MEANINGS[status], "content": content} for status in sorted(statuses)}
