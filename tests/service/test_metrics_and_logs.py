from contextlib import suppress

import numpy as np
import psutil
import pytest
from traffic import load, metric, patient

from handmade import FEATURES
from server import serve, wait_for
from sevscore.serving.metrics import Tally

PATIENTS = [patient(), patient(lactate=None, age=100), patient(age=500, lactate=None), patient(age=20)]
TABLE = "age,temperature,lactate,diabetes,pain\n68,38,1.5,no,Mild\n100,38,,no,Mild\n500,38,,no,Mild\n20,38,1.5,no,Mild"


def test_every_route_counts_patients_alike(model_folder):
    with serve(model_folder) as server:
        for one in PATIENTS:
            server.post("/score", json=one)
            server.post("/explain", json=one)
            row = [*[*one["features"].values()][:3], 0, 1]
            tensor = {"name": "features", "datatype": "FP64", "shape": [1, 5], "data": row}
            server.post("/v2/models/ward/infer", json={"inputs": [tensor]})
        server.post("/score/batch", json={"patients": PATIENTS})
        assert not any("polars" in area.path for area in psutil.Process(server.process.pid).memory_maps())
        server.post("/score/batch", content=TABLE, headers={"content-type": "text/csv"})
        for category in "home", "hospital", "died":
            assert metric(server, "patients_scored_total", category=category) == 5
        assert metric(server, "score_bin_total") == 15
        assert metric(server, "patients_refused_total", cause="outside_limits") == 5
        assert metric(server, "feature_findings_total", feature="lactate", code="missing") == 5
        assert metric(server, "feature_findings_total", feature="age", code="outside_training_range") == 5
        assert metric(server, "feature_findings_total") == 15
        assert metric(server, "request_failures_total", cause="patient_refused") == 3
        assert metric(server, "request_duration_seconds_count", route="/score", status="200") == 3
        assert metric(server, "training_missing_share", feature="lactate") == 0.2
        assert metric(server, "training_category_share") == pytest.approx(1)
        assert metric(server, "training_score_bin_share") == pytest.approx(1)


def test_patients_like_those_of_training_fill_the_bins_as_the_shares_say(model_folder, scorer):
    low, high = np.array([f.training_range or (0, len(f.choices) - 1) for f in FEATURES], float).T
    scores, _ = scorer.graph.run(np.random.default_rng(0).uniform(low, high, (2000, len(FEATURES))))
    shares = Tally(scorer).bin_shares
    edges = [float(label.rpartition(" ")[2]) for label in shares]
    assert len(shares) == 12
    assert np.histogram(scores, [*edges, np.inf])[0] / 2000 == pytest.approx([*shares.values()], abs=0.005)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def test_several_workers_count_together_and_stop_with_their_parent(model_folder, tmp_path):
    with serve(model_folder, "--workers", 2, "--access-log", env={"TMPDIR": str(tmp_path)}) as server:

        def both_have_served():
            with load(server.port) as answers:
                wait_for(lambda: len(answers) > 20)
            sent.extend(answers)
            return len({entry["request_id"].partition("-")[0] for entry in server.events("request")}) == 2

        sent = []
        wait_for(both_have_served)
        wait_for(lambda: metric(server, "patients_scored_total") == len(sent))
        for _ in range(5):
            assert metric(server, "patients_scored_total") == len(sent)
            assert metric(server, "request_duration_seconds_count", route="/score") == len(sent)
            assert metric(server, "model_info") == 1

        workers = psutil.Process(server.process.pid).children()
        server.process.kill()
        wait_for(lambda: not any(map(is_alive, workers)))


def test_an_unexpected_error_is_a_500_and_is_logged_without_its_message(model_folder, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from sevscore import explain\nexplain.explain = lambda model, patient: int(patient.features['pain'])"
    )
    with serve(model_folder, env={"PYTHONPATH": str(tmp_path)}) as server:
        response = server.post("/explain", json=patient(pain="Severe"))
        (entry,) = server.events("unexpected error")
        assert (response.status_code, entry["exception"]) == (500, "ValueError")
        assert entry["request_id"] in response.json()["detail"]
        assert "Severe" not in server.log + response.text
