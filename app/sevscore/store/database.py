"""What differs between SQLite and PostgreSQL: connecting, locking, and knowing the format.

A file uses SQLite's rollback journal, so a committed record is in the file itself. A write-ahead log would stay behind
when the file is moved, and up to SQLite 3.51.2 it can lose commits between processes (sqlite.org/wal.html#walresetbug).
"""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

from sqlalchemy import Connection, Engine, QueuePool, Table, create_engine, event, func, inspect, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from sevscore.errors import InputError
from sevscore.store.entries import StoreUnavailable

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"SEVS")
VERSION_TABLE = "sevscore_format"
OWNER_ONLY = 0o600
SECONDS_TO_WAIT = 10
# With fewer bytes free than this, a file may be unable to take the next record.
LOW_SPACE = 1 << 20
# `secure_delete` overwrites what is erased.
PRAGMAS = ["synchronous = EXTRA", "fullfsync = ON", "secure_delete = ON"]
# With these, a server that has vanished from the network is noticed in seconds. The URL may set others.
LIBPQ_DEFAULTS = {
    "connect_timeout": "5",
    "tcp_user_timeout": str(1000 * SECONDS_TO_WAIT),
    "keepalives_idle": "5",
    "keepalives_interval": "1",
    "application_name": "sevscore",
}


