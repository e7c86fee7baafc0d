"""Histories, wards and outcomes, on a real server with each database."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from traffic import codes, patient

from server import serve

NOW = datetime.now(UTC).replace(microsecond=0)
COLUMNS = "age,temperature,lactate,diabetes,pain"


def ago(hours):
    return (NOW - timedelta(hours=hours)).isoformat().replace("+00:00", "Z")


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def server(request, model_folder, tmp_path_factory):
    is_file = request.param == "sqlite"
    audit = tmp_path_factory.mktemp("store") / "a.db" if is_file else request.getfixturevalue("postgres").new_database()
    with serve(model_folder, "--audit", audit, "--zone", "Asia/Tokyo") as running:
        yield running


@pytest.fixture
def key():
    return str(uuid4())


def message(key, hours, temperature=38.0, **fields):
    """At 38 °C the score is 0.75, and each degree adds 0.25."""
    return patient(temperature=temperature) | {"patient": key, "time": ago(hours)} | fields


def send(server, *given, **fields):
    return server.post("/score", json=message(*given, **fields)).json()


def history(server, key):
    return [(each["time"], each["score"]) for each in server.post("/history", json={"patient": key}).json()["scores"]]


def on_ward(server, ward):
    return {each["patient"]: each for each in server.post("/ward", json={"ward": ward}).json()["patients"]}


def test_late_and_repeated_messages_take_their_place(server, key):
    first = {"time": ago(6), "score": 0.75, "category": "hospital"}
    assert send(server, key, 6)["previous"] is None
    assert send(server, key, 2, 40)["previous"] == first
    assert send(server, key, 2, 40)["previous"] == first
    assert send(server, key, 4, 39)["previous"] == first
    assert send(server, key, 8, 37)["previous"] is None
    send(server, key, 2, 39.5)
    send(server, key, 1.5, 99)
    explained = server.post("/explain", json=message(key, 1)).json()
    assert explained["previous"] == {"time": ago(2), "score": 1.125, "category": "died"}
    assert history(server, key) == [(ago(8), 0.5), (ago(6), 0.75), (ago(4), 1), (ago(2), 1.125), (ago(1), 0.75)]


def test_an_id_links_nothing(server):
    for _ in range(2):
        assert "previous" not in server.post("/score", json=patient("bed-9")).json()
    assert history(server, "bed-9") == []


def test_batches_and_tables_feed_the_same_history(server, key):
    in_tokyo = (NOW + timedelta(hours=9 - 5)).strftime("%Y-%m-%d %H:%M:%S")
    table = f"Patient,ward,time,{COLUMNS}\n {key} ,{key},{in_tokyo},68,37,1.5,no,Mild\n,,,68,37,1.5,no,Mild\n"
    server.post("/score/batch", content=table, headers={"content-type": "text/csv"}).raise_for_status()
    batch = [message(key, 1, 40), message(key, 3), message(key, 2, 99), patient()]
    later, earlier, refused, plain = server.post("/score/batch", json={"patients": batch}).json()["results"]
    assert (later["previous"]["time"], earlier["previous"]["time"]) == (ago(3), ago(5))
    assert "previous" not in refused | plain
    assert refused["error"]["errors"][0]["code"] == "outside_limits"
    assert [each["score"] for each in on_ward(server, key)[key]["course"]] == [0.5, 0.75, 1.25]


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("time", "36:30", "since admission"),
        ("time", "2024-05-01", "date alone"),
        ("time", "01/02/2024 08:00", "cannot be read"),
        ("time", ago(-2), "in the future"),
        ("patient", " ", "1 to 256"),
        ("patient", "a\0b", "control character"),
        ("ward", "w" * 257, "1 to 256"),
    ],
    ids=range(7),
)
def test_what_has_no_place_in_a_history_is_refused(server, key, field, value, cause):
    (error,) = send(server, key, 1, **{field: value})["errors"]
    assert (error["feature"], cause in error["message"]) == (field, True)
    assert history(server, key) == []


def test_a_table_with_a_bad_time_stores_nothing(server, key):
    table = f"patient,time,{COLUMNS}\n{key},{ago(2)},68,37,1.5,no,Mild\n{key},08:00,68,37,1.5,no,Mild\n"
    response = server.post("/score/batch", content=table, headers={"content-type": "text/csv"})
    assert "In row 3, time" in response.json()["detail"]
    assert history(server, key) == []


def test_a_ward_shows_the_refused_first_and_never_their_older_score(server, key):
    for name, temperature in ("mild", 37), ("ill", 40), ("unread", 37), ("misspelt", 37):
        send(server, key + name, 3, temperature, ward=key)
    server.post("/score", content=json.dumps(message(key + "unread", 1, float("nan"))))
    send(server, key + "misspelt", 1, name="Ann Lee")
    send(server, key + "ill", 5, 37)
    patients = on_ward(server, key)
    assert [name.removeprefix(key) for name in patients] == ["misspelt", "unread", "ill", "mild"]
    unread, ill = patients[key + "unread"], patients[key + "ill"]
    assert ("answer" in unread, unread["features"]["temperature"]) == (False, "(unreadable)")
    assert (ill["time"], ill["answer"]["score"], len(ill["course"])) == (ago(3), 1.25, 2)
    assert {"name": key, "patients": 4} in server.get("/wards").json()["wards"]
    assert "Ann Lee" not in json.dumps(patients)
    assert key not in server.log


def test_patients_leave_and_come_back(server, key):
    def present():
        return {name.removeprefix(key) for name in on_ward(server, key)}

    for name in "moved", "home", "dead", "stays":
        send(server, key + name, 3, ward=key)
    send(server, key + "forgotten", 73, ward=key)
    send(server, key + "moved", 2, ward="elsewhere")
    send(server, key + "moved", 2.5, ward=key)
    discharged = server.post("/discharges", json={"patients": [key + "home", "nobody"]})
    assert discharged.json() == {"discharged": 1, "unknown": 1}
    outcome = {"patient": key + "dead", "outcome": "Died", "time": ago(1)}
    assert server.post("/outcomes", json={"outcomes": [outcome]}).json() == {"recorded": 1, "unknown": 0}
    send(server, key + "home", 2)
    assert present() == {"stays"}
    send(server, key + "home", 0, time=None)
    server.post("/outcomes", json={"outcomes": [outcome | {"outcome": None}]})
    assert present() == {"stays", "home", "dead"}


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"outcome": "deceased"}, "unknown_outcome"),
        ({"time": "soon"}, "invalid_time"),
        ({"patient": ""}, "invalid_key"),
    ],
)
def test_one_bad_outcome_stores_none(server, key, change, code):
    send(server, key, 3, ward=key)
    good = {"patient": key, "outcome": "home", "time": ago(30)[:10]}
    assert codes(server.post("/outcomes", json={"outcomes": [good, good | change]}))[0][1] == code
    assert key in on_ward(server, key)
    server.post("/outcomes", json={"outcomes": [good]})
    assert not on_ward(server, key)


def test_without_the_store_the_routes_say_how_to_get_one_and_sqlalchemy_is_not_loaded():
    program = """
import sys
from fastapi.testclient import TestClient
from sevscore.service import create_app
client = TestClient(create_app())
for response in client.get("/wards"), *map(client.post, ["/history", "/ward", "/outcomes", "/discharges"]):
    (error,) = response.json()["errors"]
    assert error["code"] == "no_store" and "--audit" in error["message"]
body = client.get("/openapi.json").json()["paths"]["/score"]["post"]["requestBody"]["content"]["application/json"]
answer = client.post("/score", json=body["example"] | {"patient": "a", "ward": "b"}).json()
assert "score" in answer and "previous" not in answer
assert "sqlalchemy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
