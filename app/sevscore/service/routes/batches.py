"""JSON bodies of /score/batch. They are scored a piece at a time, so that other requests get their turn."""

import asyncio
from copy import copy
from itertools import repeat
from typing import Any

import orjson
from fastapi import Response

from sevscore.errors import Refused
from sevscore.service import documents
from sevscore.service.context import Context
from sevscore.service.messages import read_batch, read_patient, read_plain_batch
from sevscore.service.responses import ApiError, json_response, problem_details
from sevscore.serving.dispatcher import Part, Patient, PatientId, score_patients
from sevscore.serving.registry import ServedModel

# This many values take two or three milliseconds.
VALUES_A_TURN = 8000
STAYS_A_TURN = 4
# The answer may be this many times the body's limit. A refusal can be a thousand times longer than its patient.
ANSWER_PER_BYTE = 16


async def score_json(context: Context, model: ServedModel) -> Response:
    body = await context.body()
    plain = read_plain_batch(body)
    given = plain or await _read_any_batch(body)
    context.check_batch_size(model, len(given))
    step = STAYS_A_TURN if model.sidecar.observed else max(1, VALUES_A_TURN // len(model.typical))
    pieces, texts, size = [], [], 0
    for start in range(0, len(given), step):
        if start:
            await asyncio.sleep(0)
        ids, part = _score(context, model, given[start : start + step], bool(plain))
        pieces.append((ids, part))
        texts.append(_as_json(model, ids, part))
        size += len(texts[-1])
        if size > ANSWER_PER_BYTE * context.service.settings.max_body:
            detail = "The answer would be too long, as when most patients are refused. Send a few, to see why."
            raise ApiError(413, "batch_too_large", detail)
    await context.service.dispatcher.release(model, [part for _, part in pieces])
    for place, (ids, part) in enumerate(pieces):
        if part.answers:  # The store has now given these their `previous`.
            await asyncio.sleep(0)
            texts[place] = _as_json(model, ids, part)
    # Without their brackets, the pieces make one list.
    return json_response({"model": model.id, "results": [orjson.Fragment(text[1:-1]) for text in texts]})


async def _read_any_batch(body: bytes) -> list[Any]:
    try:
        document, _ = await documents.parse(body)
    except ApiError as error:
        raise ApiError(400, error.code, f"{error.detail} For a table, send Content-Type: text/csv.") from None
    return read_batch(document)


def _score(context: Context, model: ServedModel, given: list[Any], are_plain: bool) -> tuple[list[PatientId], Part]:
    origin, service = context.origin, context.service
    if are_plain:
        # They become `Patient`s only if they are recorded.
        ids, features = [body.get("id") for body in given], [body["features"] for body in given]
        results = model.score_matrix(*model.reader.read_many(features))
        return ids, Part(results, map(Patient, repeat(origin), ids, features))
    patients = [read_patient(model, origin, body, service.settings.zone) for body in given]
    results, keys = score_patients(model, patients), [patient.key for patient in patients]
    answers = [*model.answers(results)] if service.audit and any(keys) else None
    return [patient.id for patient in patients], Part(results, patients, keys, answers)


def _as_json(model: ServedModel, ids: list[PatientId], part: Part) -> bytes:
    # The answers that are recorded are copied, so that they do not gain an id.
    answers = map(copy, part.answers) if part.answers else model.answers(part.results)
    return orjson.dumps([*map(_entry, ids, answers)])


def _entry(id: PatientId, answer: Any) -> Any:
    if isinstance(answer, Refused):
        return {"id": id, "error": problem_details(ApiError.of("patient_refused", answer.errors))}
    answer["id"] = id  # A copy with the id in front would cost a tenth of the batch's time.
    return answer
