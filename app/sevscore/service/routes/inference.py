"""The Open Inference Protocol, version 2, over REST, with its binary extension."""

import asyncio
from collections.abc import Iterable
from functools import cache, partial
from importlib.metadata import version
from typing import Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, Response
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from sevscore.arrays import Floats
from sevscore.errors import summarise
from sevscore.scoring.assessment import SCALARS
from sevscore.scoring.model import Model, Results
from sevscore.service import documents
from sevscore.service.context import SMALL_BODY, Authenticated, Context, Open
from sevscore.service.responses import JSON, KEYED, WITH_BODY, ApiError, InferenceError, failures, json_response
from sevscore.service.routes import operations, tensors
from sevscore.service.routes.tensors import DATATYPES, Parameters, Tensor, invalid
from sevscore.serving.dispatcher import Part, matrix_patients
from sevscore.serving.registry import ServedModel

JSON_LENGTH = "inference-header-content-length"
MOST_INPUTS = 10_000
OUTPUTS = {name: "BYTES" if kind is str else "FP64" for name, kind in SCALARS.items()}
OUTPUTS |= {"probabilities": "FP64", "warnings": "BYTES"}
MODEL, VERSION = "/v2/models/{name}", "/v2/models/{name}/versions/{version}"

router = APIRouter(tags=["Open Inference Protocol"])
_failures = partial(failures, shape=InferenceError)


class Wanted(BaseModel, strict=True):
    name: str
    """The output's name, as the model's metadata lists it."""
    parameters: Parameters = Parameters()
    """The settings of the binary extension."""


class InferenceRequest(BaseModel, strict=True):
    id: Annotated[str, Field(max_length=256)] | None = None
    """Any text. It is echoed in the answer."""
    parameters: Parameters = Parameters()
    """The settings of the binary extension."""
    inputs: Annotated[list[Tensor], Field(min_length=1, max_length=MOST_INPUTS, fail_fast=True)]
    """A tensor for each feature, or the one matrix that `model.onnx` takes."""
    outputs: Annotated[list[Wanted], Field(max_length=len(OUTPUTS))] = []
    """The outputs that are wanted; without this, all."""


def _model(context: Context) -> ServedModel:
    model = context.model()
    if context.scope["path_params"].get("version", model.version) != model.version:
        raise ApiError(404, "unknown_model", f"That version is not loaded: {model.name} is at {model.version}.")
    return model


@router.get("/v2", summary="The server's metadata", responses=_failures(*KEYED))
async def server_metadata(context: Authenticated) -> Response:
    return json_response({"name": "sevscore", "version": version("sevscore"), "extensions": ["binary_tensor_data"]})


@router.get("/v2/health/live", summary="Is the process alive?")
async def live() -> Response:
    return json_response({"live": True})


@router.get("/v2/health/ready", summary="Can it score?", responses=_failures(503))
async def ready(context: Open) -> Response:
    operations.check_ready(context.service)
    return json_response({"ready": True})


@router.get(f"{VERSION}/ready", summary="Is this version loaded?", responses=_failures(*KEYED, 404))
@router.get(f"{MODEL}/ready", summary="Is the model loaded?", responses=_failures(*KEYED, 404))
async def model_ready(context: Authenticated) -> Response:
    return json_response({"name": _model(context).name, "ready": True})


@router.get(VERSION, summary="This version's inputs and outputs", responses=_failures(*KEYED, 404))
@router.get(MODEL, summary="The model's inputs and outputs", responses=_failures(*KEYED, 404))
async def model_metadata(context: Authenticated) -> Response:
    model = _model(context)
    sidecar = model.sidecar
    shapes = {"probabilities": [-1, len(sidecar.categories)]}
    return json_response(
        {
            "name": model.name,
            "versions": [model.version],
            "platform": "onnx_onnxv1",
            "inputs": [{"name": f.name, "datatype": DATATYPES[f.kind], "shape": [-1]} for f in sidecar.features],
            "outputs": [{"name": n, "datatype": kind, "shape": shapes.get(n, [-1])} for n, kind in OUTPUTS.items()],
        }
    )


@router.post(f"{VERSION}/infer", summary="Score tensors with this version", responses=_failures(*KEYED, *WITH_BODY))
@router.post(f"{MODEL}/infer", summary="Score tensors", responses=_failures(*KEYED, *WITH_BODY))
async def infer(context: Authenticated) -> Response:
    """One patient who cannot be scored fails the whole request: a tensor has no place for a refusal."""
    model, body = _model(context), await context.body()
    length = context.header(JSON_LENGTH) or str(len(body))
    if not (length.isdecimal() and len(length) < 12 and int(length) <= len(body)):
        raise invalid("Inference-Header-Content-Length must be the number of bytes of JSON in the body.")
    request = await _read_request(body[: int(length)])
    context.check_batch_size(model, request.inputs[0].shape[0])
    job = model, request, body[int(length) :]
    values, results, response = await asyncio.to_thread(_infer, *job) if len(body) > SMALL_BODY else _infer(*job)

    async def release(results: Results, values: Floats) -> None:
        patients = matrix_patients(model, context.origin, values)
        await context.service.dispatcher.release(model, [Part(results, patients)])

    verdict = results.verdict
    if verdict and verdict.refused.any():
        # A NaN in place of a refusal could pass for low risk. Nobody else gets an answer, so only these count.
        rows = np.flatnonzero(verdict.refused)
        await release(model.score_matrix(values[rows]), values[rows])
        detail = f"{len(rows)} of {len(values)} patients cannot be scored. The first is at index {rows[0]}:"
        raise ApiError(400, "patient_refused", f"{detail} {summarise(model.rules.reasons(verdict, rows[0]))}")
    await release(results, values)
    return response


async def _read_request(text: bytes) -> InferenceRequest:
    document = await documents.parse_strictly(text)
    try:
        request = InferenceRequest.model_validate(document)
    except ValidationError as error:
        expected = '{"inputs": [{"name", "shape", "datatype", "data"}, ...]}'
        raise ApiError.of("invalid_request", documents.shape_errors(error, expected)) from None
    if any(output.name not in OUTPUTS for output in request.outputs):
        raise invalid(f"The outputs are {', '.join(OUTPUTS)}.")
    return request


def _infer(model: Model, request: InferenceRequest, binary: bytes) -> tuple[Floats, Results, Response]:
    values = tensors.read_values(model, request.inputs, binary)
    results = model.score_matrix(values)
    outputs, packed = [], []
    for wanted in request.outputs or _ALL:
        data = _output(wanted.name, model, results)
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
        return values, results, Response(text, media_type=JSON)
    body, headers = b"".join([text, *packed]), {JSON_LENGTH: str(len(text))}
    return values, results, Response(body, headers=headers, media_type="application/octet-stream")


def _output(name: str, model: Model, results: Results) -> NDArray[Any]:
    assessed, verdict = results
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
