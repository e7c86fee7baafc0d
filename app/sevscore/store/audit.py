"""The audit file: a SQLite record of each answer. It holds patient data.

It uses SQLite's rollback journal, so a committed record is in the file itself. A write-ahead log would stay behind when
the file is moved, and up to SQLite 3.51.2 it can lose commits between processes (sqlite.org/wal.html#walresetbug).
"""

import json
import logging
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import orjson

from sevscore.errors import InputError
from sevscore.logs import log

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"SEVS")
OWNER_ONLY = 0o600
SECONDS_TO_WAIT_FOR_LOCK = 10
# A commit takes at most this many entries from each request, so that a batch does not hold up single patients.
ENTRIES_PER_COMMIT = 500
# With fewer bytes free than this, the probe tries a write of `TRIAL_BYTES`.
LOW_SPACE, TRIAL_BYTES = 1 << 20, 1 << 16

SCHEMA = """CREATE TABLE answers (
    number INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    request_id TEXT NOT NULL,
    key_name TEXT,
    route TEXT NOT NULL,
    model TEXT NOT NULL,
    version TEXT NOT NULL,
    patient_id TEXT,
    input TEXT NOT NULL,
    result TEXT NOT NULL
)"""
INSERT = "INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)"


class Entry(NamedTuple):
    request_id: str
    key_name: str | None
    route: str
    model: str
    version: str
    patient_id: str | int | None
    features: Any
    result: Any
    """The answer, or `{"errors": [...]}` for a refusal."""


class NotRecorded(Exception):
    """Entries could not be stored, so their answer must be withheld."""


class _Job(NamedTuple):
    entries: Iterator[Entry]
    stored: Future[None]


