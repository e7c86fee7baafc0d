"""From one patient's named features, as JSON or Python gives them, to a row of values."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np
from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler, TypeAdapter, ValidationError
from pydantic_core import CoreSchema, SchemaValidator, core_schema

from sevscore import names
from sevscore.arrays import Floats
from sevscore.artifact.sidecar import Feature
from sevscore.errors import NAME_LENGTH_SHOWN, Finding
from sevscore.names import fold
from sevscore.scoring.rules import UNREADABLE, Faults

UNKNOWN_NAMES_SHOWN = 10
# From this many patients, reading by columns pays.
MANY = 16
JSON_SCALARS = frozenset([float, int, bool, str, type(None)])
NUMPY_VALUES = (np.generic, np.ndarray)


class PatientReader:
    def __init__(self, features: list[Feature]) -> None:
        self._names = tuple(feature.name for feature in features)
        self._columns = {feature.name: column for column, feature in enumerate(features)}
        fields = {feature.name: _field(feature) for feature in features}
        schema = core_schema.typed_dict_schema(fields, extra_behavior="forbid")
        # The same fields by position, for the usual patient who names them all: it spares building a dict.
        in_order = core_schema.tuple_schema([field["schema"] for field in fields.values()])
        self._validate_in_order = SchemaValidator(in_order).validate_python
        self._validate_columns = [
            SchemaValidator(core_schema.list_schema(field["schema"], fail_fast=True)).validate_python
            for field in fields.values()
        ]
        self._typical: Sequence[float | None] = [feature.typical for feature in features]
        self._pick = itemgetter(*fields, features[0].name)  # One more, since a single name would give no tuple.

        class Features:
            @classmethod
            def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
                return schema

            @classmethod
            def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
                return _with_rules(handler(core), features)

        self.type: Any = Features
        """The pydantic type that validates a patient's features; OpenAPI describes the same one."""
        self._validate = TypeAdapter(Features).validator.validate_python

    def read_many(self, patients: Sequence[Mapping[str, Any]], faults: Faults | None = None) -> tuple[Floats, Faults]:
        """The matrix of values, and `faults` with the names that are no features. A patient with faults is not read."""
        if len(patients) >= MANY and not faults:
            with suppress(ValueError, TypeError):
                return self._read_columns(patients), {}
        rows, faults = [], dict(faults or {})
        for position, features in enumerate(patients):
            row, unknown = (self._typical, []) if position in faults else self.read(features)
            rows.append(row)
            if unknown:
                faults[position] = unknown
        return np.array(rows, float).reshape(len(rows), len(self._names)), faults

    def _read_columns(self, patients: Sequence[Any]) -> Floats:
        """Twice as fast as row by row, but any fault raises."""
        # Another kind of mapping, such as a defaultdict, may make up a value for a name that it lacks.
        if {*map(type, patients)} != {dict}:
            raise TypeError("a patient is no plain dict")
        try:
            # Most callers name every feature, and then one call picks a patient's values.
            columns: Iterable[Sequence[Any]] = [*zip(*map(self._pick, patients), strict=True)]
            are_known = sum(map(len, patients)) == len(patients) * len(self._names)
        except KeyError:
            columns = ([*map(dict.get, patients, repeat(name))] for name in self._names)
            are_known = set().union(*patients) <= self._columns.keys()
        if not are_known:
            raise ValueError("a name is no feature")
        values = np.empty((len(patients), len(self._names)))
        for column, given, validate in zip(values.T, columns, self._validate_columns, strict=False):
            column[:] = np.fromiter(validate(given), float, len(patients))
        return values

    def read(self, features: Mapping[str, Any]) -> tuple[Sequence[float | None], list[Finding]]:
        """The values in the model's order, None where missing, and an error for each name that is no feature."""
        try:
            if type(features) is dict and len(features) == len(self._names):
                return self._validate_in_order(self._pick(features)[:-1]), []
            return [*self._validate(features).values()], []
        except (KeyError, ValidationError):
            if not isinstance(features, Mapping):
                raise TypeError("features must be a mapping of names to values") from None
        known = {name: value for name, value in features.items() if name in self._columns}
        try:
            row, bad = [*self._validate(known).values()], set()
        except ValidationError as error:
            bad = {problem["loc"][0] for problem in error.errors(include_url=False, include_input=False)}
            row = [*self._validate({name: value for name, value in known.items() if name not in bad}).values()]
        for name in self._columns.keys() & bad:
            row[self._columns[name]] = UNREADABLE
        unknown = [str(name) for name in features if name not in self._columns]
        return row, [self._unknown(name) for name in unknown[:UNKNOWN_NAMES_SHOWN]]

    def _unknown(self, name: str) -> Finding:
        name = shown_name(name)
        near = near_miss(name, self._names)
        cure = f"Did you mean {near}?" if near else "Check its name against the model's features."
        return {"feature": name, "code": "unknown_feature", "message": f"{name} is no feature of this model. {cure}"}


def shown_name(name: str) -> str:
    """A client's name for a field, made short and valid enough to repeat in an error."""
    return name[:NAME_LENGTH_SHOWN].encode(errors="replace").decode()


@lru_cache(maxsize=256)  # A batch repeats its misspelt name for every patient.
def near_miss(name: str, known: tuple[str, ...]) -> str | None:
    """The known name that was probably meant."""
    return names.near_miss(name, known)


def plain(features: Mapping[str, Any]) -> Mapping[str, Any]:
    """With Python's own scalars for NumPy's, whose booleans would otherwise pass as numbers."""
    if type(features) is dict and JSON_SCALARS.issuperset(map(type, features.values())):
        return features
    return {name: value.tolist() if isinstance(value, NUMPY_VALUES) else value for name, value in features.items()}


class _LevelIndices(dict[str, float]):
    """A level that is spelt as the model spells it is found at once. Any other text is folded first."""

    def __init__(self, feature: Feature) -> None:
        self._folded = dict.fromkeys(map(fold, feature.missing_codes), np.nan)
        self._folded |= {fold(level): index for index, level in enumerate(feature.levels)}
        self.update((level, self[level]) for level in feature.levels)

    def __missing__(self, text: str) -> float:
        return self._folded.get(fold(text), UNREADABLE)


def _field(feature: Feature) -> core_schema.TypedDictField:
    value: CoreSchema
    if feature.kind == "number":
        value = core_schema.float_schema(strict=True, allow_inf_nan=False)
    elif feature.kind == "boolean":
        value = core_schema.bool_schema(strict=True)
    else:
        index_of = _LevelIndices(feature).__getitem__
        value = core_schema.no_info_after_validator_function(index_of, core_schema.str_schema(strict=True))
    return core_schema.typed_dict_field(
        core_schema.with_default_schema(core_schema.nullable_schema(value), default=None)
    )


def _with_rules(schema: dict[str, Any], features: list[Feature]) -> dict[str, Any]:
    """Add to the types' JSON schema what `Rules` enforces after them."""
    for feature in features:
        shown, null = schema["properties"][feature.name]["anyOf"]
        if feature.limits:
            shown |= {"minimum": feature.limits[0], "maximum": feature.limits[1]}
        if feature.levels:
            shown |= {"enum": feature.levels}
        words = [feature.description, feature.unit and f"Unit: {feature.unit}"]
        schema["properties"][feature.name] = {
            **({"anyOf": [shown, null]} if feature.missing_share else shown),
            "description": ". ".join(text.rstrip(".") for text in words if text),
            "examples": [feature.decode(feature.typical)],
        }
    return schema | {"required": [feature.name for feature in features if not feature.missing_share]}
