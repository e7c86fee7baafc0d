"""JSON bodies of /score/batch, worked through a piece at a time, so that other requests get their turn."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import Any, cast

import numpy as np
import orjson

from sevscore.assessment import Assessments
from sevscore.errors import Refused
from sevscore.rules import Verdict
from sevscore.service import documents
from sevscore.service.audit import Entry
from sevscore.service.calls import Call
from sevscore.service.messages import PatientId, read_batch, read_patient
from sevscore.service.models import Model
from sevscore.service.replies import Failure, Reply, problem_details

# Each takes about a millisecond.
BYTES_A_TURN = 64 * 1024
VALUES_A_TURN = 4000
# A refusal can be a thousand times longer than its patient.
ANSWER_PER_BYTE = 16

OPENING = re.compile(rb'[ \t\r\n]*\{[ \t\r\n]*"patients"[ \t\r\n]*:[ \t\r\n]*\[')
BETWEEN_OBJECTS = re.compile(rb"\}[ \t\r\n]*(,)[ \t\r\n]*\{")


@dataclass(slots=True)
class Piece:
    text: bytes
    assessed: Assessments
    verdict: Verdict | None
    unread: list[Refused]


async def score_json(call: Call, model: Model) -> Reply:
    pieces: list[Piece] = []
    patients: list[Any] = []
    step, count, size = max(1, VALUES_A_TURN // len(model.typical)), 0, 0
    async for some, may_repeat in _parsed(await call.body()):
        call.check_batch_size(model, count := count + len(some))
        for start in range(0, len(some), step):
            if pieces:
                await asyncio.sleep(0)
            pieces.append(piece := _score(model, some[start : start + step], may_repeat))
            if (size := size + len(piece.text)) > ANSWER_PER_BYTE * call.service.settings.max_body:
                detail = "The answer would be too long, as when most patients are refused. Send a few, to see why."
                raise Failure(413, "batch_too_large", detail)
        if call.service.audit:
            patients += some
    for piece in pieces:
        model.tally.add_matrix(piece.assessed, piece.verdict)
        model.tally.add(piece.unread)
    await call.record(model, _entries(patients, pieces))
    results = b",".join(piece.text for piece in pieces)
    return Reply(b"".join([b'{"model":', orjson.dumps(model.id), b',"results":[', results, b"]}"]))


async def _parsed(body: bytes) -> AsyncIterator[tuple[list[Any], bool]]:
    """The patients, some at a time, and whether any of those may repeat a key.

    The text is cut where one object seems to follow another. Text that starts at a patient is valid JSON up to such a
    cut only if the cut does lie between two patients; from the first that does not, the whole body is parsed.
    """
    done = 0
    if opening := OPENING.match(body):
        start = opening.end()
        while cut := BETWEEN_OBJECTS.search(body, start + BYTES_A_TURN):
            if (patients := _plainly(b'{"patients":[%b]}' % body[start : cut.start(1)])) is None:
                break
            yield patients, False
            start, done = cut.end(1), done + len(patients)
        else:
            if (patients := _plainly(b'{"patients":[' + body[start:])) is not None:
                yield patients, False
                return
    try:
        document, repeating = await documents.parse(body)
    except Failure as failure:
        raise Failure(400, failure.code, f"{failure.detail} For a table, send Content-Type: text/csv.") from None
    yield read_batch(document)[done:], bool(repeating)


def _plainly(text: bytes) -> list[Any] | None:
    """The patients, if the text is valid and repeats no key."""
    with suppress(ValueError, TypeError, KeyError):
        if len(text) <= documents.LARGEST_IN_ONE_GO:
            patients: list[Any] = orjson.loads(text)["patients"]
            objects = chain(patients, map(itemgetter("features"), patients))
            # Each key brings a colon, so with none to spare no key was lost. That saves a third of the parsing.
            if text.count(b":") == 1 + sum(map(dict.__len__, objects)):
                return patients
    document = documents.parse_at_once(text)
    return document["patients"] if document and len(document) == 1 else None


def _score(model: Model, patients: list[Any], may_repeat: bool) -> Piece:
    bad, ids, values = model.columns.read(patients, may_repeat)
    assessed, verdict = model.score_matrix(values)
    texts = model.columns.write(ids, assessed, verdict)
    if verdict:
        for row in np.flatnonzero(verdict.refused).tolist():
            texts[row] = _refusal(ids[row], Refused(model.rules.findings(verdict.codes[row].tolist())))
    read = [read_patient(patients[at]) for at in bad]
    judged = iter(model.score_many([features for _, features, errors in read if not errors]) if read else ())
    unread = [Refused(errors) if errors else cast(Refused, next(judged)) for *_, errors in read]
    for at, (id, *_), refusal in zip(bad, read, unread, strict=True):
        texts.insert(at, _refusal(id, refusal))
    return Piece(b",".join(texts), assessed, verdict, unread)


def _refusal(id: PatientId, refusal: Refused) -> bytes:
    return orjson.dumps({"id": id, "error": problem_details(Failure.of("patient_refused", refusal.errors))})


def _entries(patients: list[Any], pieces: list[Piece]) -> Iterator[Entry]:
    """What is recorded is what is sent."""
    results = (result for piece in pieces for result in orjson.loads(b"[%b]" % piece.text))
    for patient, result in zip(patients, results, strict=True):
        id = result.pop("id")
        yield id, read_patient(patient)[1], {"errors": result["error"]["errors"]} if "error" in result else result
