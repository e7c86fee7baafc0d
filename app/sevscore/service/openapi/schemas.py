"""JSON schemas of the types that FastAPI does not see, and fields' descriptions from their docstrings."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import TypeAdapter

from sevscore.artifact.fhir_mapping import Conversion, FhirMapping
from sevscore.artifact.sidecar import Card, Distribution, Feature, Observed, Provenance, Source
from sevscore.artifact.timed import Layout, Summary
from sevscore.errors import Finding
from sevscore.explain.tipping import TippingPoint
from sevscore.service.openapi import protocols
from sevscore.service.responses import ERROR_MEDIA_TYPES
from sevscore.service.routes import history
from sevscore.service.routes.inference import InferenceRequest, Wanted
from sevscore.service.routes.models import ModelDescription, ModelList, ModelSummary
from sevscore.service.routes.tabular import ScoredTable
from sevscore.service.routes.tensors import Parameters, Tensor

Json = dict[str, Any]

REFERENCE = "#/components/schemas/{model}"
UNSEEN = [*ERROR_MEDIA_TYPES, ScoredTable, InferenceRequest, *protocols.REQUESTS, *protocols.ANSWERS.values()]
UNSEEN += [kind for kind, _ in history.REQUESTS.values()]
# Pydantic can read these docstrings too, but would do so on import, and slow every start.
WITH_DOCSTRINGS = [
    *(Card, Conversion, Distribution, Feature, FhirMapping, Finding, Provenance, TippingPoint),
    *(Layout, Observed, Source, Summary),
    *(ModelDescription, ModelList, ModelSummary, ScoredTable, InferenceRequest, Parameters, Tensor, Wanted),
]


def reference(kind: type) -> Json:
    return {"$ref": REFERENCE.format(model=kind.__name__)}


def complete_schemas(known: Json) -> Json:
    """FastAPI's schemas with the others, and with every field described."""
    adapters: list[Any] = [(kind, "validation", TypeAdapter(kind)) for kind in UNSEEN]
    _, unseen = TypeAdapter.json_schemas(adapters, ref_template=REFERENCE)
    schemas: Json = unseen["$defs"] | known
    for kind in WITH_DOCSTRINGS:
        fields = schemas.get(kind.__name__, {}).get("properties", {})
        for name, text in _docstrings(kind).items():
            fields.get(name, {}).setdefault("description", text)
    return schemas


@cache
def _docstrings(kind: type) -> dict[str, str]:
    """The text below each of a class's fields, inherited ones included."""
    found = {}
    for owner in reversed(kind.__mro__):
        if owner.__module__.startswith("sevscore."):
            (definition,) = ast.parse(inspect.getsource(owner)).body
            for pair in pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = inspect.cleandoc(text)
    return found
