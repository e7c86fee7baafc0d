"""`sevscore evaluate`, on files."""

import json

import numpy as np
import polars as pl
import pytest
from judged import simulate
from sklearn.metrics import cohen_kappa_score, log_loss, roc_auc_score

from handmade import CATEGORIES


@pytest.fixture(scope="module")
def patients(scorer):
    cohort = simulate(scorer, 600)
    columns = {
        f.name: [f.decode(v) for v in values] for f, values in zip(cohort.features, cohort.values.T, strict=True)
    }
    return pl.DataFrame(columns).with_columns(
        outcome=np.array(CATEGORIES)[cohort.outcomes],
        record=np.array([f"MRN-77{row // 2:04}" for row in range(600)]),
        site=np.resize(["North", "North", "South", "South"], 600),
        coma_scale=15 - cohort.outcomes - np.arange(600) % 9,
    )


@pytest.fixture
def file(patients, tmp_path):
    patients.write_csv(path := tmp_path / "private-name.csv")
    return path


def test_its_figures_are_those_of_the_scored_table(cli, model_folder, scorer, patients, file):
    status, out, err = cli("evaluate", model_folder, file, "--json", "--compare", "coma_scale", "--lower-is-worse")
    found, scored = json.loads(out), scorer.score_table(patients)
    happened, given = ([CATEGORIES.index(name) for name in scored[column]] for column in ("outcome", "category"))
    assert (status, err, found["model"]) == (0, "", scorer.id)
    assert [
        found["overall"]["log_loss"]["value"],
        found["overall"]["kappa"]["value"],
        found["existing_score"]["boundaries"][1]["auc"]["theirs"]["value"],
    ] == pytest.approx(
        [
            log_loss(happened, scored.select(f"p_{name}" for name in CATEGORIES).to_numpy()),
            cohen_kappa_score(happened, given, weights="quadratic"),
            roc_auc_score(scored["outcome"] == "died", -patients["coma_scale"]),
        ],
        abs=1e-5,
    )


def test_the_report_names_no_patient_and_no_path(cli, model_folder, file):
    options = ["--id", "record", "--subgroups", "site,diabetes", "--compare", "age"]
    for name in ("new.html", "new.json"):
        status, out, _ = cli("evaluate", model_folder, file, "--out", file.with_name(name), *options)
        written = file.with_name(name).read_text(encoding="utf-8")
        assert status == 0
        assert "600 rows of 300 patients" in out
        assert "South" in written
        for secret in ("MRN-77", file.stem, str(file.parent), str(model_folder.parent)):
            assert secret not in written
    assert "Drift from training" in file.with_name("new.html").read_text(encoding="utf-8")


def test_refused_rows_are_counted_and_warned_of(cli, model_folder, patients, file):
    in_fahrenheit = pl.when(site="North").then(pl.col("temperature") * 1.8 + 32).otherwise("temperature")
    patients.with_columns(temperature=in_fahrenheit).write_csv(file)
    _, out, _ = cli("evaluate", model_folder, file)
    assert "Left out 300: refused by the model" in out
    assert "Caution: 50% of the file's rows were left out" in out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--out", "report.pdf"], ".html or a .json"),
        (["--out", "absent/report.html"], "does not exist"),
        (["--out", "{model}/model.json"], "would overwrite"),
        (["--lower-is-worse"], "--compare"),
        (["--compare", "site"], "must be a number"),
        (["--outcome", "result"], "result"),
    ],
)
def test_a_bad_call_writes_nothing(cli, model_folder, file, monkeypatch, options, words):
    monkeypatch.chdir(file.parent)
    before = (model_folder / "model.json").read_bytes()
    status, out, err = cli("evaluate", model_folder, file, *(word.format(model=model_folder) for word in options))
    assert (status, out) == (2, "")
    assert words in err
    assert list(file.parent.iterdir()) == [file]
    assert (model_folder / "model.json").read_bytes() == before
