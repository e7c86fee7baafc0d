"""The OpenAPI document, made from the loaded models and the types that validate their requests."""

import csv
import io
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from pydantic import TypeAdapter

from sevscore.folder import DEMO_NOTICE
from sevscore.scorer import Scorer
from sevscore.service import tabular
from sevscore.service.calls import Call, Route, Service
from sevscore.service.catalogue import ModelDescription, ModelList
from sevscore.service.messages import Batch, BatchResults, Explained, Patient, Scored
from sevscore.service.operations import Health
from sevscore.service.replies import JSON, PROBLEM, Problem, Reply, json_reply

Json = dict[str, Any]

ANSWERS = [Scored, Explained, BatchResults, tabular.ScoredTable, ModelList, ModelDescription, Health, Problem]
FILE = {"schema": {"type": "string", "format": "binary"}}


def route(routes: list[Route]) -> Route:
    async def document(call: Call) -> Reply:
        return json_reply(_document(call.service, routes))

    return Route("GET", "/openapi.json", document, keyed=False)


def _document(service: Service, routes: list[Route]) -> Json:
    models = service.registry.models
    default = models.get(service.registry.default or "")
    paths = _scoring_paths("", default, "Default model") if default else {}
    for name, model in models.items():
        prefix = f"/models/{quote(name, safe='')}"
        paths |= _scoring_paths(prefix, model, name)
        paths[prefix] = {"get": _operation(name, "Describe the model", _json(ModelDescription))}
    paths["/models"] = {"get": _operation("Service", "List the models", _json(ModelList))}
    for probe in "live", "ready":
        paths[f"/health/{probe}"] = {"get": _operation("Service", f"Probe: is it {probe}?", _json(Health), security=[])}
    paths["/metrics"] = {"get": _operation("Service", "Prometheus metrics", {"text/plain": {}})}
    for other in routes:
        if other.doc:
            paths.setdefault(other.path, {})[other.method.lower()] = other.doc
    _, shared = TypeAdapter.json_schemas(
        [(kind, "serialization", TypeAdapter(kind)) for kind in ANSWERS], ref_template="#/components/schemas/{model}"
    )
    notices = [f"**{name}: {DEMO_NOTICE}**" for name, model in models.items() if model.sidecar.card.demo]
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "sevscore",
            "version": version("sevscore"),
            "description": "\n\n".join(["A patient's severity score, category and distance to the next.", *notices]),
        },
        "servers": [{"url": "."}],
        "paths": paths,
        "security": [{"key": []}] if service.access.keyed else [],
        "components": {"schemas": shared["$defs"], "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


def _scoring_paths(prefix: str, model: Scorer, tag: str) -> Json:
    features = {feature.name: feature.decode(feature.typical) for feature in model.sidecar.features}
    example = {"id": "bed-12", "features": features}
    patient = TypeAdapter(Patient[model.reader.type]).json_schema() | {"title": "Patient"}  # type: ignore[name-defined]
    batch: Json = TypeAdapter(Batch[list[Any]]).json_schema() | {"title": "Batch"}
    # Any item is accepted, since a bad one is refused by itself.
    batch["properties"]["patients"]["items"] = {"anyOf": [patient, {"description": "Refused by itself."}]}
    table = io.StringIO()
    csv.writer(table).writerows([["id", *features], ["bed-12", *features.values()]])
    one = {"required": True, "content": {JSON: {"schema": patient, "example": example}}}
    many = {
        "required": True,
        "content": {
            JSON: {"schema": batch, "example": {"patients": [example]}},
            tabular.CSV: {"schema": {"type": "string"}, "example": table.getvalue()},
            tabular.XLSX: FILE,
        },
    }
    results: Json = {JSON: {"schema": {"anyOf": [_reference(BatchResults), _reference(tabular.ScoredTable)]}}}
    results |= {tabular.CSV: {"schema": {"type": "string"}}, tabular.XLSX: FILE}
    options = TypeAdapter(tabular.TableOptions).json_schema()["properties"]
    parameters = [
        {"name": name, "in": "query", "schema": schema, "description": schema["description"]}
        for name, schema in options.items()
    ]
    operations = {
        "/score": _operation(tag, "Score a patient", _json(Scored), requestBody=one),
        "/score/batch": _operation(tag, "Score a list or a table", results, requestBody=many, parameters=parameters),
        "/explain": _operation(tag, "Score a patient, and say why", _json(Explained), requestBody=one),
    }
    return {prefix + path: {"post": operation} for path, operation in operations.items()}


def _operation(tag: str, summary: str, content: Json, **more: Any) -> Json:
    failed = {PROBLEM: {"schema": _reference(Problem)}}
    responses = {
        "200": {"description": "Done.", "content": content},
        "4XX": {"description": "Refused, with the cause and the cure.", "content": failed},
        "503": {"description": "Busy, stopping, or unable to keep the audit record.", "content": failed},
    }
    return {"tags": [tag], "summary": summary, "responses": responses, **more}


def _json(kind: type) -> Json:
    return {JSON: {"schema": _reference(kind)}}


def _reference(kind: type) -> Json:
    return {"$ref": f"#/components/schemas/{kind.__name__}"}
