"""The Open Inference Protocol, version 2, over REST, with its binary extension."""

import asyncio
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from itertools import repeat
from typing import Annotated, Any

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from sevscore.arrays import Floats
from sevscore.assessment import Assessments
from sevscore.errors import Refused, summarise
from sevscore.rules import Verdict
from sevscore.scorer import Scorer
from sevscore.service import documents, operations, tensors
from sevscore.service.calls import SMALL_BODY, Call, Route, matrix_entries
from sevscore.service.models import Model
from sevscore.service.replies import Failure, Reply, json_reply
from sevscore.service.tensors import DATATYPES, Parameters, Tensor, invalid

JSON_LENGTH = "inference-header-content-length"
MOST_INPUTS = 10_000
OUTPUTS = {
    "score": "FP64",
    "category": "BYTES",
    "distance_to_threshold": "FP64",
    "distance_to_worse": "FP64",
    "percentile_in_category": "FP64",
    "probabilities": "FP64",
    "warnings": "BYTES",
}


class Wanted(BaseModel, strict=True):
    name: str
    parameters: Parameters = Parameters()


class Request(BaseModel, strict=True):
    id: Annotated[str, Field(max_length=256)] | None = None
    parameters: Parameters = Parameters()
    inputs: Annotated[list[Tensor], Field(min_length=1, max_length=MOST_INPUTS, fail_fast=True)]
    outputs: Annotated[list[Wanted], Field(max_length=len(OUTPUTS))] = []


def _error(failure: Failure) -> Reply:
    return json_reply({"error": failure.detail}, status=400 if failure.status == 422 else failure.status)


def _model(call: Call) -> Model:
    model = call.model()
    if call.params.get("version", model.version) != model.version:
        raise Failure(404, "unknown_model", f"That version is not loaded: {model.name} is at {model.version}.")
    return model


async def server_metadata(call: Call) -> Reply:
    return json_reply({"name": "sevscore", "version": version("sevscore"), "extensions": ["binary_tensor_data"]})


async def live(call: Call) -> Reply:
    return json_reply({"live": True})


async def ready(call: Call) -> Reply:
    operations.check_ready(call)
    return json_reply({"ready": True})


async def model_ready(call: Call) -> Reply:
    return json_reply({"name": _model(call).name, "ready": True})


async def model_metadata(call: Call) -> Reply:
    model = _model(call)
    sidecar = model.sidecar
    shapes = {"probabilities": [-1, len(sidecar.categories)]}
    return json_reply(
        {
            "name": model.name,
            "versions": [model.version],
            "platform": "onnx_onnxv1",
            "inputs": [{"name": f.name, "datatype": DATATYPES[f.kind], "shape": [-1]} for f in sidecar.features],
            "outputs": [{"name": n, "datatype": kind, "shape": shapes.get(n, [-1])} for n, kind in OUTPUTS.items()],
        }
    )


async def infer(call: Call) -> Reply:
    model, body = _model(call), await call.body()
    length = call.header(JSON_LENGTH) or str(len(body))
    if not (length.isdecimal() and len(length) < 12 and int(length) <= len(body)):
        raise invalid("Inference-Header-Content-Length must be the number of bytes of JSON in the body.")
    request = await _read_request(body[: int(length)])
    call.check_batch_size(model, request.inputs[0].shape[0])
    job = model, request, body[int(length) :]
    values, assessed, verdict, reply = await asyncio.to_thread(_infer, *job) if len(body) > SMALL_BODY else _infer(*job)
    if verdict and verdict.refused.any():
        # A tensor has no place for "cannot score", and a NaN there could pass for low risk.
        rows = np.flatnonzero(verdict.refused)
        errors = model.rules.findings(verdict.codes[rows[0]].tolist())
        model.tally.add_matrix(None, verdict)
        await call.record(model, matrix_entries(model, repeat(request.id), values[rows]))
        detail = f"{len(rows)} of {len(values)} patients cannot be scored. The first is at index {rows[0]}:"
        raise Failure(400, "patient_refused", f"{detail} {Refused(errors)}")
    model.tally.add_matrix(assessed, verdict)
    await call.record(model, matrix_entries(model, repeat(request.id), values))
    return reply


async def _read_request(text: bytes) -> Request:
    document, repeating = await documents.parse(text)
    if repeating:
        raise Failure.of("invalid_request", repeating[0].errors)
    try:
        request = Request.model_validate(document)
    except ValidationError as error:
        expected = '{"inputs": [{"name", "shape", "datatype", "data"}, ...]}'
        raise Failure.of("invalid_request", documents.shape_errors(error, expected)) from None
    if any(output.name not in OUTPUTS for output in request.outputs):
        raise invalid(f"The outputs are {', '.join(OUTPUTS)}.")
    return request


def _infer(model: Scorer, request: Request, binary: bytes) -> tuple[Floats, Assessments, Verdict | None, Reply]:
    values = tensors.read_values(model, request.inputs, binary)
    assessed, verdict = model.score_matrix(values)
    outputs, packed = [], []
    for wanted in request.outputs or _ALL:
        data = _output(wanted.name, model, assessed, verdict)
        output: dict[str, Any] = {"name": wanted.name, "datatype": OUTPUTS[wanted.name], "shape": data.shape}
        own = wanted.parameters.binary_data
        if request.parameters.binary_data_output if own is None else own:
            packed.append(tensors.to_bytes(data))
            output["parameters"] = {"binary_data_size": len(packed[-1])}
        else:
            output["data"] = data.tolist() if data.dtype == object else data.ravel()
        outputs.append(output)
    echo = {} if request.id is None else {"id": request.id}
    answer = {"model_name": model.name, "model_version": model.version, **echo, "outputs": outputs}
    text = orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)
    if not packed:
        return values, assessed, verdict, Reply(text)
    headers = [(JSON_LENGTH.encode(), b"%d" % len(text))]
    return values, assessed, verdict, Reply(b"".join([text, *packed]), "application/octet-stream", headers=headers)


def _output(name: str, model: Scorer, assessed: Assessments, verdict: Verdict | None) -> NDArray[Any]:
    if name == "category":
        return np.array(model.sidecar.categories, object)[assessed.category]
    if name != "warnings":
        numbers: Floats = getattr(assessed, name)
        return numbers

    @cache
    def words(codes: Iterable[int]) -> str:
        return summarise(model.rules.findings([*codes]) + model.notices)

    warnings = np.empty(len(assessed.score), object)
    warnings.fill(summarise(model.notices))
    if verdict:
        rows = np.flatnonzero(verdict.codes.any(axis=1))
        warnings[rows] = [words(codes.tobytes()) for codes in verdict.codes[rows]]
    return warnings


_ALL = [Wanted(name=name) for name in OUTPUTS]

ROUTES = [
    Route("GET", "/v2", server_metadata, _error),
    Route("GET", "/v2/health/live", live, _error, keyed=False),
    Route("GET", "/v2/health/ready", ready, _error, keyed=False),
    *(
        Route(method, model + path, handler, _error)
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")
        for method, path, handler in (
            ("GET", "", model_metadata),
            ("GET", "/ready", model_ready),
            ("POST", "/infer", infer),
        )
    ),
]
