"""The ONNX file, and the folder that holds it."""

import errno
import os
from dataclasses import replace
from threading import Thread
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from cohorts import cohort_of, exported, members_of, ward
from onnx.reference import ReferenceEvaluator

from sevscore import Scorer
from sevscore.artifact import drafts
from sevscore.errors import InputError, ModelError
from sevscore.scoring.runtime import Graph
from sevscore_training import pipeline
from sevscore_training.export.onnx_file import export, verify
from sevscore_training.export.publish import publish
from sevscore_training.model.fitting import FittedModel
from sevscore_training.model.head import Head
from sevscore_training.model.layers import Dense, chain, rescale, run
from sevscore_training.model.uncertainty import Spread, fit_spread
from sevscore_training.release import save
from sevscore_training.studies.simulate import simulate

OLD, NEW = {"model.json": b"old", "model.onnx": b"old"}, {"model.json": b"new", "model.onnx": b"new"}
HEAD = Head(np.array([0.0, 1]), np.array([[-1.0], [1]]))


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".versions"}


@pytest.mark.parametrize("encoder", ["linear", "additive", "network"])
def test_the_file_is_standard_onnx_that_another_runtime_runs(encoder):
    cohort = ward(400)
    fitted = exported(cohort, encoder)
    model = onnx.load_from_string(fitted.onnx)
    assert (model.ir_version, [(opset.domain, opset.version) for opset in model.opset_import]) == (10, [("", 18)])
    scores, probabilities = ReferenceEvaluator(model).run(["score", "probabilities"], {"features": cohort.values})
    assert scores == pytest.approx(fitted.model.scores(cohort.values), abs=1e-9)
    assert probabilities == pytest.approx(fitted.model.calibration.head.probabilities(scores), abs=1e-9)


def test_two_categories_use_one_sigmoid():
    model = onnx.load_from_string(exported(ward(300, shares=(1, 1)), "linear").onnx)
    assert [node.op_type for node in model.graph.node if node.op_type in ("Sigmoid", "Softmax")] == ["Sigmoid"]


def first_trees(cohort):
    """The first stage of trees for a cohort of one feature: as LightGBM has it, as a layer, and in ONNX Runtime."""
    members = members_of(cohort)
    inputs, trees = members.inputs(frozenset()), members.score("trees", 1, frozenset())
    spread = Spread(np.zeros(1), Dense(np.zeros((1, 1)), np.ones(1)), rescale(0, 1))
    file = export(FittedModel("trees", inputs, trees, SimpleNamespace(head=HEAD)), spread, 1)
    return members.trees(frozenset())._booster, chain(inputs, trees), Graph(file)


def test_trees_cut_exactly_where_lightgbm_does():
    values = np.r_[0, 1, 0.5 + 1e-12 * np.arange(-100, 100)]  # In single precision these are three numbers.
    booster, encoder, graph = first_trees(cohort_of({"x": values}, values > 0.5))
    cut = booster.dump_model()["tree_info"][0]["tree_structure"]["threshold"]
    trials = np.r_[cut, np.nextafter(cut, 1), values][:, None]
    scores, _ = graph.run(trials)
    assert scores == pytest.approx(run(encoder, trials)[:, 0], abs=1e-12)
    assert scores[1] - scores[0] > 0.5


