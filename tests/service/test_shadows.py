"""A shadow is recorded, and is otherwise as if it were not there."""

import json
from contextlib import contextmanager
from threading import Event

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select
from traffic import metric, patient

from handmade import FEATURES, PATIENT, WEIGHTS, write_model
from server import wait_for
from sevscore import Scorer
from sevscore.artifact import versions
from sevscore.artifact.sidecar import Feature, Observed
from sevscore.artifact.timed import Layout, Summary
from sevscore.service import Settings, create_app
from sevscore.serving import shadows
from sevscore.serving.registry import Registry
from sevscore.store.schema import records
from sevscore.store.store import open_store

DOUBLED = [2 * weight for weight in WEIGHTS]


@pytest.fixture
def file(tmp_path):
    return str(tmp_path / "audit.db")


@pytest.fixture
def shadowed(tmp_path, request):
    """Serves a model with a shadow. The name is the test's own, since a process has one set of metrics."""

    @contextmanager
    def serve(audit, live={}, **shadow):  # noqa: B006
        folder = write_model(tmp_path / request.node.originalname, **live)
        versions.set_shadow(folder, write_model(tmp_path / "candidate", **shadow))
        with TestClient(create_app(Settings(models=folder, audit=audit)), base_url="http://localhost") as client:
            client.counted = lambda result: metric(client, "shadow_patients_total", model=folder.name, result=result)
            yield client

    return serve


def recorded(audit, shadow):
    with open_store(audit) as store:
        return store.rows(select(records).where(records.c.shadow == shadow).order_by(records.c.number))


def test_the_patients_of_each_route_are_recorded_again_and_nobody_sees_it(shadowed, audit):
    stay = {"patient": "stay-1", "ward": "3"}
    table = f"patient,{','.join(PATIENT)}\nstay-2,{','.join(map(str, PATIENT.values()))}\n"
    with shadowed(audit, weights=DOUBLED) as client:
        client.post("/score", json=patient() | stay | {"time": "2024-05-01T08:00:00Z"})
        wait_for(lambda: recorded(audit, True))
        second = client.post("/explain", json=patient() | stay).json()
        client.post("/score/batch", json={"patients": [patient(), patient(lactat=9), {"features": 5}]})
        client.post("/score/batch", content=table, headers={"content-type": "text/csv"})
        wait_for(lambda: len(recorded(audit, True)) == 6)
        history = client.post("/history", json={"patient": "stay-1"}).json()["scores"]
        (listed,) = client.post("/ward", json={"ward": "3"}).json()["patients"]
    seen = [second, second["previous"], *history, listed["answer"], *listed["course"]]
    assert ({each["score"] for each in seen}, len(history)) == ({0.75}, 2)
    live, shadow = recorded(audit, False), recorded(audit, True)
    assert [record.score for record in shadow] == [1.5, 1.5, 1.5, None, None, 1.5]
    shared = [[(r.request_id, r.model, r.patient, r.time) for r in side] for side in (live, shadow)]
    assert shared[0] == shared[1]


@pytest.mark.parametrize(
    ("added", "score", "code"), [({"missing_share": 0.1}, 0.25, "missing"), ({}, None, "required")]
)
def test_a_shadow_gets_the_features_that_it_shares_and_lacks_the_others(shadowed, file, added, score, code):
    urea = Feature(name="urea", kind="number", training_range=(1, 40), typical=6, **added)
    with shadowed(file, features=[FEATURES[0], urea], weights=WEIGHTS[:2]) as client:
        assert client.post("/score", json=patient()).json()["score"] == 0.75
    (record,) = recorded(file, True)
    answer = json.loads(record.answer)
    (finding,) = answer.get("errors") or answer["warnings"]
    assert (record.score, finding["feature"], finding["code"]) == (score, "urea", code)


def timed(measurements, summaries):
    by_name = {measurement.name: measurement for measurement in measurements}
    features = [by_name[each.of].model_copy(update={"name": name, "summary": each}) for name, each in summaries.items()]
    observed = Observed(measurements=measurements, layout=Layout(id="stay", at="at"))
    return {"features": features, "weights": [0.25] * len(features), "observed": observed}


def test_a_shadow_summarises_the_same_observations_in_its_own_way(shadowed, file, tmp_path):
    _, temperature, lactate, _, pain = FEATURES
    latest = {each.name: Summary(of=each.name, take="latest") for each in (lactate, temperature, pain)}
    live = timed([lactate, temperature, pain], latest | {"peak": Summary(of="temperature", take="most", hours=24)})
    reordered = pain.model_copy(update={"levels": ["Severe", "None", "Mild"]})
    own = {"pain": Summary(of="pain", take="latest", hours=24), "peak": Summary(of="temperature", take="most", hours=2)}
    readings = [("temperature", "01:00", 41), ("temperature", "09:00", 38), ("pain", "09:00", "Severe")]
    observations = [{"name": name, "time": f"2024-05-01T{time}Z", "value": value} for name, time, value in readings]
    request = {"time": "2024-05-01T10:00Z", "observations": observations}
    with shadowed(file, live, **timed([reordered, temperature], own)) as client:
        assert client.post("/score", json=request).is_success
    (record,) = recorded(file, True)
    assert json.loads(record.features) == {"pain": "Severe", "peak": 38}
    assert record.score == Scorer.load(tmp_path / "candidate").score(**request)["score"]


def test_a_stuck_shadow_holds_up_no_answer_and_what_it_drops_is_counted(shadowed, file, monkeypatch):
    entered, released, score = Event(), Event(), shadows.score_patients

    def stuck(*arguments):
        entered.set()
        released.wait(60)
        return score(*arguments)

    monkeypatch.setattr(shadows, "score_patients", stuck)
    monkeypatch.setattr(shadows, "MOST_WAITING", 10)
    with shadowed(file, weights=DOUBLED) as client:
        client.post("/score", json=patient())
        assert entered.wait(60)
        for _ in range(2):
            assert client.post("/score/batch", json={"patients": [patient()] * 15}).is_success
        wait_for(lambda: client.counted("dropped") == 20)
        assert (len(recorded(file, False)), len(recorded(file, True))) == (31, 0)
        released.set()
        wait_for(lambda: client.counted("recorded") == 11)
    assert len(recorded(file, True)) == 11


def test_a_failing_shadow_fails_no_answer(shadowed, file, monkeypatch):
    monkeypatch.setattr(shadows, "score_patients", lambda *_: 1 / 0)
    with shadowed(file, weights=DOUBLED) as client:
        for failures in 1, 2:
            assert client.post("/score", json=patient()).json()["score"] == 0.75
            wait_for(lambda failures=failures: client.counted("failed") == failures)
        assert client.get("/health/ready").is_success


def test_the_live_model_is_served_whatever_becomes_of_its_shadow(cli, tmp_path):
    ward, candidate = write_model(tmp_path / "ward"), write_model(tmp_path / "candidate", weights=DOUBLED)
    cli("shadow", ward, candidate)
    kept = versions.folder_of(ward, Scorer.load(candidate).version)
    (kept / "model.onnx").write_bytes(b"half")
    registry = Registry(ward, None)
    registry.check()
    assert registry.get(None).shadow is None
    (kept / "model.onnx").write_bytes((candidate / "model.onnx").read_bytes())
    registry.refresh()
    assert registry.get(None).shadow.id == {"name": "ward", "version": kept.name}
    assert cli("shadow", ward, "--stop")[0] == 0
    registry.refresh()
    assert (registry.get(None).shadow, kept.is_dir()) == (None, True)
    (ward / versions.INDEX).write_text("[")
    Registry(ward, None).check()
