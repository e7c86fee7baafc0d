"""The Open Inference Protocol's tensors, in JSON or binary, to and from a matrix of values."""

import struct
from collections.abc import Iterator
from math import prod
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, InstanceOf

from sevscore.arrays import Floats
from sevscore.artifact.sidecar import Feature
from sevscore.scoring.model import Model
from sevscore.scoring.rules import UNREADABLE
from sevscore.scoring.runtime import INPUT
from sevscore.service.responses import ApiError

DATATYPES = {"number": "FP64", "boolean": "BOOL", "level": "BYTES"}
BINARY = {
    "BOOL": "?",
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
}
JSON_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}, "f": {int, float}}
LENGTH = struct.Struct("<I")

Count = Annotated[int, Field(ge=0, lt=2**31)]


class Parameters(BaseModel, strict=True):
    binary_data_size: Count | None = None
    """For a binary tensor: how many of the bytes after the JSON are its own."""
    binary_data: bool | None = None
    """For an output: whether it is wanted in binary."""
    binary_data_output: bool = False
    """For the request: whether outputs are binary unless they say otherwise."""


class Tensor(BaseModel, strict=True):
    name: str
    """The name of the feature, or of the output."""
    shape: Annotated[list[Count], Field(min_length=1, max_length=2)]
    """The number of patients, then any number of columns."""
    datatype: str
    """Such as FP64 for a number, BOOL for true or false, and BYTES for text."""
    data: InstanceOf[list[Any]] | None = None
    """The elements, unless they are binary. Null is a missing value."""
    parameters: Parameters = Parameters()
    """The settings of the binary extension."""


def invalid(detail: str) -> ApiError:
    return ApiError(400, "invalid_request", detail)


def read_values(model: Model, inputs: list[Tensor], binary: bytes) -> Floats:
    """From a tensor for each feature, or from the one matrix that `model.onnx` takes."""
    features = model.sidecar.features
    columns = {feature.name: column for column, feature in enumerate(features)}
    sizes = [tensor.parameters.binary_data_size or 0 for tensor in inputs]
    if sum(sizes) != len(binary):
        raise invalid("The inputs' binary_data_size do not add up to the bytes that follow the JSON.")
    ends = np.cumsum(sizes).tolist()
    raws = [binary[end - size : end] for size, end in zip(sizes, ends, strict=True)]
    patients = inputs[0].shape[0]
    if [tensor.name for tensor in inputs] == [INPUT] and INPUT not in columns:
        return _matrix(features, inputs[0], raws[0])
    names = [tensor.name for tensor in inputs]
    if unknown := model.reader.read(dict.fromkeys(names))[1]:
        raise ApiError.of("invalid_request", unknown)
    if len(set(names)) < len(names):
        raise invalid(f"{max(names, key=names.count)} is given more than once. Give it once.")
    given = {}
    for tensor, raw in zip(inputs, raws, strict=True):
        if tensor.shape not in ([patients], [patients, 1]):
            raise invalid(f"{tensor.name} must have the shape [{patients}], as long as the first input.")
        given[columns[tensor.name]] = _column(model, columns[tensor.name], tensor, raw)
    values = np.full((patients, len(features)), np.nan)
    for column, numbers in given.items():
        values[:, column] = numbers
    return values


def _matrix(features: list[Feature], tensor: Tensor, raw: bytes) -> Floats:
    if tensor.shape[1:] != [len(features)] or tensor.datatype in ("BOOL", "BYTES"):
        raise invalid(f"{INPUT} must hold numbers, in the shape [patients, {len(features)}].")
    values = _numbers(tensor, raw).reshape(tensor.shape)
    for column, feature in zip(values.T, features, strict=True):
        if feature.choices:
            column[~(np.isnan(column) | np.isin(column, range(len(feature.choices))))] = UNREADABLE
    return values


def _column(model: Model, column: int, tensor: Tensor, raw: bytes) -> Floats:
    feature = model.sidecar.features[column]
    kind = {"BOOL": "boolean", "BYTES": "level"}.get(tensor.datatype, "number")
    if kind != feature.kind:
        raise invalid(f"{feature.name} must have the datatype {DATATYPES[feature.kind]}.")
    if kind != "level":
        return _numbers(tensor, raw)
    texts = _elements(tensor, {str}) if tensor.data is not None else [*_texts(tensor, raw)]
    _check_count(tensor, len(texts))
    indices = {text: model.reader.read({feature.name: text or None})[0][column] for text in set(texts)}
    return np.array([indices[text] for text in texts], float)


def _numbers(tensor: Tensor, raw: bytes) -> Floats:
    if tensor.datatype not in BINARY:
        raise invalid(f"The datatype of {tensor.name} must be one of {', '.join(BINARY)} and BYTES.")
    kind = np.dtype(BINARY[tensor.datatype])
    if tensor.data is None:
        _check_count(tensor, len(raw) / kind.itemsize)
        with np.errstate(invalid="ignore"):
            values = np.frombuffer(raw, kind).astype(float)
    else:
        try:
            values = np.array(_elements(tensor, JSON_TYPES[kind.kind]), float)
        except OverflowError:
            raise invalid(f"{tensor.name} holds a number that is too large.") from None
        _check_count(tensor, len(values))
        if kind.kind in "iu" and ((values < np.iinfo(kind).min) | (values > np.iinfo(kind).max)).any():
            raise invalid(f"{tensor.name} holds a number that {tensor.datatype} cannot hold. Send it as FP64.")
    return _as_written(values, kind) if tensor.datatype in ("FP16", "FP32") else values


def _as_written(values: Floats, kind: np.dtype[Any]) -> Floats:
    """The shortest decimals that the narrow type stands for: in FP32, 38.2 is 38.200001, beyond a cut-off at 38.2."""
    with np.errstate(over="ignore"):
        narrow = values.astype(kind)
    distinct, places = np.unique(narrow, return_inverse=True)
    return np.where(narrow == values, distinct.astype(str).astype(float)[places], values)


def _elements(tensor: Tensor, types: set[type]) -> list[Any]:
    """JSON data, flat or in rows."""
    data = tensor.data or []
    found = set(map(type, data))
    if found == {list} and set(map(len, data)) == {prod(tensor.shape[1:])}:
        data = [element for row in data for element in row]
        found = set(map(type, data))
    if not found <= types | {type(None)}:
        raise invalid(f"The data of {tensor.name} do not fit its datatype and shape.")
    return data


def _texts(tensor: Tensor, raw: bytes) -> Iterator[str]:
    start = 0
    while start < len(raw):
        end = start + LENGTH.size + int.from_bytes(raw[start : start + LENGTH.size], "little")
        if end > len(raw):
            raise invalid(f"The binary data of {tensor.name} are cut short.")
        yield raw[start + LENGTH.size : end].decode(errors="replace")
        start = end


def _check_count(tensor: Tensor, count: float) -> None:
    if count != prod(tensor.shape):
        raise invalid(f"{tensor.name} does not hold as many elements as its shape says.")


def to_bytes(data: NDArray[Any]) -> bytes:
    if data.dtype != object:
        return data.astype("<f8").tobytes()
    texts = data.tolist()
    packed = {text: LENGTH.pack(len(text.encode())) + text.encode() for text in set(texts)}
    return b"".join(map(packed.__getitem__, texts))