class Audit:
    """Writes in one thread. Whatever arrives during a commit shares the next."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        try:
            _check_no_stray_journal(self._path)
            self._path.touch(OWNER_ONLY)
            self._database = sqlite3.connect(path, SECONDS_TO_WAIT_FOR_LOCK, check_same_thread=False)
            self._prepare()
            self._file = path.stat()
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"Cannot use {path} as the audit file: {_cause(error)}. Check --audit.") from None
        self._thread = ThreadPoolExecutor(1)
        self._lock = Lock()
        self._waiting: list[_Job] = []
        self._writing = self._closed = False
        self.problem: str | None = None
        """Why records cannot be stored at present. It never names a path."""

    def _prepare(self) -> None:
        database = self._database
        with database:
            database.execute("BEGIN IMMEDIATE")
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                database.execute(SCHEMA)
                database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        _check_format(database, self._path)
        self._path.chmod(OWNER_ONLY)
        # Setting the journal mode also moves the records of a write-ahead log into the file.
        # Without `secure_delete`, SQLite could skip writing the pages of the probe's trial.
        for pragma in "synchronous = EXTRA", "fullfsync = ON", "journal_mode = DELETE", "secure_delete = ON":
            database.execute(f"PRAGMA {pragma}")

    def record(self, entries: Iterable[Entry]) -> Future[None]:
        """The future is done once the entries are on disk, or fails with `NotRecorded`. It cannot be cancelled."""
        stored: Future[None] = Future()
        stored.set_running_or_notify_cancel()
        with self._lock:
            if self._closed:
                stored.set_exception(NotRecorded())
                return stored
            self._waiting.append(_Job(iter(entries), stored))
            if not self._writing:
                self._writing = True
                self._thread.submit(self._write_all)
        return stored

    def _write_all(self) -> None:
        unfinished: list[_Job] = []
        while True:
            with self._lock:
                group = unfinished + self._waiting
                self._waiting = []
                self._writing = bool(group)
            if not group:
                return
            unfinished = self._commit(group)

    def _commit(self, group: list[_Job]) -> list[_Job]:
        """Store some entries of each job in one transaction, and return the jobs that may have more."""
        time = timestamp(datetime.now(UTC))
        taken = []
        for job in group:
            try:
                taken.append((job, [_row(time, entry) for entry in islice(job.entries, ENTRIES_PER_COMMIT)]))
            except Exception as error:  # One request's fault must not fail the others.
                _fail([job], error)
        try:
            self._check_in_place()
            with self._database:
                self._database.executemany(INSERT, (row for _, rows in taken for row in rows))
        except Exception as error:  # Whatever it was, those who wait must hear of it.
            self.problem = _cause(error)
            _fail([job for job, _ in taken], error)
            return []
        if any(rows for _, rows in taken):
            self.problem = None
        for job, rows in taken:
            if len(rows) < ENTRIES_PER_COMMIT:
                job.stored.set_result(None)
        return [job for job, rows in taken if len(rows) == ENTRIES_PER_COMMIT]

    def _check_in_place(self) -> None:
        if not os.path.samestat(self._path.stat(), self._file):
            raise OSError(0, "The file was replaced")

    def probe(self) -> None:
        """Bring `problem` up to date, since a service that is not ready gets no requests that would."""
        with self._lock:
            if self._closed:
                return
            # While records are being written, their commits show any problem.
            trials = [] if self._writing else [self._thread.submit(self._try_writing)]
        wait(trials, timeout=1)

    def _try_writing(self) -> None:
        try:
            self._check_in_place()
            if self.problem or shutil.disk_usage(self._path.parent).free < LOW_SPACE:
                with self._database:
                    self._database.execute("BEGIN IMMEDIATE")
                    self._database.execute(f"CREATE TABLE trial AS SELECT zeroblob({TRIAL_BYTES})")
                    self._database.execute("DROP TABLE trial")
        except (sqlite3.Error, OSError) as error:
            self.problem = _cause(error)
        else:
            self.problem = None

    def close(self) -> None:
        """Store what is waiting, and refuse anything later."""
        with self._lock:
            self._closed = True
        self._thread.shutdown()
        self._database.close()


def _row(time: str, entry: Entry) -> tuple[Any, ...]:
    *origin, id, features, result = entry
    # The input goes through `json`, which can write whatever a refused patient held.
    return time, *origin, None if id is None else str(id), json.dumps(features), orjson.dumps(result).decode()


def _fail(jobs: list[_Job], error: Exception) -> None:
    for job in jobs:
        job.stored.set_exception(NotRecorded())
    log("audit record not stored", logging.ERROR, error, reason=_cause(error))


def _check_no_stray_journal(path: Path) -> None:
    """SQLite would delete the journal of a file that was moved after a crash, and that file needs it."""
    for suffix in "-journal", "-wal":
        journal = Path(f"{path}{suffix}")
        if journal.exists() and not path.exists() and journal.stat().st_size:
            raise InputError(
                f"{journal} belongs to an audit file that was moved, which is not whole without it. "
                f"Move it beside that file, under that file's name followed by {suffix}, and start again."
            )


def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds")


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Open an audit file. A service that writes to it waits for each query, so keep them short."""
    path.open("rb").close()  # SQLite would not say why it cannot.
    try:
        # After a crash, SQLite must write to undo the unfinished commit.
        address = f"{path.resolve().as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, 6 * SECONDS_TO_WAIT_FOR_LOCK, uri=True)) as database:
            _check_format(database, path)
            yield database
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot read {path}: {error}. Give a file that `sevscore serve --audit` wrote, in a writable folder."
        ) from None


def _check_format(database: sqlite3.Connection, path: Path) -> None:
    kind, version = database.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
    if kind != APPLICATION_ID:
        raise InputError(f"{path} is no audit file of sevscore. Give another path.")
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, and this sevscore knows {FORMAT_VERSION}. Upgrade it.")


def _cause(error: Exception) -> str:
    """The reason, in words that hold neither a path nor a patient's data."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) if isinstance(error, sqlite3.Error) else type(error).__name__
