"""`SeverityClassifier`, and the out-of-fold predictions from it and from `train`."""

import pickle
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from admissions import FEATURES, ORDER, ROWS, admissions, save
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pages import CHECKOUT, blocks
from sevscore import InputError, Scorer
from sevscore_training import ModelWarning, RefusalWarning, SeverityClassifier

TRAIN = ["--outcome", "outcome", "--order", ",".join(ORDER), "--encoder", "linear"]


def classifier(order=ORDER, **parameters):
    return SeverityClassifier(order, encoder="linear", **parameters)


@pytest.fixture(scope="module")
def table():
    """Two rows for each patient, with a blank outcome, an impossible value and missing ones."""
    table = admissions(patient=[f"P{row // 2:03}" for row in range(ROWS)])
    temperature = table["temperature"].scatter(7, 370).scatter(range(20, 50), None)
    return table.with_columns(temperature, table["outcome"].scatter(3, None))


@pytest.fixture(scope="module")
def fitted(table):
    return classifier().fit(table[FEATURES], table["outcome"], groups=table["patient"])


@pytest.fixture(scope="module")
def patients():
    return admissions()[FEATURES].head(60)


def test_a_frame_and_its_csv_give_one_model_and_one_file_of_predictions(table, fitted, tmp_path, cli):
    model, file = tmp_path / "model", tmp_path / "command.csv"
    assert cli("train", save(table, tmp_path), *TRAIN, "--id", "patient", "--out", model, "--predictions", file)[0] == 0
    assert any("temperature in row 9" in notice for notice in fitted.notices_)
    fitted.save(tmp_path / "saved")
    fitted.save_predictions(tmp_path / "estimator.csv")
    frame = table.to_pandas()
    from_pandas = classifier(config={"id": "patient"}).fit(frame.drop(columns="outcome"), frame["outcome"])

    assert Scorer.load(model).version == Scorer.load(tmp_path / "saved").version == from_pandas.scorer_.version
    assert file.read_text() == (tmp_path / "estimator.csv").read_text()
    assert {stat.S_IMODE(path.stat().st_mode) for path in (file, tmp_path / "estimator.csv")} == {0o600}
    for folder in model, tmp_path / "saved":
        assert (folder / "report.html").exists()
        assert not any(b"P017" in path.read_bytes() for path in folder.iterdir())


def test_predictions_join_to_the_table(table, fitted):
    predictions = fitted.predictions_
    assert predictions["position"].to_list() == [row for row in range(1, ROWS + 1) if row != 4]
    assert (predictions["row"] == predictions["position"] + 1).all()
    joined = table[predictions["position"] - 1]
    assert predictions["patient", "outcome"].equals(joined["patient", "outcome"])
    assert predictions.group_by("patient").agg(pl.col("fold").n_unique())["fold"].max() == 1
    assert np.corrcoef(predictions["score"], joined["age"])[0, 1] > 0.4


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("new/held-out.csv", "in a model folder"),
        ("link/held-out.csv", "in a model folder"),
        ("admissions.csv", "would replace the table"),
        ("held-out.pdf", "cannot be written as .pdf"),
    ],
)
def test_a_bad_place_for_predictions_is_refused_before_training(table, model_folder, tmp_path, cli, file, cause):
    (tmp_path / "link").symlink_to(model_folder)
    options = ["--out", tmp_path / "new", "--predictions", tmp_path / file, "--replace"]
    status, _, messages = cli("train", save(table, tmp_path), *TRAIN, *options)
    assert status == 2
    assert cause in messages
    assert not (tmp_path / "new").exists()


def test_saving_predictions_spares_files_and_model_folders(fitted, model_folder, tmp_path):
    with pytest.raises(InputError, match="in a model folder"):
        fitted.save_predictions(model_folder / "held-out.csv")
    (tmp_path / "notes.csv").write_text("mine")
    with pytest.raises(InputError, match="replace=True"):
        fitted.save_predictions(tmp_path / "notes.csv")


def test_answers_are_the_scorers_with_columns_as_metrics_expect(fitted, patients):
    scored = fitted.scorer_.score_table(patients)
    assert fitted.classes_.tolist() == ["died", "home", "hospital"]
    assert fitted.predict(patients).tolist() == scored["category"].to_list()
    assert fitted.predict_score(patients[FEATURES[::-1]].to_pandas()).tolist() == scored["score"].to_list()
    assert fitted.predict_proba(patients) == pytest.approx(
        scored["p_died", "p_home", "p_hospital"].to_numpy(), abs=1e-5
    )
    assert fitted.score_table(patients).equals(scored)
    with pytest.raises(ValueError, match="by name"):
        fitted.predict(patients.to_numpy())


