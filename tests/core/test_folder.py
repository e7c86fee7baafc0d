import json
import os
import pickle
import subprocess
import sys

import pytest

from handmade import PATIENT, WEIGHTS, write_model
from sevscore import ModelError, Scorer


def edit(folder, change):
    content = json.loads((folder / "model.json").read_bytes())
    change(content)
    (folder / "model.json").write_text(json.dumps(content, indent=1))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda c: c.update(format_version=99), "Upgrade sevscore"),
        (lambda c: c.pop("format_version"), "format_version"),
        (lambda c: c.update(onnx_sha256="0"), "model.onnx is damaged"),
        (lambda c: c["thresholds"].reverse(), "thresholds must increase"),
        (lambda c: c.update(thresholds=[0, 0.9999]), "results stored"),
        (lambda c: c["categories"].reverse(), "results stored"),
        (lambda c: c["features"].reverse(), "results stored"),
        (lambda c: c["features"].pop(), "results stored"),
        (lambda c: c["features"][-1]["levels"].reverse(), "results stored"),
        (lambda c: c["features"][0].pop("training_range"), "features.0"),
        (lambda c: c.update(checks=[]), "results stored"),
    ],
)
def test_an_edited_model_is_refused_with_the_reason(tmp_path, change, reason):
    edit(write_model(tmp_path), change)
    with pytest.raises(ModelError, match=reason):
        Scorer.load(tmp_path)


@pytest.mark.parametrize("name", ["model.json", "model.onnx"])
def test_a_cut_or_absent_file_is_named(tmp_path, name):
    file = write_model(tmp_path) / name
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(ModelError, match=f"{name} is damaged"):
        Scorer.load(tmp_path)
    file.unlink()
    with pytest.raises(ModelError, match=f"cannot read {name}"):
        Scorer.load(tmp_path)


def test_the_version_follows_content_and_not_name_or_layout(tmp_path, scorer):
    edit(write_model(tmp_path / "copy"), lambda content: None)
    assert Scorer.load(tmp_path / "copy").version == scorer.version
    assert Scorer.load(write_model(tmp_path / "other", weights=WEIGHTS[::-1])).version != scorer.version
    assert Scorer.load(write_model(tmp_path / "moved", thresholds=(0, 2))).version != scorer.version


def test_a_scorer_pickles(scorer):
    assert pickle.loads(pickle.dumps(scorer)).score(PATIENT) == scorer.score(PATIENT)


def test_telemetry_is_off_before_onnx_runtime_loads():
    watch = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'onnxruntime'"
        " and sys.exit(os.environ.get('ORT_DISABLE_TELEMETRY', 'on')))\n"
        "from sevscore import Scorer"
    )
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", watch], env=environment, capture_output=True).stderr.strip() == b"1"


def test_inspect_prints_features_and_thresholds(cli, model_folder, tmp_path):
    status, out, _ = cli("inspect", model_folder)
    assert status == 0
    assert "a number from 25 to 45 °C" in out
    assert ["died", "1.000000"] in [line.split()[:2] for line in out.splitlines()]
    assert json.loads(cli("inspect", model_folder, "--json")[1])["thresholds"] == [0, 1]
    status, out, message = cli("inspect", tmp_path)
    assert (status, out) == (2, "")
    assert "cannot read model.json" in message
