"""What each kind of operation takes and gives. Where the model is None, nothing of any model is shown."""

import csv
import io
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter

from sevscore.artifact.sidecar import Feature
from sevscore.clinical.examples import example_hook_call, example_parameters
from sevscore.clinical.fhir.operation import INPUTS
from sevscore.scoring.model import Model
from sevscore.service.messages import BatchBody, PatientBody, TimedBody
from sevscore.service.openapi.protocols import HookRequest, ScoreInput
from sevscore.service.openapi.schemas import Json, reference
from sevscore.service.responses import FHIR_JSON, JSON
from sevscore.service.routes.inference import JSON_LENGTH, InferenceRequest
from sevscore.service.routes.tabular import CSV, XLSX, ScoredTable, TableOptions
from sevscore.service.routes.tensors import DATATYPES

EXAMPLE_ID = "bed-12"
BINARY = "application/octet-stream"
# A key of its own keeps a table's columns out of the type that a client generates for a JSON batch.
TABLE_JSON = f"{JSON}; form=table"
TEXT = {"schema": {"type": "string"}}
FILE = {"schema": {"type": "string", "format": "binary"}}
# These describe a feature whose author gave neither a description nor a unit.
KINDS = {"number": "A number.", "boolean": "True or false.", "level": "One of the listed levels."}
ANY_FEATURES = dict[str, bool | float | str | None]


def add_patient(operation: Json, model: Model | None, *, typed: bool) -> None:
    """With `typed`, the schema is that of the model's own features. Without, only the example is."""
    _takes(operation, {JSON: {"schema": _patient_schema(model if typed else None), "example": _patient(model)}})


def add_batch(operation: Json, model: Model | None, *, typed: bool) -> None:
    schema: Json = TypeAdapter(BatchBody[list[Any]]).json_schema() | {"title": "Batch"}
    schema["properties"]["patients"]["items"] = _patient_schema(model if typed else None)
    patient, typical, table = _patient(model), _typical(model.sidecar.features if model else []), io.StringIO()
    csv.writer(table).writerows([["id", *typical], [EXAMPLE_ID, *typical.values()]])
    batch = {"schema": schema, "example": {"patients": [patient]}}
    _takes(operation, {JSON: batch, CSV: TEXT | {"example": table.getvalue()}, XLSX: FILE})
    for name, option in TableOptions.model_json_schema()["properties"].items():
        forms = [form for form in option.get("anyOf", [option]) if form != {"type": "null"}]
        add_parameter(operation, name, "query", option["description"], {"anyOf": forms} if forms[1:] else forms[0])
    answer = operation["responses"]["200"]
    answer["description"] = "A JSON batch is answered in JSON. A table is answered as a table, in the form of `Accept`."
    answer["content"] |= {TABLE_JSON: {"schema": reference(ScoredTable)}, CSV: TEXT, XLSX: FILE}


def add_body(operation: Json, kind: type, example: Json) -> None:
    _takes(operation, {JSON: {"schema": reference(kind), "example": example}})


def add_inference(operation: Json, model: Model | None) -> None:
    inputs = [
        {"name": f.name, "shape": [1], "datatype": DATATYPES[f.kind], "data": [f.decode(f.typical)]}
        for f in (model.sidecar.features if model else [])
    ]
    example = {"example": {"id": EXAMPLE_ID, "inputs": inputs}} if model else {}
    _takes(operation, {JSON: {"schema": reference(InferenceRequest), **example}, BINARY: FILE})
    meaning = "With binary tensors: the number of bytes of JSON that come before them."
    add_parameter(operation, JSON_LENGTH, "header", meaning, {"type": "integer", "minimum": 0})
    operation["responses"]["200"]["content"][BINARY] = FILE


def add_fhir_score(operation: Json, model: Model | None) -> None:
    example = {"example": example_parameters(model, datetime.now(UTC))} if model else {}
    _takes(operation, {FHIR_JSON: {"schema": reference(ScoreInput), **example}})
    for name, (kind, meaning) in INPUTS.items():
        if kind != "Bundle":
            add_parameter(operation, name, "query", meaning, {"type": "boolean" if kind == "boolean" else "string"})


def add_hook(operation: Json, model: Model | None) -> None:
    example = {"example": example_hook_call(model, datetime.now(UTC))} if model else {}
    _takes(operation, {JSON: {"schema": reference(HookRequest), **example}})


def add_parameter(operation: Json, name: str, place: str, description: str, schema: Json, **more: Any) -> None:
    parameter = {"name": name, "in": place, "description": description, "required": place == "path", "schema": schema}
    operation.setdefault("parameters", []).append(parameter | more)


def _takes(operation: Json, content: Json) -> None:
    operation["requestBody"] = {"required": True, "content": content}


def _patient_schema(model: Model | None) -> Json:
    features = model.reader.type if model else ANY_FEATURES
    schema = TypeAdapter(PatientBody[features]).json_schema()  # type: ignore[valid-type]
    for feature in model.sidecar.features if model else []:
        field = schema["properties"]["features"]["properties"][feature.name]
        field["description"] = field["description"] or KINDS[feature.kind]
    if not (model and model.sidecar.observed):
        return schema | {"title": "Patient"}
    timed = TypeAdapter(TimedBody[ANY_FEATURES]).json_schema()
    timed["properties"]["observations"]["items"] = timed.pop("$defs")["Reading"]
    return {"anyOf": [timed | {"title": "Stay"}, schema | {"title": "Patient"}]}


def _patient(model: Model | None) -> Json:
    features = model.sidecar.features if model else []
    if not (model and model.sidecar.observed):
        return {"id": EXAMPLE_ID, "features": _typical(features)}
    typical = _typical(model.sidecar.observed.measurements)
    readings = [{"name": name, "time": "2024-05-01T08:00:00Z", "value": value} for name, value in typical.items()]
    fixed = _typical([feature for feature in features if not feature.summary])
    return {"id": EXAMPLE_ID, "time": "2024-05-01T08:30:00Z", "observations": readings, "features": fixed}


def _typical(features: list[Feature]) -> Json:
    return {feature.name: feature.decode(feature.typical) for feature in features}