def test_trees_that_could_not_split_export():
    booster, encoder, graph = first_trees(cohort_of({"x": np.arange(12)}, np.arange(12) // 8))
    assert all(tree["num_leaves"] == 1 for tree in booster.dump_model()["tree_info"])
    assert graph.run(np.array([[3.0]]))[0] == pytest.approx(run(encoder, np.array([[3.0]]))[:, 0])


@pytest.mark.parametrize("fault", ["score", "imputation", "head", "spread"])
def test_a_file_that_differs_from_torch_is_caught(fault):
    cohort = ward(300)
    fitted = exported(cohort, "linear")
    model, head = fitted.model, fitted.model.calibration.head
    spread = fit_spread(model, [replace(model, encoder=chain(model.encoder, rescale(1, 0.1)))], cohort.values, 0)
    other_fill = replace(model.inputs, fill=model.inputs.fill + np.eye(5)[0])  # No age is missing.
    wrong = {
        "score": (replace(model, encoder=chain(model.encoder, rescale(1, 1e-6))), spread),
        "imputation": (replace(model, inputs=other_fill), spread),
        "head": (replace(model, calibration=SimpleNamespace(head=Head(head.knots, head.log_odds + 1e-4))), spread),
        "spread": (model, replace(spread, along_the_score=chain(spread.along_the_score, rescale(1, 1e-4)))),
    }
    rest = model, spread, fitted.thresholds, cohort.features, cohort.values
    verify(export(model, spread, 5), *rest)
    with pytest.raises(ModelError, match="nothing was written"):
        verify(export(*wrong[fault], 5), *rest)


def test_training_writes_a_folder_that_loads_and_names_no_path(tmp_path):
    cohort, out = ward(400), tmp_path / "new" / "ward"
    sidecar = pipeline.train(cohort, out, encoder="linear", thresholds="prevalence")
    scorer = Scorer.load(out)
    assert scorer.sidecar == sidecar
    assert sidecar.category_shares == pytest.approx([0.5, 0.3, 0.2])
    assert sorted(content(out)) == ["model.json", "model.onnx", "report.html"]
    assert scorer.version.encode() in content(out)["report.html"]
    assert not any(word in text for text in content(out).values() for word in (bytes(tmp_path), b"site-packages"))
    assert out.stat().st_mode == out.parent.stat().st_mode


def test_features_that_never_vary_are_refused(tmp_path):
    with pytest.raises(InputError, match="No feature tells the outcomes apart"):
        pipeline.train(cohort_of({"x": np.ones(50)}, np.arange(50) % 2), tmp_path / "model")
    assert not content(tmp_path)


@pytest.fixture
def published(tmp_path):
    publish(tmp_path / "model", OLD, replace=False)
    return tmp_path / "model"


def test_a_model_is_not_overwritten_unasked(published):
    with pytest.raises(InputError, match="--replace"):
        publish(published, NEW, replace=False)
    assert content(published) == OLD


@pytest.mark.parametrize("exchange", [drafts.RENAME_EXCHANGE, -1], ids=["in one step", "where unsupported"])
def test_replacing_keeps_the_folders_other_files_and_a_link_to_it(published, monkeypatch, exchange):
    monkeypatch.setattr(drafts, "RENAME_EXCHANGE", exchange)
    (published / "notes.txt").write_bytes(b"signed off")
    (link := published.with_name("current")).symlink_to(published)
    publish(link, NEW, replace=True)
    assert content(published) == NEW | {"notes.txt": b"signed off"}
    assert [content(kept) for kept in published.glob(".versions/*/")] == [OLD]
    assert sorted(published.parent.iterdir()) == [link, published]
    assert link.is_symlink()


@pytest.mark.parametrize("out", ["data", "data/patients.csv", "data/patients.csv/model"])
def test_what_is_no_model_is_never_replaced(tmp_path, out):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "patients.csv").write_bytes(b"rows")
    with pytest.raises(InputError, match="--out"):
        publish(tmp_path / out, NEW, replace=True)
    assert content(tmp_path / "data") == {"patients.csv": b"rows"}


def test_an_empty_folder_is_filled(tmp_path):
    publish(tmp_path, NEW, replace=False)
    assert content(tmp_path) == NEW


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("name", ["model", "another"])
def test_a_failure_midway_changes_nothing(published, monkeypatch, fault, name):
    def fail(descriptor):
        raise fault

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        publish(published.with_name(name), NEW, replace=True)
    assert [*published.parent.iterdir()] == [published]
    assert content(published) == OLD


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems need two renames")
def test_a_reader_never_finds_the_folder_absent(published):
    writer = Thread(target=lambda: [publish(published, files, replace=True) for files in [NEW, OLD] * 20])
    writer.start()
    while writer.is_alive():
        assert published.is_dir()
    assert content(published) == OLD


def test_a_model_fitted_in_memory_is_the_one_that_is_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = simulate(300, seed=0)
    model = pipeline.fit_model(cohort, encoder="linear")
    assert not any(tmp_path.iterdir())
    assert sorted(model.held_out.rows) == list(range(300))
    save(model, tmp_path / "model")
    loaded = Scorer.load(tmp_path / "model")
    assert (loaded.sidecar, loaded.onnx) == (model.sidecar, model.onnx)
    assert loaded.version == Scorer("model", model.sidecar, model.onnx).version
