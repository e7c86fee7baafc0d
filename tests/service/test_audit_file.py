"""The audit file's writer, without a server."""

import shutil
import sqlite3
from contextlib import closing
from threading import Event

import pytest

from sevscore.errors import InputError
from sevscore.store.audit import Audit
from sevscore.store.entries import Entry, NotRecorded

ENTRY = Entry("request", None, "/score", "ward", "1", "bed", {}, {"errors": []})


def test_a_batch_a_cancellation_and_a_fault_do_not_hold_up_a_patient(tmp_path):
    answered = Event()

    def endless():
        while not answered.is_set():
            yield ENTRY

    with closing(Audit(tmp_path / "audit.db")) as audit:
        try:
            batch = audit.record(endless())
            audit.record([ENTRY]).cancel()
            faulty = audit.record([ENTRY._replace(features=object())])
            audit.record([ENTRY]).result(30)
            assert not batch.done()
        finally:
            answered.set()
        batch.result(30)
        assert isinstance(faulty.exception(), NotRecorded)
    assert isinstance(audit.record([ENTRY]).exception(), NotRecorded)


def test_a_left_over_log_is_never_discarded(tmp_path, cli):
    old, file = tmp_path / "old.db", tmp_path / "audit.db"
    with closing(Audit(old)) as audit:
        audit.record([ENTRY]).result()
    with closing(sqlite3.connect(old, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("UPDATE records SET id = 'in the log'")
        shutil.copy(f"{old}-wal", f"{file}-wal")
        content = old.read_bytes()
    with pytest.raises(InputError, match="was moved"):
        Audit(file)
    file.write_bytes(content)
    Audit(file).close()
    assert "in the log" in cli("audit", "export", file.rename(tmp_path / "january.db"))[1]


def test_records_are_stored_during_an_export_which_is_private(tmp_path, cli, monkeypatch):
    file, out = tmp_path / "audit.db", tmp_path / "out.csv"
    out.touch()
    out.chmod(0o644)
    monkeypatch.setattr("sevscore.store.store.RECORDS_PER_QUERY", 2)
    with closing(Audit(file)) as audit:
        audit.record([ENTRY] * 5).result()
        monkeypatch.setattr("sevscore.store.export.summarise", lambda _: audit.record([ENTRY]).result())
        assert cli("audit", "export", file, "--out", out)[0] == 0
    assert len(out.read_text().splitlines()) == 6
    assert out.stat().st_mode & 0o777 == 0o600
