"""Each new answer's previous one: the patient's last score before its time, from the same model."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from sevscore.observations.times import EARLIEST
from sevscore.store.entries import Entry, timestamp
from sevscore.store.schema import records, stays


def _scored(table: Any) -> Any:
    of_patient = table.c.patient == stays.c.patient
    return of_patient & (table.c.model == bindparam("model")) & ~table.c.shadow & table.c.score.is_not(None)


_earlier = records.alias()
_last_before = (
    select(_earlier.c.time)
    .where(_scored(_earlier), _earlier.c.time < bindparam("earliest"))
    .order_by(_earlier.c.time.desc())
    .limit(1)
    .correlate(stays)
    .scalar_subquery()
)
# For each patient, this finds the last score before `earliest` and any after it. That is usually one row.
# The join is an outer one so that SQLite starts from the stays, and reads no more of a long history.
CANDIDATES = (
    select(stays.c.patient, records.c.time, records.c.version, records.c.score, records.c.category)
    .outerjoin_from(stays, records, _scored(records) & (records.c.time >= func.coalesce(_last_before, EARLIEST)))
    .where(stays.c.patient.in_(bindparam("patients", expanding=True)))
    .order_by(records.c.number)
)


def fill_previous(connection: Connection, entries: Sequence[Entry]) -> None:
    """Set `previous` in the answers that have that key. The entries have times, and are not yet stored."""
    by_model = defaultdict(list)
    for entry in entries:
        if entry.patient and not entry.shadow and "score" in entry.answer:
            by_model[entry.model].append(entry)
    for model, scored in by_model.items():
        if any("previous" in entry.answer for entry in scored):
            _fill(connection, model, scored)


def _fill(connection: Connection, model: str, entries: list[Any]) -> None:
    # Of the scores with one time, the last to arrive counts.
    courses: dict[str, dict[float, tuple[str, float, str]]] = {entry.patient: {} for entry in entries}
    wanted = {"model": model, "patients": [*courses], "earliest": min(entry.time for entry in entries)}
    for patient, time, version, score, category in connection.execute(CANDIDATES, wanted).all():
        if time is not None:
            courses[patient][time] = version, score, category
    for entry in entries:
        courses[entry.patient][entry.time] = entry.version, entry.answer["score"], entry.answer["category"]
    times = {patient: sorted(course) for patient, course in courses.items()}
    for entry in entries:
        place = bisect_left(times[entry.patient], entry.time)
        if place and "previous" in entry.answer:
            time = times[entry.patient][place - 1]
            version, score, category = courses[entry.patient][time]
            # Two versions' scores are on different scales.
            if version == entry.version:
                entry.answer["previous"] = {"time": timestamp(time), "score": score, "category": category}
