"""The one error handler: from any exception to a response in the shape of the route's protocol."""

import logging

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from sevscore.clinical.fhir.outcome import outcome
from sevscore.errors import Refused
from sevscore.logs import log
from sevscore.service.context import SCOPE_KEY, Context
from sevscore.service.responses import FHIR_JSON, PROBLEM_JSON, ApiError, json_response, problem_details
from sevscore.serving.metrics import FAILURES
from sevscore.serving.registry import NotServed
from sevscore.store.entries import NotRecorded, StoreUnavailable

ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


async def handle_error(request: Request, error: Exception) -> Response:
    """For the router's own errors. The middleware catches all others."""
    return error_response(request.scope[SCOPE_KEY], error)


def error_response(context: Context, error: Exception) -> Response:
    failure = _as_api_error(error, context.request_id)
    # The traceback's frames hold the request's data and the error: a cycle, which would outlive the request.
    error.__traceback__ = None
    context.failure = failure.code
    FAILURES.labels(failure.code).inc()
    match context.path.split("/")[1:2]:
        case ["v2"]:
            response = json_response({"error": failure.detail}, status=400 if failure.status == 422 else failure.status)
        case ["fhir" | "cds-services"]:
            response = json_response(outcome(failure.status, failure.errors), FHIR_JSON, failure.status)
        case _:
            response = json_response(problem_details(failure), PROBLEM_JSON, failure.status)
    response.headers.update(getattr(error, "headers", None) or ADVICE.get(failure.status, {}))
    return response


def _as_api_error(error: Exception, request_id: str) -> ApiError:
    match error:
        case ApiError():
            return error
        case Refused():
            return ApiError.of("patient_refused", error.errors)
        case NotServed():
            return ApiError(503 if error.code == "no_model" else 404, error.code, str(error))
        case NotRecorded():
            detail = "The answer is withheld, because its audit record cannot be stored. See the log."
            return ApiError(503, "audit_failed", detail)
        case StoreUnavailable():
            return ApiError(503, "audit_failed", f"The store cannot be used: {error}. Try again in a moment.")
        case HTTPException(status_code=404):
            return ApiError(404, "unknown_path", "There is no such path. See /docs.")
        case HTTPException(status_code=405):
            return ApiError(405, "wrong_method", f"This path takes {(error.headers or {}).get('Allow')}.")
        case HTTPException():
            return ApiError(error.status_code, "refused", error.detail)
    log("unexpected error", logging.ERROR, error, request_id=request_id)
    return ApiError(500, "internal_error", f"The service failed. Its log has more under request id {request_id}.")
