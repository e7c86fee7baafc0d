"""The one path by which every protocol's patients are scored, counted and recorded."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import isinf
from threading import get_ident
from typing import Any, NamedTuple

from sevscore.arrays import Floats
from sevscore.errors import Finding, Refused
from sevscore.observations.patient import Summarised
from sevscore.scoring.assessment import Answer
from sevscore.scoring.model import Model, Results
from sevscore.scoring.rules import Faults
from sevscore.serving.registry import ServedModel
from sevscore.store.audit import Audit, Entry

PatientId = str | int | None


class Origin(NamedTuple):
    """Who asked, and by which route."""

    request_id: str
    key_name: str | None
    route: str


@dataclass(slots=True)
class Patient:
    origin: Origin
    id: PatientId
    features: Any
    """As they were sent."""
    faults: Sequence[Finding] = ()
    """Why the protocol could not read the patient, who is then refused."""
    summarised: Summarised | None = None
    """How the features came about, if they were worked out from a record or from observations."""


@dataclass(slots=True)
class _Group:
    """The patients who reach one model in one turn of the event loop."""

    patients: list[Patient] = field(default_factory=list)
    answers: list[Answer | Refused] | None = None
    recorded: asyncio.Future[None] | None = None


class Dispatcher:
    def __init__(self, audit: Audit | None) -> None:
        self._audit = audit
        self._groups: dict[tuple[ServedModel, int], _Group] = {}

    async def score(self, model: ServedModel, patient: Patient) -> Answer:
        """Score, count and record one patient. Raises `Refused`.

        One run of the model costs about the same for thirty patients as for one, so those who arrive together share
        it. Nobody waits for a timer.
        """
        key = model, get_ident()  # Each thread has an event loop, and so groups, of its own.
        group = self._groups.get(key) or self._groups.setdefault(key, _Group())
        place = len(group.patients)
        group.patients.append(patient)
        await asyncio.sleep(0)
        if group.answers is None:
            self._groups.pop(key, None)
            results = score_patients(model, group.patients)
            answers = [*model.answers(results)]
            group.recorded = self._count_and_record(model, results, group.patients, answers)
            group.answers = answers
        if group.recorded:
            await asyncio.shield(group.recorded)
        answer = group.answers[place]
        if isinstance(answer, Refused):
            raise answer
        return answer

    async def release(self, model: ServedModel, parts: Iterable[tuple[Results, Iterable[Patient]]]) -> None:
        """Count and record the patients of a batch, a table or a tensor. Their answer may be sent once this returns."""
        for results, patients in parts:
            if recorded := self._count_and_record(model, results, patients, model.answers(results)):
                await recorded

    def _count_and_record(
        self, model: ServedModel, results: Results, patients: Iterable[Patient], answers: Iterable[Answer | Refused]
    ) -> asyncio.Future[None] | None:
        """The patients and answers are drawn only if there is an audit file, and then in its thread."""
        model.tally.add(results)
        if not self._audit:
            return None
        entries = (
            Entry(*patient.origin, model.name, model.version, patient.id, patient.features, _as_recorded(answer))
            for patient, answer in zip(patients, answers, strict=True)
        )
        return asyncio.wrap_future(self._audit.record(entries))


def score_patients(model: Model, patients: Sequence[Patient]) -> Results:
    faults: Faults = {}
    remarks: Faults = {}
    for row, patient in enumerate(patients):
        if patient.faults:
            faults[row] = [*patient.faults]
        if patient.summarised and patient.summarised.warnings:
            remarks[row] = patient.summarised.warnings
    return model.score_matrix(*model.reader.read_many([patient.features for patient in patients], faults), remarks)


def matrix_patients(model: Model, origin: Origin, ids: Iterable[PatientId], values: Floats) -> Iterator[Patient]:
    """The patients of a matrix of values, in which what could not be read shows as Infinity."""
    features = model.sidecar.features
    for id, row in zip(ids, values, strict=False):
        named = {f.name: x if isinf(x) else f.decode(x) for f, x in zip(features, row.tolist(), strict=True)}
        yield Patient(origin, id, named)


def _as_recorded(answer: Answer | Refused) -> Any:
    return {"errors": answer.errors} if isinstance(answer, Refused) else answer
