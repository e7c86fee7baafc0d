"""A patient's scores, and a ward's patients. A shadow's records are never among them."""

from collections import defaultdict
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, or_, select

from sevscore.store.schema import outcomes, records, stays
from sevscore.store.store import Store

Record = Any
"""A row of `records`, with its columns as attributes."""


class Occupant(NamedTuple):
    patient: str
    time: float
    """The time of the patient's latest record, from any model."""
    latest: Record | None
    """The model's latest answer or refusal."""
    course: list[tuple[float, float, str]]
    """The time, score and category of each score of the version that gave `latest`, oldest first."""


def _came_before_the_latest_score(time: Any) -> Any:
    return or_(time.is_(None), time < stays.c.time)


# A patient who is scored again after a discharge or an outcome is back: nobody who is being scored may be hidden.
_PRESENT = (
    select(stays.c.patient, stays.c.time)
    .outerjoin_from(stays, outcomes, outcomes.c.patient == stays.c.patient)
    .where(
        stays.c.time >= bindparam("since"),
        _came_before_the_latest_score(stays.c.discharged),
        _came_before_the_latest_score(outcomes.c.recorded),
        _came_before_the_latest_score(outcomes.c.time),
    )
)
_IN_WARD = _PRESENT.where(stays.c.ward == bindparam("ward"))
_WARDS = _PRESENT.with_only_columns(stays.c.ward, func.count()).where(stays.c.ward.is_not(None)).group_by(stays.c.ward)
_LIVE = select(records).where(~records.c.shadow).order_by(records.c.time, records.c.number)
_COURSES = _LIVE.with_only_columns(*records.c["patient", "time", "number", "version", "score", "category"]).where(
    records.c.patient.in_(_IN_WARD.with_only_columns(stays.c.patient)),
    records.c.time >= bindparam("since"),
    records.c.model == bindparam("model"),
)
_HISTORY = _LIVE.where(records.c.patient == bindparam("patient"), records.c.score.is_not(None))
_BY_NUMBER = select(records).where(records.c.number.in_(bindparam("numbers", expanding=True)))


def scores_of(store: Store, patient: str) -> list[Record]:
    """The patient's scores from every model, oldest first."""
    found = store.rows(_HISTORY, patient=patient)
    # Of a model's scores for one time, the last to arrive counts.
    return [*{(record.time, record.model): record for record in found}.values()]


def wards(store: Store, since: float) -> dict[str, int]:
    """How many patients each ward has. Those with no record from `since` on have left."""
    return dict(sorted((ward, patients) for ward, patients in store.rows(_WARDS, since=since)))


def occupants(store: Store, ward: str, model: str, since: float) -> list[Occupant]:
    """The ward's patients, with what the model has said of them from `since` on."""
    present = store.rows(_IN_WARD, ward=ward, since=since)
    courses: dict[tuple[str, str], dict[float, tuple[float, float, str]]] = defaultdict(dict)
    numbers = {}
    # Each record overwrites what came before it: a score for the same time, and the patient's latest number.
    found = store.rows(_COURSES, ward=ward, since=since, model=model)
    for patient, time, number, version, score, category in found:
        numbers[patient] = number
        if score is not None:
            courses[patient, version][time] = time, score, category
    latest = {record.patient: record for record in store.rows(_BY_NUMBER, numbers=[*numbers.values()])}
    course = {patient: [*courses[patient, record.version].values()] for patient, record in latest.items()}
    return [Occupant(patient, time, latest.get(patient), course.get(patient, [])) for patient, time in present]
