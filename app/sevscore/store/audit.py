"""The service's writer: it gathers many requests' records into one commit, and knows when the store is unwell."""

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from os import PathLike
from threading import Lock
from typing import NamedTuple

from sevscore.logs import log
from sevscore.store.database import cause, connect
from sevscore.store.entries import Entry, NotRecorded, StoreUnavailable
from sevscore.store.store import Store

# A commit takes at most this many entries from each request, so that a batch does not hold up single patients.
ENTRIES_PER_COMMIT = 500


class _Job(NamedTuple):
    entries: Iterator[Entry]
    stored: Future[None]


class Audit:
    """Writes in one thread. Whatever arrives during a commit shares the next."""

    def __init__(self, address: str | PathLike[str]) -> None:
        self.store = Store(connect(address, create=True, migrate=True))
        self._thread = ThreadPoolExecutor(1)
        self._lock = Lock()
        self._waiting: list[_Job] = []
        self._writing = self._closed = False
        self._trial: Future[None] | None = None
        self.problem: str | None = None
        """Why records cannot be stored at present. It never names a path or a host."""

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
            taken = []
            for job in group:
                try:
                    taken.append((job, [*islice(job.entries, ENTRIES_PER_COMMIT)]))
                except Exception as error:  # One request's fault must not fail the others.
                    _fail([job], error)
            unfinished = self._commit(taken)

    def _commit(self, taken: list[tuple[_Job, list[Entry]]]) -> list[_Job]:
        """Store the entries in one transaction, and return the jobs that may have more."""
        try:
            self.store.add(entry for _, entries in taken for entry in entries)
        except Exception as error:  # Whatever it was, those who wait must hear of it.
            if isinstance(error, StoreUnavailable):
                self.problem = str(error)
            elif len(taken) > 1:  # An entry is at fault, and only its own request should fail.
                return [job for one in taken for job in self._commit([one])]
            _fail([job for job, _ in taken], error)
            return []
        if any(entries for _, entries in taken):
            self.problem = None
        for job, entries in taken:
            if len(entries) < ENTRIES_PER_COMMIT:
                job.stored.set_result(None)
        return [job for job, entries in taken if len(entries) == ENTRIES_PER_COMMIT]

    def probe(self) -> None:
        """Bring `problem` up to date, since a service that is not ready gets no requests that would."""
        with self._lock:
            # While records are being written, their commits show any problem.
            if self._closed or self._writing or (self._trial and not self._trial.done()):
                return
            self._trial = self._thread.submit(self._try_store)
        wait([self._trial], timeout=1)

    def _try_store(self) -> None:
        try:
            self.store.check(by_writing=bool(self.problem))
        except StoreUnavailable as error:
            self.problem = str(error)
        else:
            self.problem = None

    def close(self) -> None:
        """Store what is waiting, and refuse anything later."""
        with self._lock:
            self._closed = True
        self._thread.shutdown()
        self.store.close()


def _fail(jobs: list[_Job], error: Exception) -> None:
    for job in jobs:
        job.stored.set_exception(NotRecorded())
    log("audit record not stored", logging.ERROR, error, reason=cause(error))
