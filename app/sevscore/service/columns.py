"""Many patients' JSON to a matrix, and their results to JSON, with no Python code run for the usual patient."""

from contextlib import suppress
from functools import lru_cache
from itertools import compress, repeat
from operator import itemgetter, mod
from typing import Any, cast

import numpy as np
import orjson
from pydantic import TypeAdapter
from pydantic_core import SchemaValidator, core_schema

from sevscore.arrays import Floats
from sevscore.assessment import Assessments
from sevscore.rules import Verdict
from sevscore.scorer import Scorer
from sevscore.service.messages import PatientId, read_patient, validate_patients

# Every number of an answer, in the order in which its JSON has them.
NUMBERS = ["score", "distance_to_threshold", "distance_to_worse", "percentile_in_category", "probabilities"]


class Columns:
    def __init__(self, scorer: Scorer) -> None:
        self._forms, rules = _forms(scorer), scorer.rules
        self._warnings = lru_cache(1024)(lambda codes: orjson.dumps(rules.findings([*codes]) + scorer.notices))
        self._notices = orjson.dumps(scorer.notices)
        features = TypeAdapter(scorer.reader.type)
        self._are_features = features.validator.isinstance_python
        # The reader's own schema for each feature, applied to a column: twice as fast as row by row.
        fields = cast(core_schema.TypedDictSchema, features.core_schema)["fields"]
        self._columns = {
            name: SchemaValidator(core_schema.list_schema(field["schema"], fail_fast=True))
            for name, field in fields.items()
        }

    def read(self, patients: list[Any], may_repeat: bool) -> tuple[list[int], list[PatientId], Floats]:
        """The positions of those who do not validate, and the ids and values of the others."""
        if not may_repeat:
            with suppress(ValueError):
                return [], *self._read_valid(patients)
        valid = [not errors and self._are_features(features) for _, features, errors in map(read_patient, patients)]
        return [at for at, fine in enumerate(valid) if not fine], *self._read_valid([*compress(patients, valid)])

    def _read_valid(self, patients: list[Any]) -> tuple[list[PatientId], Floats]:
        features = [*map(itemgetter("features"), validate_patients(patients))]
        if not set().union(*features) <= self._columns.keys():
            raise ValueError("a name is no feature")
        values = np.empty((len(patients), len(self._columns)))
        for column, (name, validator) in zip(values.T, self._columns.items(), strict=True):
            column[:] = validator.validate_python([*map(dict.get, features, repeat(name))])
        return [*map(dict.get, patients, repeat("id"))], values

    def write(self, ids: list[PatientId], assessed: Assessments, verdict: Verdict | None) -> list[bytes]:
        """Each patient's JSON. That of a refused one means nothing."""
        numbers = np.column_stack([getattr(assessed, name) for name in NUMBERS])
        texts = iter(orjson.dumps(numbers.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b","))
        warnings = [self._notices] * len(ids)
        if verdict:
            for row in np.flatnonzero(verdict.codes.any(axis=1) & ~verdict.refused).tolist():
                warnings[row] = self._warnings(verdict.codes[row].tobytes())
        fillings = zip(map(orjson.dumps, ids), *[texts] * numbers.shape[1], warnings, strict=False)
        return [*map(mod, self._forms[assessed.side].tolist(), fillings)]


def _forms(scorer: Scorer) -> np.ndarray[Any, Any]:
    """For each side of each threshold, the JSON of an answer there, with `%b` for what varies."""
    blank = orjson.Fragment(b"\0")  # No JSON text holds this byte.
    sides = np.arange(2 * len(scorer.sidecar.thresholds))
    blanks = np.full(len(sides), blank)
    varying: dict[str, Any] = dict.fromkeys(NUMBERS, blanks)
    varying["probabilities"] = np.full((len(sides), len(scorer.sidecar.categories)), blank)
    answers = scorer.scale.answers(Assessments(category=(sides + 1) // 2, side=sides, **varying))
    texts = [orjson.dumps({"id": blank, **answer, "warnings": blank}) for answer in answers]
    return np.array([text.replace(b"%", b"%%").replace(b"\0", b"%b") for text in texts], object)
