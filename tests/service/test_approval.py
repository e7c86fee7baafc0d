"""A model whose validation says Stop, from the command line to each kind of answer."""

import json
import pickle
import shutil

import pytest
from traffic import metric, patient

from handmade import PATIENT, write_model
from server import serve, wait_for
from sevscore import Scorer
from sevscore.artifact.sidecar import Card
from sevscore.errors import summarise
from sevscore.serving.registry import Registry

CHANCE = "The score is not shown to rank patients better than chance (ORC 0.50)."
RILEY = "The sample is too small: Riley's criteria ask for 900 patients for 9 parameters, and there are 300."
APPROVE = ["--by", "Ward lead", "--reason", "A pilot, 100% supervised"]


def stopped(folder, stops=(CHANCE,), **fields):
    concerns = [{"level": "stop", "message": stop} for stop in stops]
    return write_model(folder, metrics={"method": "folds", "rows": 300, "overall": {}, "concerns": concerns}, **fields)


def codes(folder):
    return [notice["code"] for notice in Scorer.load(folder).notices]


def test_a_stopped_model_scores_with_a_warning_but_does_not_start_the_service(cli, tmp_path):
    scorer = Scorer.load(stopped(tmp_path))
    assert scorer.score(PATIENT)["warnings"] == scorer.notices
    assert codes(tmp_path) == ["validation_stop", "not_approved"]
    status, _, message = cli("serve", tmp_path, "--port", 0)
    assert status == 2
    assert CHANCE in message
    assert f"sevscore approve {tmp_path} --by" in message


def test_an_approval_holds_for_one_version_and_leaves_it_unchanged(cli, tmp_path):
    version = Scorer.load(stopped(tmp_path)).version
    assert cli("approve", tmp_path, *APPROVE)[0] == 0
    approved = pickle.loads(pickle.dumps(Scorer.load(tmp_path)))
    assert (approved.version, approved.awaits_approval) == (version, False)
    for words in CHANCE, "Ward lead", "100% supervised":
        assert words in summarise(approved.notices)
        assert words in cli("inspect", tmp_path)[1]
    assert Scorer.load(stopped(tmp_path, thresholds=(0.0, 2.0))).awaits_approval


def test_a_damaged_approval_approves_nothing(tmp_path):
    version = Scorer.load(stopped(tmp_path)).version
    (tmp_path / "approval.json").write_text(json.dumps({"version": version}))
    assert Scorer.load(tmp_path).awaits_approval


@pytest.mark.parametrize(("by", "reason"), [(" ", "Pilot"), ("Lead", ""), ("Lead", "two\nlines"), ("Lead", "x" * 501)])
def test_an_approval_needs_a_name_and_a_reason(cli, tmp_path, by, reason):
    status, _, message = cli("approve", stopped(tmp_path), "--by", by, "--reason", reason)
    assert (status, (tmp_path / "approval.json").exists()) == (2, False)
    assert "one line of text" in message


def test_a_demo_and_a_sample_that_is_only_small_need_no_approval(cli, tmp_path):
    assert codes(stopped(tmp_path / "demo", card=Card(demo=True))) == []
    assert codes(small := stopped(tmp_path / "small", [RILEY])) == []
    assert f"Caution: {RILEY}" in cli("inspect", small)[1]
    assert (cli("approve", small, *APPROVE)[0], (small / "approval.json").exists()) == (0, False)
    assert codes(stopped(tmp_path / "both", [CHANCE, RILEY])).count("validation_stop") == 2


def test_the_old_model_serves_until_the_new_is_approved_and_then_every_answer_says_so(cli, tmp_path):
    served = write_model(tmp_path / "ward")
    old, new = Scorer.load(served).version, Scorer.load(stopped(tmp_path / "new")).version
    with serve(served) as server:
        shutil.copy(tmp_path / "new/model.json", served)
        wait_for(lambda: any(CHANCE in entry["reason"] for entry in server.events("model not loaded")))
        answer = server.post("/score", json=patient()).json()
        assert (answer["model"]["version"], answer["warnings"]) == (old, [])

        cli("approve", served, *APPROVE)
        wait_for(lambda: server.post("/score", json=patient()).json()["model"]["version"] == new)
        notices, sparse = Scorer.load(served).notices, {"features": PATIENT | {"lactate": None}}
        for route in "/score", "/explain":
            assert server.post(route, json=patient()).json()["warnings"] == notices
        usual, warned = server.post("/score/batch", json={"patients": [patient(), sparse]}).json()["results"]
        assert usual["warnings"] == warned["warnings"][1:] == notices
        kinds = {bool: "BOOL", str: "BYTES", int: "FP64", float: "FP64"}
        inputs = [{"name": n, "shape": [1], "datatype": kinds[type(v)], "data": [v]} for n, v in PATIENT.items()]
        reply = server.post("/v2/models/ward/infer", json={"inputs": inputs, "outputs": [{"name": "warnings"}]})
        assert reply.json()["outputs"][0]["data"] == [summarise(notices)]
        assert server.events("model loaded")[-1]["notice"] == summarise(notices)
        assert metric(server, "model_load_failed") == 0


def test_a_new_approval_is_shown_and_a_removed_one_ends_the_service_of_the_model(cli, tmp_path):
    cli("approve", stopped(tmp_path), *APPROVE)
    registry = Registry(tmp_path, None)
    cli("approve", tmp_path, "--by", "Safety officer", "--reason", "Reviewed")
    registry.refresh()
    assert "Safety officer" in summarise(registry.get(None).notices)
    (tmp_path / "approval.json").unlink()
    registry.refresh()
    assert not registry.models
