"""Scoring the live models' patients with their shadows, once the live answers are recorded.

No request waits for any of this. The work is done in one thread, which mostly rests, and what it cannot keep up with
is dropped and counted.
"""

import logging
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from threading import Event, Lock
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from sevscore.errors import Refused
from sevscore.logs import log
from sevscore.observations.handover import hand_over
from sevscore.observations.patient import Summarised
from sevscore.scoring.model import Model
from sevscore.serving.dispatcher import Part, Patient, Tapped, entries, score_patients
from sevscore.serving.metrics import SHADOWED

if TYPE_CHECKING:
    from sevscore.store.audit import Audit

MOST_WAITING = 10_000
# This many readings take about as much memory as a patient, and so count as one.
READINGS_PER_PATIENT = 25
PATIENTS_PER_TURN = 200
# Python runs one thread at a time, so the shadows' work would otherwise be taken from the requests.
REST_PER_SECOND_OF_WORK = 9
SHORTEST_REST, LONGEST_REST = 0.1, 5
SECONDS_TO_FINISH = 2


class _Waiting(NamedTuple):
    live: Model
    shadow: Model
    patient: Patient
    size: int


class Shadows:
    def __init__(self, audit: "Audit") -> None:
        self._audit = audit
        self._thread = ThreadPoolExecutor(1, "sevscore-shadows")
        self._lock = Lock()
        self._waiting: deque[_Waiting] = deque()
        self._size = 0
        self._working = False
        self._closing = Event()

    def tap(self, live: Model, shadow: Model, part: Part) -> Tapped:
        """Follow some patients of the live model. The shadow gets them only if their live records are stored."""
        noted: list[Patient] = []
        assessed, verdict = part.results
        faults = verdict.faults if verdict else {}

        def note() -> Iterator[Patient]:
            for row, patient in enumerate(part.patients):
                if row < MOST_WAITING:
                    # A row that could not be read is refused by every model.
                    noted.append(replace(patient, faults=faults[row]) if row in faults else patient)
                yield patient

        def offer(recorded: Future[None]) -> None:
            if not recorded.exception():
                admitted = self._admit(live, shadow, noted)
                _count(shadow, "dropped", len(assessed.score) - admitted)

        return note(), offer

    def close(self) -> None:
        """Work off what is waiting, for a short while, and drop the rest."""
        with self._lock:
            self._closing.set()
        self._thread.shutdown()
        deadline = monotonic() + SECONDS_TO_FINISH
        while turn := self._take():
            if monotonic() < deadline:
                self._score(turn)
            else:
                for waiting in turn:
                    _count(waiting.shadow, "dropped", 1)

    def _admit(self, live: Model, shadow: Model, patients: list[Patient]) -> int:
        """Let the patients wait while there is room, and return how many do."""
        admitted = 0
        with self._lock:
            if self._closing.is_set():
                return 0
            for patient in patients:
                size = _size(patient)
                if self._size + size > MOST_WAITING:
                    break
                self._waiting.append(_Waiting(live, shadow, patient, size))
                self._size += size
                admitted += 1
            if admitted and not self._working:
                self._working = True
                self._thread.submit(self._work)
        return admitted

    def _work(self) -> None:
        rest = SHORTEST_REST
        while not self._closing.wait(rest) and (turn := self._take()):
            started = monotonic()
            self._score(turn)
            rest = min(max(REST_PER_SECOND_OF_WORK * (monotonic() - started), SHORTEST_REST), LONGEST_REST)

    def _take(self) -> list[_Waiting]:
        turn: list[_Waiting] = []
        with self._lock:
            size_after = self._size - PATIENTS_PER_TURN
            while self._waiting and self._size > size_after:
                turn.append(self._waiting.popleft())
                self._size -= turn[-1].size
            self._working = bool(turn)
        return turn

    def _score(self, turn: list[_Waiting]) -> None:
        groups = defaultdict(list)
        for waiting in turn:
            groups[waiting.live, waiting.shadow].append(waiting.patient)
        for (live, shadow), given in groups.items():
            try:
                patients = [_for_shadow(live, shadow, patient) for patient in given]
                answers = shadow.answers(score_patients(shadow, patients))
                self._audit.record([*entries(shadow, patients, answers, shadow=True)]).result()
            except Exception as error:  # Whatever is wrong with a shadow, the service goes on.
                log("shadow failed", logging.ERROR, error, model=shadow.name, version=shadow.version)
                _count(shadow, "failed", len(given))
            else:
                _count(shadow, "recorded", len(given))


def _for_shadow(live: Model, shadow: Model, patient: Patient) -> Patient:
    if patient.faults:
        return patient
    try:
        summarised = hand_over(live, shadow, patient.summarised or Summarised(patient.features))
    except Refused as refused:
        return replace(patient, faults=refused.errors, summarised=None)
    return replace(patient, features=summarised.features, summarised=summarised)


def _size(patient: Patient) -> int:
    if not (patient.summarised and patient.summarised.source):
        return 1
    _, readings, _ = patient.summarised.source
    return 1 + len(readings.value) // READINGS_PER_PATIENT


def _count(shadow: Model, result: str, patients: int) -> None:
    SHADOWED.labels(shadow.name, shadow.version, result).inc(patients)