@pytest.mark.parametrize("cells", [{"temperature": 29.0}, {"age": 610}, {"age": None}, {"pain": "Agony"}])
def test_a_refused_patient_gets_the_answer_for_the_sickest(fitted, patients, cells):
    mild = {"age": 20, "temperature": 36.8, "smoker": "no", "pain": "None"}
    both = pd.DataFrame([mild, mild | cells])
    with pytest.warns(RefusalWarning, match="1 of 2 rows.*index 1"):
        labels, scores, chances = fitted.predict(both), fitted.predict_score(both), fitted.predict_proba(both)
    assert labels.tolist() == ["home", "died"]
    assert scores[1] > np.quantile(fitted.predict_score(patients), 0.95)
    assert chances[1].argmax() == 0
    assert log_loss(["home", "home"], chances, labels=fitted.classes_) < 4
    assert fitted.score_table(both)["score"].isna().tolist() == [False, True]
    with pytest.raises(ValueError, match="cannot be scored"):
        pickle.loads(pickle.dumps(fitted)).set_params(on_refusal="raise").predict(both)


def test_a_pickle_predicts_alike_and_holds_no_patient(fitted, patients, tmp_path):
    pickled = pickle.dumps(fitted)
    assert b"P017" not in pickled
    assert fitted.predictions_ is not None
    copy = pickle.loads(pickled)
    assert (copy.predict_proba(patients) == fitted.predict_proba(patients)).all()
    with pytest.raises(InputError, match="Fit it again"):
        copy.save_predictions(tmp_path / "held-out.csv")


def test_a_pipeline_of_arrays_survives_a_far_outside_patient_in_a_test_fold():
    table = admissions()
    X = table["age", "temperature"].to_numpy()
    X[0, 1] = 25
    # As in a triage scale, the lowest number is the most severe.
    y = table["outcome"].replace_strict(ORDER, [3, 2, 1]).to_numpy()
    pipeline = make_pipeline(StandardScaler(), classifier([3, 2, 1]))
    first_fold = [next(KFold(4).split(X))]
    with pytest.warns(RefusalWarning):
        (loss,) = -cross_val_score(pipeline, X, y, cv=first_fold, scoring="neg_log_loss", error_score="raise")
    assert loss < np.log(3)


def test_a_model_with_a_stop_says_so():
    table = admissions(100)
    with pytest.warns(ModelWarning, match="Stop"):
        classifier().fit(table[FEATURES], table["outcome"].shuffle(seed=1))


@pytest.mark.parametrize(
    ("parameters", "columns", "cause"),
    [
        ({"order": None}, FEATURES, "`order` must list the labels"),
        ({"order": ORDER[:2]}, FEATURES, "outside the order"),
        ({}, [*FEATURES, "outcome"], "Drop it from X"),
        ({"on_refusal": "ignore"}, FEATURES, "on_refusal"),
        ({"config": {"ignore": ["agee"]}}, FEATURES, "Did you mean age"),
    ],
)
def test_a_bad_call_is_a_value_error_with_its_cure(table, parameters, columns, cause):
    with pytest.raises(ValueError, match=cause):
        classifier(**parameters).fit(table[columns], table["outcome"])


def test_importing_the_package_loads_no_training_library():
    code = "import sys, sevscore_training; assert not {'torch', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.filterwarnings("ignore::sevscore_training.RefusalWarning")
def test_the_documented_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(save(admissions(), tmp_path).parent)
    exec(blocks("docs/python.md", "python")[1], {})
    areas = capsys.readouterr().out.splitlines()[0].strip("[]").split()
    assert min(map(float, areas)) > 0.6
    assert Scorer.load("ward-model").sidecar.categories == ORDER
    assert len(pl.read_csv("out-of-fold.csv")) == ROWS


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_the_documented_r_scores_one_patient_and_shows_the_refusal_of_another(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    script = blocks("docs/python.md", "r")[0] + 'cat(scored$category, is.na(scored$score), is.na(scored$error), "\\n")'
    run = subprocess.run(["Rscript", "-"], input=script, cwd=CHECKOUT, check=True, capture_output=True, text=True)
    assert run.stdout.splitlines()[-1].split() == ["hospital", "NA", "FALSE", "TRUE", "TRUE", "FALSE"]
