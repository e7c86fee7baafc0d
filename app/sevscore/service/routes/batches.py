"""JSON bodies of /score/batch. They are scored a piece at a time, so that other requests get their turn."""

import asyncio
from itertools import repeat
from typing import Any

import orjson
from fastapi import Response

from sevscore.errors import Refused
from sevscore.service import documents
from sevscore.service.context import Context
from sevscore.service.messages import read_batch, read_patients
from sevscore.service.responses import ApiError, json_response, problem_details
from sevscore.serving.dispatcher import Patient, PatientId
from sevscore.serving.registry import ServedModel

# This many values take two or three milliseconds.
VALUES_A_TURN = 8000
# The answer may be this many times the body's limit. A refusal can be a thousand times longer than its patient.
ANSWER_PER_BYTE = 16


async def score_json(context: Context, model: ServedModel) -> Response:
    try:
        document, repeating = await documents.parse(await context.body())
    except ApiError as error:
        if error.code != "invalid_json":
            raise
        raise ApiError(400, error.code, f"{error.detail} For a table, send Content-Type: text/csv.") from None
    given = read_batch(document)
    context.check_batch_size(model, len(given))
    step = max(1, VALUES_A_TURN // len(model.typical))
    parts, texts, size = [], [], 0
    for start in range(0, len(given), step):
        if start:
            await asyncio.sleep(0)
        ids, features, faults = read_patients(context.origin, given[start : start + step], may_repeat=bool(repeating))
        results = model.score_matrix(*model.reader.read_many(features, faults))
        parts.append((results, map(Patient, repeat(context.origin), ids, features)))
        texts.append(orjson.dumps([*map(_entry, ids, model.answers(results))]))
        size += len(texts[-1])
        if size > ANSWER_PER_BYTE * context.service.settings.max_body:
            detail = "The answer would be too long, as when most patients are refused. Send a few, to see why."
            raise ApiError(413, "batch_too_large", detail)
    await context.service.dispatcher.release(model, parts)
    # Without their brackets, the pieces make one list.
    return json_response({"model": model.id, "results": [orjson.Fragment(text[1:-1]) for text in texts]})


def _entry(id: PatientId, answer: Any) -> Any:
    if isinstance(answer, Refused):
        return {"id": id, "error": problem_details(ApiError.of("patient_refused", answer.errors))}
    answer["id"] = id  # A copy with the id in front would cost a tenth of the batch's time.
    return answer
