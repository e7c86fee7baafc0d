"""The audit file: a SQLite record of each answer. It holds patient data."""

import json
import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from sevscore.errors import InputError
from sevscore.logs import log

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"SEVS")
OWNER_ONLY = 0o600
SECONDS_TO_WAIT_FOR_LOCK = 10
ENTRIES_A_COMMIT = 500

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


class Audit:
    """Writes in one thread. Whatever arrives during a commit shares the next."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, OWNER_ONLY))
            self._database = sqlite3.connect(path, SECONDS_TO_WAIT_FOR_LOCK, check_same_thread=False)
            self._prepare()
            self._file = path.stat()
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"Cannot use {path} as the audit file: {_cause(error)}. Check --audit.") from None
        self._thread = ThreadPoolExecutor(1)
        self.problem: str | None = None
        """Why records cannot be stored at present."""

    def _prepare(self) -> None:
        database = self._database
        with database:
            database.execute("BEGIN IMMEDIATE")
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                database.execute(SCHEMA)
                database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        _check_format(database, self._path)
        real = self._path.resolve()
        for path in real, Path(f"{real}-wal"), Path(f"{real}-shm"):
            if path.exists():
                path.chmod(OWNER_ONLY)
        for pragma in "journal_mode = WAL", "synchronous = FULL", "fullfsync = ON":
            database.execute(f"PRAGMA {pragma}")

    def record(self, entries: Iterable[Entry]) -> Future[None]:
        """The future is done once the entries are on disk, or fails with `NotRecorded`."""
        return self._thread.submit(self._commit, entries)

    def _commit(self, entries: Iterable[Entry]) -> None:
        time = timestamp(datetime.now(UTC))
        # The input goes through `json`, which can write whatever a refused patient held.
        rows = (
            (time, *origin, None if id is None else str(id), json.dumps(features), orjson.dumps(result).decode())
            for *origin, id, features, result in entries
        )
        try:
            if not os.path.samestat(self._path.stat(), self._file):
                raise OSError(0, "The file was replaced")
            with self._database:
                self._database.executemany("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        except Exception as error:  # Whatever it was, those who wait must hear of it.
            self.problem = _cause(error)
            log("audit record not stored", logging.ERROR, error, reason=self.problem)
            raise NotRecorded from None
        self.problem = None

    def probe(self) -> None:
        """Bring `problem` up to date."""
        self.record([]).exception()

    def close(self) -> None:
        self._thread.shutdown()
        self._database.close()


def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds")


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One snapshot of an audit file, which a service may be writing to."""
    path.open("rb").close()  # SQLite would not say why it cannot.
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.execute("BEGIN")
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


def _cause(error: Exception) -> str | None:
    if isinstance(error, OSError):
        return error.strerror
    return str(error) if isinstance(error, sqlite3.Error) else None
