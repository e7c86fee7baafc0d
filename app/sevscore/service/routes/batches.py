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

Piece = tuple[list[PatientId], Part]


async def score_json(context: Context, model: ServedModel) -> Response:
    body = await context.body()
    plain = read_plain_batch(body)
    given = plain.features if plain else await _read_any_batch(body)
    context.check_batch_size(model, len(given))
    step = STAYS_A_TURN if model.sidecar.observed else max(1, VALUES_A_TURN // len(model.typical))
    pieces, texts, size = [], [], 0
    for start in range(0, len(given), step):
        if start:
            await asyncio.sleep(0)
        some = slice(start, start + step)
        ids, part = (
            _score_plain(context, model, plain.ids[some], given[some]) if plain else _score(context, model, given[some])
        )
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


def _score_plain(context: Context, model: ServedModel, ids: list[PatientId], features: list[Any]) -> Piece:
    """These become `Patient`s only if they are recorded."""
    results = model.score_matrix(*model.reader.read_many(features))
    return ids, Part(results, map(Patient, repeat(context.origin), ids, features))


def _score(context: Context, model: ServedModel, given: list[Any]) -> Piece:
    origin, service = context.origin, context.service
    patients = [read_patient(model, origin, body, service.settings.zone) for body in given]
    results, keys = score_patients(model, patients), [patient.key for patient in patients]
    answers = [*model.answers(results)] if service.audit and any(keys) else None
    return [patient.id for patient in patients], Part(results, patients, keys, answers)


def _as_json(model: ServedModel, ids: list[PatientId], part: Part) -> bytes:
    # The answers that are recorded are copied, so that they do not gain an id.
    entries: list[Any] = [*(map(copy, part.answers) if part.answers else model.answers(part.results))]
    for place, entry in enumerate(entries):
        if isinstance(entry, Refused):
            entries[place] = {"id": ids[place], "error": problem_details(ApiError.of("patient_refused", entry.errors))}
        else:
            entry["id"] = ids[place]  # A copy with the id in front would cost a tenth of the batch's time.
    return orjson.dumps(entries)
