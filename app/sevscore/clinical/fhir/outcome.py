"""An error as a FHIR OperationOutcome."""

from collections.abc import Sequence
from typing import Any

from sevscore.errors import Finding

CANONICAL = "https://sevscore.invalid/fhir"
"""The stem of our FHIR identifiers: the same in every installation, and never resolved."""
ISSUE_TYPES = {
    400: "invalid",
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    408: "timeout",
    412: "incomplete",
    413: "too-long",
    415: "not-supported",
    422: "business-rule",
    503: "transient",
}


def outcome(status: int, errors: Sequence[Finding]) -> dict[str, Any]:
    """An issue for each error, with the feature's name, if it has one, as `diagnostics`."""
    kind = ISSUE_TYPES.get(status, "exception" if status >= 500 else "processing")
    issues = [
        {"severity": "error", "code": kind, "details": concept(error)}
        | ({"diagnostics": error["feature"]} if error["feature"].strip() else {})
        for error in errors
    ]
    return {"resourceType": "OperationOutcome", "issue": issues}


def concept(finding: Finding) -> dict[str, Any]:
    return {
        "coding": [{"system": f"{CANONICAL}/CodeSystem/finding", "code": finding["code"]}],
        "text": finding["message"],
    }
