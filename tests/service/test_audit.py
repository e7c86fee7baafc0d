import csv
import io
import json
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from traffic import codes, load, metric, patient

from server import serve, wait_for
from sevscore.store.audit import Audit

FROZEN = Path(__file__).parents[1] / "frozen"
TABLE = "mrn,age,temperature,lactate,diabetes,pain\n007,60,37,99,no,None\n008,old,38,1.5,no,Mild\n"


def rows(text):
    return [*csv.DictReader(io.StringIO(text.removeprefix("\ufeff")))]


def recorded_ids(file):
    with closing(sqlite3.connect(file)) as database:
        return {int(id) for (id,) in database.execute("SELECT id FROM records")}


def send_some_of_everything(server):
    server.client.headers["authorization"] = "Bearer key"
    server.post("/score", json=patient("=1+1", temperature=38.123456789012))
    server.post("/explain", json=patient(2, lactate=None, age=100))
    server.post("/score", content=json.dumps(patient("nan", age=float("nan"))))
    server.post("/score/batch", json={"patients": [patient("text", age="68"), patient("late", pain=" SEVERE"), 4]})
    server.post("/score/batch", content=TABLE, headers={"content-type": "text/csv"})
    tensor = {"name": "features", "datatype": "FP64", "shape": [1, 5], "data": [68, 38, None, 1, 2]}
    server.post("/v2/models/ward/infer", json={"id": "tensor", "inputs": [tensor]})


def test_every_answer_is_recorded_for_the_owner_only_and_replays(model_folder, scorer, cli, tmp_path):
    file, table = tmp_path / "audit.db", tmp_path / "audit.csv"
    with serve(model_folder, "--audit", file, "--api-keys", "ward-3:key") as server:
        send_some_of_everything(server)
        assert cli("audit", "export", file, "--out", table)[0] == 0
        assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}
    status, scored, _ = cli("score", model_folder, table)
    replayed = rows(scored)
    assert status == 3
    assert [row["audit_score"] for row in replayed] == ["0.780864", "1.59375", "", "", "1.0", "", "0.0", "", "1.5"]
    for row in replayed:
        assert (row["score"], row["category"]) == (row["audit_score"], row["audit_category"])
        assert bool(row["error"]) == bool(row["audit_error"]) == bool(row["audit_refused_input"])
        assert (row["audit_key_name"], row["audit_version"]) == ("ward-3", scorer.version)
    assert replayed[0]["audit_patient_id"] == "'=1+1"
    # Neither a table's other cells nor the id of a request for many patients is a patient's id.
    assert [row["audit_patient_id"] for row in replayed[6:]] == ["", "", ""]


def test_a_feature_that_nobody_gave_still_replays(model_folder, cli, tmp_path):
    with serve(model_folder, "--audit", file := tmp_path / "audit.db") as server:
        server.post("/score", json={"features": {"age": 68, "temperature": 38, "diabetes": False}})
    cli("audit", "export", file, "--out", table := tmp_path / "audit.parquet")
    assert rows(cli("score", model_folder, table)[1])[0]["score"] == "0.5"


def test_a_long_batch_is_recorded_whole_before_it_is_answered(model_folder, tmp_path):
    with serve(model_folder, "--audit", file := tmp_path / "audit.db") as server:
        server.post("/score/batch", json={"patients": [patient(id) for id in range(2000)]}).raise_for_status()
        assert recorded_ids(file) == set(range(2000))


@pytest.mark.parametrize("workers", [1, 2])
def test_no_acknowledged_record_is_lost_to_kill_9(model_folder, tmp_path, workers):
    file = tmp_path / "audit.db"
    with (
        serve(model_folder, "--audit", file, "--workers", workers, env={"TMPDIR": str(tmp_path)}) as server,
        load(server.port, clients=8) as answers,
    ):
        wait_for(lambda: len(answers) > 500)
        parent = psutil.Process(server.process.pid)
        for process in [parent, *parent.children()]:
            process.kill()
        wait_for(lambda: answers.count(None) == 8)
    acknowledged = {answer["id"] for _, answer in filter(None, answers)}
    # A kill in the middle of a commit leaves a journal, which moves with its file.
    for path in [*tmp_path.glob("audit.db*")]:
        path.rename(path.with_stem("january"))
    with serve(model_folder, "--audit", january := tmp_path / "january.db") as server:
        server.post("/score", json=patient(-1))
    assert recorded_ids(january) >= acknowledged | {-1}


