"""The store: adding to it, and reading it a page at a time."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import islice
from os import PathLike
from typing import Any

import orjson
from sqlalchemy import Connection, Row, Select, case, delete, func, insert, select

from sevscore.errors import InputError
from sevscore.store.database import Database, connect
from sevscore.store.entries import Entry, Outcome, StoreUnavailable, printable
from sevscore.store.previous import fill_previous
from sevscore.store.schema import outcomes, records, stays, used_tokens

# A service cannot commit to a file while a query runs, so a query reads only this many records.
RECORDS_PER_QUERY = 5_000
KEYS_PER_QUERY = 1_000
MOVED = ["patient", "time", "ward", "ward_time"]
TRIAL = Entry("trial", None, "", "", "", None, " " * 2**16, {}, 0)


class Store:
    """The records, stays and outcomes in a SQLite file or in PostgreSQL. Its methods raise `StoreUnavailable`."""

    def __init__(self, database: Database) -> None:
        self.database = database
        # These two are compiled once and run as text, since SQLAlchemy's work on each row would double their cost.
        columns = [name for name in records.c.keys() if name != "number"]  # noqa: SIM118 (it is no dict)
        self._add_records = str(insert(records).inline().compile(database.engine, column_keys=columns))
        self._move_stays = str(self._stays_upsert().compile(database.engine, column_keys=MOVED))

    def add(self, entries: Iterable[Entry], recorded: float | None = None) -> None:
        """Store the entries in one transaction. `recorded` is now, unless it is given."""
        now = time.time() if recorded is None else recorded
        timed = [entry._replace(time=now) if entry.time is None else entry for entry in entries]
        if not timed:
            return
        with self.database.writing() as connection:
            fill_previous(connection, timed)
            connection.exec_driver_sql(self._add_records, [_record(entry, now) for entry in timed])
            if moves := _moves(timed):
                connection.exec_driver_sql(self._move_stays, moves)

    def add_outcomes(self, given: Iterable[Outcome], caller: str | None = None) -> int:
        """Store the outcomes in one transaction, each in place of the patient's earlier one.

        Returns how many of the patients have never been scored, which suggests a wrong key.
        """
        # Writers that lock rows in the same order cannot deadlock.
        latest = sorted({outcome.patient: outcome for outcome in given}.values())
        origin = {"recorded": time.time(), "caller": caller}
        upsert = self.database.upsert(outcomes)
        replacing = upsert.on_conflict_do_update(index_elements=["patient"], set_=dict(upsert.excluded))
        with self.database.writing() as connection:
            if rows := [outcome._asdict() | origin for outcome in latest if outcome.outcome is not None]:
                connection.execute(replacing, rows)
            for some in _chunks(outcome.patient for outcome in latest if outcome.outcome is None):
                connection.execute(delete(outcomes).where(outcomes.c.patient.in_(some)))
            return _count_unknown(connection, [outcome.patient for outcome in latest])

    def discharge(self, patients: Iterable[str]) -> int:
        """Take the patients off their wards, and return how many of them have never been scored."""
        keys, now = sorted(set(patients)), time.time()
        # The clock that timed the last score may be a little ahead of ours.
        leave = stays.update().values(discharged=case((stays.c.time > now, stays.c.time), else_=now))
        with self.database.writing() as connection:
            for some in _chunks(keys):
                connection.execute(leave.where(stays.c.patient.in_(some)))
            return _count_unknown(connection, keys)

    def use_token(self, token: bytes, issued: float, forget_before: float) -> bool:
        """Note that a token is used, and say whether that is the first time."""
        note = self.database.upsert(used_tokens).values(token=token, issued=issued).on_conflict_do_nothing()
        with self.database.writing() as connection:
            connection.execute(delete(used_tokens).where(used_tokens.c.issued < forget_before))
            return connection.execute(note.returning(used_tokens.c.issued)).first() is not None

    def rows(self, query: Select[*tuple[Any, ...]], **parameters: Any) -> Sequence[Row[*tuple[Any, ...]]]:
        """The rows of a short query."""
        with self.database.reading() as connection:
            return connection.execute(query, parameters).all()

    def last_number(self) -> int:
        return int(self.rows(select(func.coalesce(func.max(records.c.number), 0)))[0][0])

    def pages(
        self, query: Select[*tuple[Any, ...]], last: int | None = None
    ) -> Iterator[Sequence[Row[*tuple[Any, ...]]]]:
        """Run a query of `records` on one range of their numbers after another, up to `last` or the present end."""
        for within in self.ranges(last):
            yield self.rows(query.where(within))

    def ranges(self, last: int | None = None) -> Iterator[Any]:
        """Conditions that part the records into pages. There is at least one."""
        last = self.last_number() if last is None else last
        first = self.rows(select(func.coalesce(func.min(records.c.number), 0)))[0][0]
        for start in range(min(first, last), last + 1, RECORDS_PER_QUERY):
            yield records.c.number.between(start, min(start + RECORDS_PER_QUERY - 1, last))

    def check(self, *, by_writing: bool) -> None:
        """Raise unless the database answers. If asked to, or if the disk is nearly full, try a large record too."""
        self.last_number()
        if by_writing or self.database.is_nearly_full():
            with self.database.writing() as connection:
                number = connection.scalar(insert(records).returning(records.c.number), _record(TRIAL, 0))
                connection.execute(delete(records).where(records.c.number == number))

    def close(self) -> None:
        self.database.close()

    def _stays_upsert(self) -> Any:
        """A message that arrives late moves neither the patient's time nor their ward."""
        upsert = self.database.upsert(stays)
        new, old = upsert.excluded, stays.c
        has_moved = new.ward_time >= func.coalesce(old.ward_time, new.ward_time)
        latest = {
            "time": case((new.time > old.time, new.time), else_=old.time),
            "ward": case((has_moved, new.ward), else_=old.ward),
            "ward_time": case((has_moved, new.ward_time), else_=old.ward_time),
        }
        return upsert.on_conflict_do_update(index_elements=["patient"], set_=latest)


