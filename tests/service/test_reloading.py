import shutil

import pytest
from traffic import load, metric, patient, statuses

from handmade import WEIGHTS, write_model
from server import serve, wait_for
from sevscore import Scorer
from sevscore.serving import registry as models


def version(folder, scale):
    """Writes a model that scores the usual patient 0.75 × scale."""
    write_model(folder, weights=[weight * scale for weight in WEIGHTS], thresholds=(0.0, 1.0 * scale))
    return Scorer.load(folder).version


def test_swaps_under_load_lose_no_request_and_mix_no_versions(tmp_path):
    served = tmp_path / "models/ward"
    scales = {version(served, 1): 1}

    def batch(id):
        return {"patients": [patient(id)] * 1500}

    with (
        serve(served.parent) as server,
        load(server.port) as singles,
        load(server.port, 1, "/score/batch", batch) as many,
    ):
        wait_for(lambda: singles)
        for scale in range(2, 6):
            newest = version(fresh := tmp_path / "fresh", scale)
            scales[newest] = scale
            if scale % 2:
                shutil.rmtree(served)
            shutil.copytree(fresh, served, dirs_exist_ok=True)
            wait_for(lambda newest=newest: singles[-1][1]["model"]["version"] == newest)
    assert statuses(singles + many) == {200}
    assert {answer["model"]["version"] for _, answer in singles} == scales.keys()
    for _, answer in singles + many:
        scale = scales[answer["model"]["version"]]
        found = {(one["score"], one["nearest_threshold"]["value"]) for one in answer.get("results", [answer])}
        assert found == {(0.75 * scale, scale)}


def test_a_half_copied_model_leaves_the_old_one_serving(tmp_path):
    served, fresh = tmp_path / "models/ward", tmp_path / "fresh"
    old, new = version(served, 1), version(fresh, 2)
    with serve(served.parent) as server:
        shutil.copy(fresh / "model.json", served)
        version(tmp_path / "models/added", 3)
        wait_for(lambda: metric(server, "model_load_failed", model="ward") and server.get("/models/added").is_success)
        reasons = [entry["reason"] for entry in server.events("model not loaded") if entry["model"] == "ward"]
        assert "model.onnx is damaged" in reasons[-1]
        assert server.post("/score", json=patient()).json()["model"] == {"name": "ward", "version": old}
        shutil.copy(fresh / "model.onnx", served)
        wait_for(lambda: server.post("/score", json=patient()).json()["model"]["version"] == new)
        assert metric(server, "model_load_failed") == 0
        assert metric(server, "patients_scored_total", version=old) >= 1


def test_a_volume_that_kubernetes_updates_by_a_link_is_followed(tmp_path):
    _, new = version(tmp_path / "..first", 1), version(tmp_path / "..second", 2)
    (tmp_path / "..data").symlink_to("..first")
    for name in "model.json", "model.onnx":
        (tmp_path / name).symlink_to(f"..data/{name}")
    registry = models.Registry(tmp_path, None)
    (tmp_path / "..next").symlink_to("..second")
    (tmp_path / "..next").replace(tmp_path / "..data")
    registry.refresh()
    assert registry.get(None).version == new


def test_a_removed_model_is_withdrawn_after_a_while_and_no_other_takes_its_place(tmp_path, monkeypatch):
    version(tmp_path / "ward", 1)
    registry = models.Registry(tmp_path, None)
    shutil.rmtree(tmp_path / "ward")
    version(tmp_path / "other", 2)
    registry.refresh()
    assert registry.get(None).name == "ward"
    monkeypatch.setattr(models, "SECONDS_BEFORE_WITHDRAWAL", 0)
    registry.refresh()
    with pytest.raises(models.NotServed, match="ward, is gone"):
        registry.get(None)
