"""Removing patient data: one patient's, or all that is too old."""

import time
from typing import Any

from sqlalchemy import Connection, delete, exists, select

from sevscore.observations.times import SECONDS_IN
from sevscore.store.schema import outcomes, records, stays
from sevscore.store.store import KEYS_PER_QUERY, Store


def erase_patient(store: Store, patient: str) -> tuple[int, int]:
    """Remove all that is stored under the key, and return the numbers of records and of outcomes."""
    with store.database.writing() as connection:
        tables = records, outcomes, stays
        counts = [connection.execute(delete(table).where(table.c.patient == patient)).rowcount for table in tables]
    return counts[0], counts[1]


def erase_id(store: Store, id: str) -> int:
    """Remove the records that have this `id` and no patient key, and return their number."""
    chosen = records.c.id == id
    erased = 0
    for within in store.ranges():
        with store.database.writing() as connection:
            erased += _remove(connection, within & chosen & records.c.patient.is_(None))
    return erased


def prune_some(store: Store, keep_days: int) -> int:
    """Remove some of the records that are too old, and return their number. Call it until that is 0.

    Each call is a short transaction, so that answers are not held up.
    """
    cutoff = time.time() - keep_days * SECONDS_IN["days"]
    oldest = select(records.c.number).where(records.c.recorded < cutoff).limit(KEYS_PER_QUERY)
    with store.database.writing() as connection:
        removed = _remove(connection, records.c.number.in_(oldest))
        if not removed:
            has_stay = exists().where(stays.c.patient == outcomes.c.patient)
            connection.execute(delete(outcomes).where(outcomes.c.recorded < cutoff, ~has_stay))
    return removed


def _remove(connection: Connection, chosen: Any) -> int:
    """Remove records, and the stays that are then left with none."""
    patients = connection.scalars(delete(records).where(chosen).returning(records.c.patient)).all()
    has_records = exists().where(records.c.patient == stays.c.patient)
    connection.execute(delete(stays).where(stays.c.patient.in_({*patients} - {None}), ~has_records))
    return len(patients)