def test_a_file_that_is_moved_while_in_use_keeps_its_records(model_folder, tmp_path):
    file, january = tmp_path / "audit.db", tmp_path / "january.db"
    with serve(model_folder, "--audit", file, env={"TMPDIR": str(tmp_path)}) as server:
        for id in range(30):
            server.post("/score", json=patient(id))
        file.rename(january)
        server.process.kill()
    Audit(file).close()
    assert recorded_ids(january) == set(range(30))


def test_no_answer_is_sent_while_the_file_cannot_grow_or_is_gone(model_folder, tmp_path):
    with serve(model_folder, "--audit", file := tmp_path / "audit.db") as server:
        process = psutil.Process(server.process.pid)
        unlimited = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (file.stat().st_size + 8192, unlimited[1]))
        responses = [server.post("/score", json=patient(id)) for id in range(40)]
        assert (responses[0].status_code, responses[-1].status_code) == (200, 503)
        assert codes(responses[-1]) == [("", "audit_failed")]
        assert server.post("/score/batch", json={"patients": [patient(40)]}).status_code == 503
        assert server.events("audit record not stored")[0]["reason"] == "disk I/O error"
        assert metric(server, "request_failures_total", cause="audit_failed") > 1

        wait_for(lambda: server.get("/health/ready").status_code == 503)

        process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
        wait_for(lambda: server.get("/health/ready").status_code == 200)
        assert server.post("/score", json=patient(41)).status_code == 200
        assert recorded_ids(file) == {id for id, response in enumerate(responses) if response.is_success} | {41}
        file.unlink()
        assert server.post("/score", json=patient(42)).status_code == 503


@pytest.fixture
def frozen(tmp_path):
    return Path(shutil.copy(FROZEN / "audit-format-1.db", tmp_path))


def test_format_1_exports_as_it_always_did(frozen, cli):
    status, table, _ = cli("audit", "export", frozen)
    assert status == 0
    expected = rows((FROZEN / "audit-format-1.csv").read_text(encoding="utf-8"))
    assert [{name: row[name] for name in expected[0]} for row in rows(table)] == expected


def test_an_export_can_be_narrowed(frozen, cli):
    everything = rows(cli("audit", "export", frozen)[1])
    last = everything[-1]
    for options, expected in [
        (["--model", f"ward@{last['audit_version']}", "--since", "2020-01-01"], everything),
        (["--since", last["audit_time"]], [last]),
        (["--since", "2999-01-01"], []),
    ]:
        found = rows(cli("audit", "export", frozen, *options)[1])
        assert [row["audit_request_id"] for row in found] == [row["audit_request_id"] for row in expected]
    for options, cause in [(["--model", "other"], "It has: ward@"), (["--since", "1/2/27"], "such as 2027-01-31")]:
        assert cause in cli("audit", "export", frozen, *options)[2]
    assert "the audit file itself" in cli("audit", "export", frozen, "--out", frozen)[2]


@pytest.mark.parametrize(
    ("change", "cause"),
    [("user_version = 3", "format version 3"), ("application_id = 0", "no audit file"), (None, "not a database")],
)
def test_a_newer_or_foreign_file_is_refused_and_left_alone(frozen, model_folder, cli, change, cause):
    if change:
        with closing(sqlite3.connect(frozen)) as database:
            database.execute(f"PRAGMA {change}")
    else:
        frozen.write_text(TABLE)
    before = frozen.read_bytes()
    for command in ["audit", "export", frozen], ["serve", model_folder, "--port", 0, "--audit", frozen]:
        status, _, message = cli(*command)
        assert status == 2
        assert cause in message
    assert frozen.read_bytes() == before