class Database:
    """An open database of the present format. Threads may share it."""

    engine: Engine
    name: str
    """How a message to the operator names it. It holds no password."""
    _turn: AbstractContextManager[object] = nullcontext()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Raises `StoreUnavailable`. A service that writes to a file waits for each query, so keep them short."""
        try:
            self._check_in_place()
            with self._turn, self.engine.connect() as connection:
                yield connection
        except (SQLAlchemyError, OSError) as error:
            raise StoreUnavailable(cause(error)) from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction, which is durable once the block has ended. Raises `StoreUnavailable`."""
        with self.reading() as connection, connection.begin():
            self._begin(connection)
            yield connection

    def upsert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that can say what happens on a conflict, which both databases spell alike."""
        return sqlite.insert(table) if self.engine.name == "sqlite" else postgresql.insert(table)

    def is_nearly_full(self) -> bool:
        return False

    def close(self) -> None:
        self.engine.dispose()

    def _check_in_place(self) -> None:
        """Raise `OSError` if what is written would not be found again."""

    def _begin(self, connection: Connection) -> None:
        """Take any lock that a writer needs from the start."""

    def _check_not_newer(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.name} has format version {version}, and this sevscore knows {FORMAT_VERSION}. Upgrade it."
            )


class File(Database):
    def __init__(self, path: Path, *, create: bool, migrate: bool) -> None:
        self.name, self._path = str(path), path.resolve()
        # SQLite makes a thread that finds the file locked sleep and try again, and under load it would wait long.
        self._turn = Lock()
        self._copy: TemporaryDirectory[str] | None = None
        if create:
            _check_no_stray_journal(self._path)
            self._path.touch(OWNER_ONLY)
        self._path.open("rb").close()  # SQLite would not say why it cannot.
        with closing(self._connect()) as connection:
            version = self._version(connection, may_be_empty=create)
            if create:
                self._path.chmod(OWNER_ONLY)
                # This also moves the records of a write-ahead log into the file.
                connection.execute("PRAGMA journal_mode = DELETE")
            if version < FORMAT_VERSION and not migrate:
                self._use_copy(connection)
        self._file = self._path.stat()
        self.engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, paramstyle="named", hide_parameters=True
        )
        if version < FORMAT_VERSION:
            with self.writing() as transaction:
                _migrate(transaction)
                transaction.exec_driver_sql(f"PRAGMA application_id = {APPLICATION_ID}")
                transaction.exec_driver_sql(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _connect(self) -> sqlite3.Connection:
        # Even a reader must be able to write, to undo a commit that a crash left unfinished.
        address = f"{self._path.as_uri()}?mode=rw"
        connection = sqlite3.connect(address, SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False, uri=True)
        try:
            for pragma in PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _version(self, connection: sqlite3.Connection, may_be_empty: bool) -> int:
        query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        kind, version, objects = connection.execute(query).fetchone()
        if may_be_empty and not objects:
            return 0
        if kind != APPLICATION_ID:
            raise InputError(f"{self.name} is no audit file of sevscore. Give another path.")
        self._check_not_newer(version)
        return int(version)

    def _use_copy(self, connection: sqlite3.Connection) -> None:
        """Reading must not change an archived file, nor one that an older service still writes to."""
        self._copy = TemporaryDirectory(prefix="sevscore-")
        self._path = Path(self._copy.name, "audit.db")
        with closing(sqlite3.connect(self._path)) as copy:
            connection.backup(copy)

    def _begin(self, connection: Connection) -> None:
        # A transaction that has read cannot wait for the lock any more, and would fail.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _check_in_place(self) -> None:
        if not os.path.samestat(self._path.stat(), self._file):
            raise OSError(0, "The file was replaced")

    def is_nearly_full(self) -> bool:
        return shutil.disk_usage(self._path.parent).free < LOW_SPACE

    def close(self) -> None:
        super().close()
        if self._copy:
            self._copy.cleanup()


class Server(Database):
    def __init__(self, address: str, *, create: bool) -> None:
        try:
            url = make_url(address)
        except (ArgumentError, ValueError):
            raise InputError("The store's URL cannot be read. Write postgresql://USER@HOST:PORT/DATABASE.") from None
        if url.get_backend_name() not in ("postgres", "postgresql"):
            raise InputError("The store's URL must start with postgresql://. For SQLite, give the file's path.")
        self.name = f"the PostgreSQL database {url.database}"
        url = url.set(drivername="postgresql+psycopg", query=LIBPQ_DEFAULTS | dict(url.query))
        try:
            self.engine = create_engine(url, pool_pre_ping=True, pool_timeout=SECONDS_TO_WAIT, hide_parameters=True)
        except ImportError:
            raise InputError("PostgreSQL needs its driver. Run: pip install 'sevscore[postgres]'") from None
        event.listen(self.engine, "connect", _make_durable)
        try:
            with self.engine.begin() as connection:
                self._prepare(connection, create)
        except BaseException:
            self.close()
            raise

    def _prepare(self, connection: Connection, create: bool) -> None:
        # Replicas that start together take turns, however long a migration lasts.
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
        connection.execute(select(func.pg_advisory_xact_lock(APPLICATION_ID)))
        version = 0
        if inspect(connection).has_table(VERSION_TABLE):
            version = int(connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar_one())
        self._check_not_newer(version)
        if not (version or create):
            raise InputError(f"There is no store in {self.name}. Give the URL that `sevscore serve --audit` has.")
        if version < FORMAT_VERSION:
            _migrate(connection)


def connect(address: str | os.PathLike[str], *, create: bool, migrate: bool) -> Database:
    """Open a file or a PostgreSQL URL. Raises `InputError`."""
    is_url = "://" in str(address)
    try:
        return Server(str(address), create=create) if is_url else File(Path(address), create=create, migrate=migrate)
    except (SQLAlchemyError, StoreUnavailable, sqlite3.Error, OSError) as error:
        if is_url:
            # No patient's data has been sent yet, so the driver's own words are safe.
            reason = str(getattr(error, "orig", error)).partition("\n")[0]
            raise InputError(f"Cannot use the PostgreSQL database: {reason}. Check the URL and the server.") from None
        cure = "Check --audit" if create else "Give a file that `sevscore serve --audit` wrote, in a writable folder"
        raise InputError(f"Cannot use {address} as the audit file: {cause(error)}. {cure}.") from None


def cause(error: BaseException) -> str:
    """The reason, in words that hold neither an address nor a patient's data."""
    if isinstance(error, DBAPIError) and error.orig:
        error = error.orig
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, sqlite3.Error | StoreUnavailable):
        return str(error)
    # PostgreSQL's messages may quote a row, but the name of the error's class, such as DiskFull, tells enough.
    kind = type(error).__name__
    return "The database cannot be reached" if kind == "OperationalError" else kind


def _migrate(connection: Connection) -> None:
    # Alembic is slow to import, and is needed once in a store's life.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", "sevscore.store:migrations")
    command.upgrade(config, "head")


def _make_durable(connection: Any, _: object) -> None:
    """A server may be set to acknowledge a commit before it is on disk. Any stricter setting is kept."""
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
    )
    connection.execute(f"SET lock_timeout = '{SECONDS_TO_WAIT}s'")
    connection.commit()


def _check_no_stray_journal(path: Path) -> None:
    """SQLite would delete the journal of a file that was moved after a crash, and that file needs it."""
    for suffix in "-journal", "-wal":
        journal = Path(f"{path}{suffix}")
        if journal.exists() and not path.exists() and journal.stat().st_size:
            raise InputError(
                f"{journal} belongs to an audit file that was moved, which is not whole without it. "
                f"Move it beside that file, under that file's name followed by {suffix}, and start again."
            )
