"""The store and its commands, with each database."""

import csv
import io
import shutil
import sqlite3
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select
from traffic import codes, load, patient

from server import serve, wait_for
from sevscore.store.database import VERSION_TABLE
from sevscore.store.entries import Entry, Outcome
from sevscore.store.history import occupants, scores_of
from sevscore.store.schema import metadata, outcomes, records, stays
from sevscore.store.store import open_store

FROZEN = Path(__file__).parents[1] / "frozen"
DAY = 86_400


def entry(patient, when, score=0.5, **fields):
    answer = {"score": score, "category": "home", "probabilities": {}, "warnings": [], "previous": None}
    return Entry("request", None, "/score", "ward", "1", None, {"age": 60}, answer, when, patient, "4")._replace(
        **fields
    )


def rows(text):
    return [*csv.DictReader(io.StringIO(text.removeprefix("\ufeff")))]


def column(audit, column):
    with open_store(audit) as store:
        return [value for (value,) in store.rows(select(column).order_by(column))]


@pytest.fixture
def store(audit):
    with open_store(audit, create=True) as opened:
        yield opened


def test_the_migrations_give_the_declared_schema(store):
    with store.database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_previous_never_crosses_versions_or_models_and_shadows_never_show(store):
    store.add([entry("a", 1, 0.1), entry("a", 2, 0.2, model="other"), entry("b", 2, model="other")])
    store.add([entry("a", 2, 0.3, shadow=True), entry("a", 9, 0.3, shadow=True, ward="5")])
    same, newer, after = entry("a", 3, 0.4), entry("a", 4, 0.5, version="2"), entry("a", 5, 0.6, version="2")
    for each in same, newer, after:
        store.add([each])
    assert (same.answer["previous"]["score"], newer.answer["previous"]) == (0.1, None)
    assert after.answer["previous"]["score"] == 0.5
    assert [record.score for record in scores_of(store, "a")] == [0.1, 0.2, 0.4, 0.5, 0.6]
    a, b = sorted(occupants(store, "4", "ward", since=0))
    assert ([score for _, score, _ in a.course], b.latest) == ([0.5, 0.6], None)


def test_one_patient_is_exported_and_erased(store, audit, cli):
    store.add([entry("gone-17", 1, id="a\0b"), entry("gone-17", 1, shadow=True), entry("kept", 2)])
    store.add([entry(None, 3, id="bed-3")])
    for outcome in "home", "died":
        store.add_outcomes([Outcome("gone-17", outcome, 5), Outcome("kept", "home", 5)])
    (row,) = rows(cli("audit", "export", audit, "--patient", "gone-17")[1])
    assert (row["audit_patient_id"], row["audit_outcome"], row["age"]) == ("a␀b", "died", "60")
    assert len(rows(cli("audit", "export", audit, "--patient", "gone-17", "--shadows")[1])) == 2
    assert cli("audit", "erase", audit, "--patient", "gone-17")[:2] == (0, "Records erased: 2. Outcomes erased: 1.\n")
    assert cli("audit", "erase", audit, "--id", "bed-3")[0] == 0
    assert [column(audit, table.c.patient) for table in (records, stays, outcomes)] == [["kept"]] * 3
    assert [cli("audit", command, audit, "--patient", "gone-17")[0] for command in ("erase", "export")] == [2, 2]
    assert cli("audit", "erase", audit)[0] == 2
    if "://" not in audit:
        assert b"gone-17" not in Path(audit).read_bytes()


def test_old_records_are_pruned_by_the_command_and_by_the_service(store, audit, cli, model_folder):
    for days, patients in (40, ["old", "long"] * 600), (20, ["newer"]), (1, ["long"]):
        store.add([entry(key, 1) for key in patients], recorded=time.time() - days * DAY)
    store.add_outcomes([Outcome("old", "home", 1), Outcome("long", "home", 1)])
    with store.database.writing() as connection:
        connection.execute(outcomes.update().values(recorded=0))
    assert cli("audit", "prune", audit, "--keep-days", 0)[0] == 2
    assert cli("audit", "prune", audit, "--keep-days", 30)[1] == "Records removed: 1,200.\n"
    assert (column(audit, stays.c.patient), column(audit, outcomes.c.patient)) == (["long", "newer"], ["long"])
    with serve(model_folder, "--audit", audit, "--keep-days", 10):
        wait_for(lambda: column(audit, records.c.patient) == ["long"])


def test_format_1_is_read_unchanged_and_migrates_whole(model_folder, tmp_path, cli):
    file = Path(shutil.copy(FROZEN / "audit-format-1.db", tmp_path))
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT number, request_id, key_name, route, model, version, patient_id, input, result FROM answers"
        old = database.execute(query).fetchall()
    exported = cli("audit", "export", file)[1]
    assert file.read_bytes() == (FROZEN / file.name).read_bytes()
    with serve(model_folder, "--audit", file) as server:
        assert cli("audit", "export", file)[1] == exported
        server.post("/score", json=patient()).raise_for_status()
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT number, request_id, caller, route, model, version, id, features, answer FROM records"
        assert database.execute(query).fetchall()[:-1] == old


def test_format_2_exports_as_it_always_did(tmp_path, cli):
    found = rows(cli("audit", "export", shutil.copy(FROZEN / "audit-format-2.db", tmp_path), "--shadows")[1])
    expected = rows((FROZEN / "audit-format-2.csv").read_text(encoding="utf-8"))
    assert [{name: row[name] for name in expected[0]} for row in found] == expected


def test_a_database_that_cannot_be_used_is_named_without_its_password(postgres_url, cli):
    url = postgres_url.replace("sevscore@", "sevscore:hunter2@")
    messages = [cli("audit", "export", each)[2] for each in (url, url.replace("store_", "absent_"), "mysql" + url[10:])]
    with open_store(url, create=True) as store, store.database.writing() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '99'")
    messages.append(cli("audit", "export", url)[2])
    causes = ["There is no store", "does not exist", "must start with postgresql://", "format version 99"]
    for message, cause in zip(messages, causes, strict=True):
        assert cause in message
        assert "hunter2" not in message


def test_replicas_share_a_history_and_lose_nothing_to_kill_9(postgres, postgres_url, model_folder, tmp_path):
    def body(number):
        return patient(number) | {"patient": number % 7, "ward": "4"}

    with ExitStack() as stack:
        options = model_folder, "--audit", postgres_url
        one, two = (stack.enter_context(serve(*options, env={"TMPDIR": str(tmp_path)})) for _ in range(2))
        one.post("/score", json=patient(-1) | {"patient": "a"})
        assert two.post("/score", json=patient(-2) | {"patient": "a"}).json()["previous"]["score"] == 0.75
        with load(one.port, body=body) as first, load(two.port, body=lambda n: body(n + 10**6)) as second:
            wait_for(lambda: min(len(first), len(second)) > 100)
            assert {status for status, _ in first + second} == {200}
            one.process.kill()
            wait_for(lambda: first.count(None) == 4)
            postgres.kill()
            try:
                wait_for(lambda: second[-1][0] == 503)
                for response in two.post("/score", json=patient()), two.get("/wards"), two.get("/health/ready"):
                    assert (response.status_code, codes(response)) == (503, [("", "audit_failed")])
            finally:
                postgres.start()
            wait_for(lambda: second[-1][0] == 200 and two.get("/health/ready").is_success)
    acknowledged = {str(answer["id"]) for status, answer in filter(None, first + second) if status == 200}
    assert acknowledged <= set(column(postgres_url, records.c.id))
