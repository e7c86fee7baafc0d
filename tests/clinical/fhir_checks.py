"""Validation of FHIR answers by code that is not ours."""

import warnings

from fhir.resources.R4B import get_fhir_model_class

with warnings.catch_warnings(action="ignore"):  # Its parser imports modules that are deprecated.
    from fhirpathpy import evaluate
    from fhirpathpy.models import models

# The invariants of FHIR 4.0.1, each with the path that it holds for. R4B's structures for these resources equal R4's.
EVERYWHERE = {
    "dom-2": ("$this", "contained.contained.empty()"),
    "ext-1": ("descendants().ofType(Extension)", "extension.exists() != value.exists()"),
}
INVARIANTS = {
    "RiskAssessment": {
        "ras-2": ("prediction", "probability is decimal implies (probability as decimal) <= 100"),
        "per-1": ("prediction.when", "start.exists().not() or end.exists().not() or (start <= end)"),
        "ref-1": ("(subject | basis).where(reference.exists())", "reference.startsWith('#').not()"),
    },
    "CapabilityStatement": {
        "cpb-0": ("$this", "name.matches('[A-Z]([A-Za-z0-9_]){0,254}')"),
        "cpb-1": ("$this", "rest.exists() or messaging.exists() or document.exists()"),
        "cpb-2": ("$this", "(description.count() + software.count() + implementation.count()) > 0"),
        "cpb-9": ("rest", "resource.select(type).isDistinct()"),
        "cpb-14": ("$this", "(kind != 'instance') or implementation.exists()"),
        "cpb-15": ("$this", "(kind != 'capability') or (implementation.exists().not() and software.exists())"),
    },
    "OperationDefinition": {
        "opd-0": ("$this", "name.matches('[A-Z]([A-Za-z0-9_]){0,254}')"),
        "opd-1": ("parameter", "type.exists() or part.exists()"),
        "opd-2": ("parameter", "searchType.exists() implies type = 'string'"),
        "opd-3": ("parameter", "targetProfile.exists() implies (type = 'Reference' or type = 'canonical')"),
    },
    "OperationOutcome": {},
}


def broken_invariants(resource):
    kind = resource["resourceType"]
    broken = [
        key
        for key, (path, rule) in (EVERYWHERE | INVARIANTS[kind]).items()
        if evaluate(resource, f"{kind}.select({path}).all({rule})", {}, models["r4"]) != [True]
    ]
    return broken + ["ele-1"] * has_empty_element(resource)


def has_empty_element(node):
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
    return node in (None, "", [], {}) or any(map(has_empty_element, children))


def valid(response, status=200):
    """The resource in an HTTP response, once it has passed every check."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/fhir+json"
    resource = response.json()
    get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    assert broken_invariants(resource) == []
    assert (resource["resourceType"] == "OperationOutcome") == (status != 200)
    return resource


def extensions(assessment):
    """The simple extensions' values, by the last part of their URL."""
    return {e["url"].rpartition("/")[2]: next(v for k, v in e.items() if k != "url") for e in assessment["extension"]}


def causes(outcome):
    return [(issue.get("diagnostics"), issue["details"]["coding"][0]["code"]) for issue in outcome["issue"]]