@contextmanager
def open_store(address: str | PathLike[str], *, write: bool = False, create: bool = False) -> Iterator[Store]:
    """Open a store for a command. Every failure of the database becomes an `InputError`.

    Parameters
    ----------
    address
        A SQLite file, or a PostgreSQL URL.
    write
        Migrate a file of an older format in place. Otherwise a private copy of it is migrated and read.
    create
        Make the store if there is none. This implies `write`.
    """
    with closing(Store(connect(address, create=create, migrate=write or create))) as store:
        try:
            yield store
        except StoreUnavailable as error:
            raise InputError(f"Cannot use {store.database.name}: {error}. Check it, and try again.") from None


def _record(entry: Entry, recorded: float) -> dict[str, Any]:
    record = entry._asdict()
    record["recorded"] = recorded
    record["id"] = None if entry.id is None else printable(str(entry.id))
    record["score"], record["category"] = entry.answer.get("score"), entry.answer.get("category")
    record["features"] = _features_text(entry)
    record["answer"] = orjson.dumps(entry.answer).decode()
    return record


def _features_text(entry: Entry) -> str:
    # orjson is quicker, but would write a refused patient's NaN as null, and cannot write all that JSON can hold.
    if "score" in entry.answer:
        with suppress(orjson.JSONEncodeError):
            return orjson.dumps(entry.features).decode()
    return json.dumps(entry.features)


def _moves(entries: list[Any]) -> list[dict[str, Any]]:
    """Each patient's latest time and ward, in the order of their keys, so that replicas cannot deadlock."""
    moves: dict[str, dict[str, Any]] = {}
    live = [entry for entry in entries if entry.patient and not entry.shadow]
    for entry in sorted(live, key=lambda entry: (entry.patient, entry.time)):
        move = moves.setdefault(entry.patient, {"patient": entry.patient, "ward": None, "ward_time": None})
        move["time"] = entry.time
        if entry.ward:
            move["ward"], move["ward_time"] = entry.ward, entry.time
    return [*moves.values()]


def _count_unknown(connection: Connection, patients: list[str]) -> int:
    counts = (select(func.count()).where(stays.c.patient.in_(some)) for some in _chunks(patients))
    return len(patients) - sum(connection.execute(count).scalar_one() for count in counts)


def _chunks(keys: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(keys)
    while some := [*islice(remaining, KEYS_PER_QUERY)]:
        yield some
