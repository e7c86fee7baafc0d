"""The one path by which every protocol's patients are scored, counted and recorded."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from math import isinf
from threading import get_ident
from typing import TYPE_CHECKING, Any, NamedTuple

from sevscore.arrays import Floats
from sevscore.errors import Finding, Refused
from sevscore.observations.patient import Summarised
from sevscore.scoring.assessment import Answer
from sevscore.scoring.model import Model, Results
from sevscore.scoring.rules import Faults
from sevscore.serving.registry import ServedModel
from sevscore.store.entries import Entry
from sevscore.store.keys import LONGEST_KEY

if TYPE_CHECKING:
    from sevscore.store.audit import Audit

PatientId = str | int | None
# A group of this many patients waits for no more.
FULL_GROUP = 24
UNREADABLE = "(unreadable)"


class Origin(NamedTuple):
    """Who asked, by which route, and when, in seconds since 1970."""

    request_id: str
    caller: str | None
    route: str
    time: float


class Stay(NamedTuple):
    """What a message says of the stay that it belongs to."""

    patient: str | None = None
    ward: str | None = None
    time: float | None = None
    """When the patient had these values, in seconds since 1970."""


NO_STAY = Stay()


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
    stay: Stay = NO_STAY
    wants_previous: bool = False
    """Whether the protocol's answer has a place for `previous`."""

    @property
    def key(self) -> str | None:
        return self.stay.patient


class Part(NamedTuple):
    """Some of a request's patients, scored together."""

    results: Results
    patients: Iterable[Patient]
    """They are drawn only if there is a store, and then in its thread."""
    keys: Sequence[str | None] = ()
    """Each patient's key. It may be empty if none has one."""
    answers: Sequence[Answer | Refused] | None = None
    """The answers that will be sent, if they are to be given their `previous`."""


Tapped = tuple[Iterable[Patient], Callable[[Future[None]], None]]
"""A part's patients, noted for a shadow as they are drawn, and what to call once their records are stored."""


@dataclass(slots=True)
class _Group:
    """The patients who reach one model within a few turns of the event loop."""

    patients: list[Patient] = field(default_factory=list)
    answers: list[Answer | Refused] | None = None
    recorded: asyncio.Future[None] | None = None


class Dispatcher:
    def __init__(self, audit: "Audit | None", tap: Callable[[Model, Model, Part], Tapped] | None = None) -> None:
        self._audit, self._tap = audit, tap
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
        if 1 < len(group.patients) < FULL_GROUP and group.answers is None:
            # Others are on their way, and it takes the loop two turns to read a request and start on it.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        if group.answers is None:
            self._groups.pop(key, None)
            results = score_patients(model, group.patients)
            answers = [*model.answers(results)]
            keys = [member.stay.patient for member in group.patients]
            group.recorded = self._count_and_record(model, Part(results, group.patients, keys, answers))
            group.answers = answers
        if group.recorded:
            await asyncio.shield(group.recorded)
        answer = group.answers[place]
        if isinstance(answer, Refused):
            raise answer
        return answer

    async def release(self, model: ServedModel, parts: Iterable[Part]) -> None:
        """Count and record the patients of a batch, a table or a tensor. Their answer may be sent once this returns."""
        for part in parts:
            if recorded := self._count_and_record(model, part):
                await recorded

    def _count_and_record(self, model: ServedModel, part: Part) -> asyncio.Future[None] | None:
        model.tally.add(part.results, part.keys)
        if not self._audit:
            return None
        answers = part.answers or model.answers(part.results)
        shadow = model.shadow
        patients, offer = self._tap(model, shadow, part) if self._tap and shadow else (part.patients, None)
        stored = self._audit.record(entries(model, patients, answers))
        if offer:
            # The shadow gets the patients before the answer leaves, since the service may stop right after it.
            stored.add_done_callback(offer)
        return asyncio.wrap_future(stored)


def entries(
    model: Model, patients: Iterable[Patient], answers: Iterable[Answer | Refused], shadow: bool = False
) -> Iterator[Entry]:
    """The patients' records. An answer that wants `previous` gets that key, and the store fills it in."""
    for patient, answer in zip(patients, answers, strict=True):
        request_id, caller, route, arrived = patient.origin
        key, ward, time = patient.stay
        recorded: Any = answer
        features = patient.features
        if isinstance(answer, Refused):
            recorded, features = {"errors": answer.errors}, _known_values(model, features)
        elif key and patient.wants_previous and not shadow:
            recorded["previous"] = None
        time = arrived if time is None else time
        yield Entry(
            request_id,
            caller,
            route,
            model.name,
            model.version,
            patient.id,
            features,
            recorded,
            time,
            key,
            ward,
            shadow,
        )


def score_patients(model: Model, patients: Sequence[Patient]) -> Results:
    faults: Faults = {}
    remarks: Faults = {}
    for row, patient in enumerate(patients):
        if patient.faults:
            faults[row] = [*patient.faults]
        if patient.summarised and patient.summarised.warnings:
            remarks[row] = patient.summarised.warnings
    return model.score_matrix(*model.reader.read_many([patient.features for patient in patients], faults), remarks)


def matrix_patients(
    model: Model, origin: Origin, values: Floats, ids: Sequence[PatientId] = (), stays: Sequence[Stay] = ()
) -> Iterator[Patient]:
    """The patients of a matrix of values, in which what could not be read shows as Infinity."""
    features = model.sidecar.features
    for place, row in enumerate(values):
        named = {f.name: x if isinf(x) else f.decode(x) for f, x in zip(features, row.tolist(), strict=True)}
        yield Patient(origin, ids[place] if ids else None, named, stay=stays[place] if stays else NO_STAY)


def _known_values(model: Model, given: Any) -> dict[str, Any]:
    """A refused message may hold anything, such as a name or a note. Only the model's own features are kept."""
    if not isinstance(given, dict):
        return {}
    names = [feature.name for feature in (*model.sidecar.features, *model.subjects)]
    return {name: given[name] if _is_a_value(given[name]) else UNREADABLE for name in names if name in given}


def _is_a_value(given: Any) -> bool:
    return len(given) <= LONGEST_KEY if isinstance(given, str) else not isinstance(given, dict | list)
