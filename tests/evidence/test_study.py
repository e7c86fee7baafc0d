"""A whole study through the commands: time, sites, rivals and an alert budget."""

import json
import shlex
import shutil

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from pages import CHECKOUT, blocks
from sevscore import InputError, Scorer
from sevscore.artifact.folder import POINTS_CARD
from sevscore.cli import run
from sevscore_training.config import Config
from sevscore_training.intake import read_cohort

ROWS = 800
TRAIN = ["--outcome", "outcome", "--order", "home,died", "--id", "patient", "--encoder", "linear"]
DAYS = np.datetime64("2021-01-01") + np.arange(ROWS)


def stays():
    """In the West the marker runs backwards. The first 40 patients come back at the end, and at another site."""
    random = np.random.default_rng(0)
    marker, frailty = random.normal(size=(2, ROWS)).round(3)
    site = np.resize(["North", "South", "East", "North", "South", "East", "West"], ROWS)
    risk = np.where(site == "West", -2, 2) * marker + frailty / 2
    return pl.DataFrame(
        {
            "patient": np.arange(ROWS) % (ROWS - 40),
            "admitted": DAYS,
            "site": site,
            "marker": marker,
            "frailty": frailty,
            "news": np.round(frailty + random.normal(size=ROWS)) + 5,
            "outcome": np.where(risk + random.logistic(size=ROWS) > 1, "died", "home"),
        }
    )


def read(table, folder, **settings):
    table.write_csv(folder / "stays.csv")
    return read_cohort(
        folder / "stays.csv", Config(outcome="outcome", order=["home", "died"], id="patient", **settings)
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    stays().write_csv(folder / "stays.csv")
    study = "--hold-out-latest admitted --hold-out-sites site --compare news --thresholds alert-rate:0.2"
    assert run(["train", str(folder / "stays.csv"), *TRAIN, *study.split(), "--out", str(folder / "model")]) == 0
    return folder / "model"


def test_no_patient_is_on_both_sides_and_training_sees_no_later_row(tmp_path):
    cohort = read(stays(), tmp_path, hold_out_latest="admitted", hold_out_sites="site")
    assert [split.name for split in cohort.splits] == ["latest, from 2022-09", "East", "North", "South", "West"]
    for split in cohort.splits:
        assert not {*cohort.patients[split.training]} & {*cohort.patients[split.judged]}
    latest = cohort.splits[0]
    assert (latest.training.tolist(), latest.judged.tolist()) == ([*range(608)], [*range(608, 760)])


def test_a_site_is_judged_as_by_a_model_trained_without_it(cli, trained, tmp_path):
    north = stays().filter(site="North")
    stays().join(north, "patient", "anti", maintain_order="left").write_csv(tmp_path / "others.csv")
    options = "--features", "marker,frailty", "--thresholds", "alert-rate:0.2", "--out", tmp_path / "others"
    assert cli("train", tmp_path / "others.csv", *TRAIN, *options)[0] == 0
    other, died = Scorer.load(tmp_path / "others"), north["outcome"] == "died"
    scores, probabilities = other.graph.run(north.select("marker", "frailty").to_numpy())
    (found,) = [split for split in Scorer.load(trained).sidecar.metrics["splits"] if split["name"] == "North"]
    assert [
        found["overall"]["orc"]["value"],
        found["boundaries"][0]["calibration"]["predicted"],
        found["boundaries"][0]["sensitivity"]["value"],
    ] == pytest.approx(
        [
            roc_auc_score(died, scores),
            probabilities[:, 1].mean(),
            recall_score(died, scores >= other.sidecar.thresholds[0]),
        ],
        abs=1e-3,
    )


def test_a_site_where_the_model_fails_is_a_stop(trained):
    sidecar = Scorer.load(trained).sidecar
    assert [feature.name for feature in sidecar.features] == ["marker", "frailty"]
    (stop,) = [concern["message"] for concern in sidecar.metrics["concerns"] if concern["level"] == "stop"]
    assert "whose site is “West”, the score ranks them worse" in stop
    page = (trained / "report.html").read_text(encoding="utf-8")
    for words in "Forest plot: ORC", "Decision curves beside news", "Alerts in 100", "at most 20% of training patients":
        assert words in page


def test_risks_that_drift_over_time_are_a_stop(cli, tmp_path):
    cured = (pl.col("admitted") > DAYS[600].item()) & (pl.col("marker") < 1.2)
    table = (
        stays()
        .filter(pl.col("site") != "West")
        .with_columns(outcome=pl.when(cured).then(pl.lit("home")).otherwise("outcome"))
    )
    table.write_csv(file := tmp_path / "stays.csv")
    _, out, _ = cli("train", file, *TRAIN, "--hold-out-latest", "admitted", "--out", tmp_path / "model")
    assert "Stop: Trained without the latest patients, their stated risk of “died” is too high" in out
    assert "| admitted: latest, from 2022-" in out


def test_moved_thresholds_keep_a_sensitivity_and_no_stale_figure(cli, trained, tmp_path):
    status, out, _ = cli("thresholds", trained)
    assert (status, "| From score | Alerts in 100 | Sensitivity" in out) == (0, True)
    assert cli("thresholds", trained, "--rule", "risk:0.3")[0] == 2
    assert cli("thresholds", trained, "--rule", "alert-rate:0.35", "--out", tmp_path / "moved")[0] == 0
    moved = Scorer.load(tmp_path / "moved")
    alerts = moved.graph.run(stays().select("marker", "frailty").to_numpy())[0] >= moved.sidecar.thresholds[0]
    metrics = moved.sidecar.metrics
    assert alerts.mean() == pytest.approx(0.35, abs=0.01)
    sensitivity = recall_score(stays()["outcome"] == "died", alerts)
    assert metrics["boundaries"][0]["sensitivity"]["value"] == pytest.approx(sensitivity, abs=0.03)
    assert metrics["existing_score"]["boundaries"][0]["same_alert_rate"] is None
    assert metrics["splits"][0]["boundaries"][0]["ppv"]["value"] is None


def test_a_new_site_keeps_the_alert_budget_and_names_several_rivals(cli, trained, tmp_path):
    sicker = stays().with_columns(pl.col("marker").mul(0.8).add(0.4).round(3), gcs=15 - pl.col("news"))
    sicker.write_csv(file := tmp_path / "site.csv")
    assert cli("recalibrate", trained, file, "--out", tmp_path / "site")[0] == 0
    found = json.loads(cli("evaluate", tmp_path / "site", file, "--compare", "news,gcs:lower", "--json")[1])
    assert found["boundaries"][0]["alert_rate"]["value"] == pytest.approx(0.2, abs=0.002)
    (gcs,) = found["other_scores"]
    assert (gcs["column"], gcs["orc"]) == ("gcs", found["existing_score"]["orc"])


def test_a_model_of_format_1_prints_an_approximate_trade_off(cli):
    status, out, _ = cli("thresholds", CHECKOUT / "tests/frozen/model-format-1-linear")
    assert (status, out.startswith("Approximate"), "Alerts in 100" in out) == (0, True, True)


def test_dates_are_never_guessed(tmp_path):
    def latest(table, spelling, **settings):
        spelt = table.with_columns(pl.col("admitted").dt.strftime(spelling))
        return read(spelt, tmp_path, hold_out_latest="admitted", **settings).splits[0].judged.tolist()

    assert latest(stays(), "%d/%m/%Y") == latest(stays(), "%m/%d/%Y") == [*range(608, 760)]
    ambiguous = stays().filter(pl.col("admitted").dt.day() <= 12)
    with pytest.raises(InputError, match="Give --dates day-first or --dates month-first"):
        latest(ambiguous, "%d/%m/%Y")
    assert latest(ambiguous, "%d/%m/%Y", dates="day-first") == latest(ambiguous, "%Y-%m-%d")
    with pytest.raises(InputError, match="row 2, column admitted: the date cannot be read"):
        latest(stays(), "%d/%m/%y")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"hold_out_sites": "marker"}, "2 to 30 sites"),
        ({"hold_out_sites": "outcome"}, "too few to train on"),
        ({"compare": ["news"], "only": ["news", "marker"]}, "Give it one role"),
        ({"compare": ["news", "site:lower"]}, "must be a number"),
    ],
)
def test_a_study_that_cannot_be_done_is_refused(tmp_path, settings, words):
    with pytest.raises(InputError, match=words):
        read(stays(), tmp_path, **settings)


def test_the_example_goes_from_the_published_table_to_a_card(cli, public_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(public_data / "data/as-published/support2.csv", tmp_path)
    shutil.copytree(CHECKOUT / "docs/examples", "docs/examples")
    for command in blocks("docs/study.md", "sh")[0].replace("\\\n", "").splitlines():
        status, _, said = cli(*shlex.split(command)[1:])
        assert status == 0, said
    sidecar = Scorer.load("models/support").sidecar
    metrics = sidecar.metrics
    assert [concern for concern in metrics["concerns"] if concern["level"] == "stop"] == []
    assert 0.05 < sidecar.category_shares[1] <= 0.1
    assert [metrics["existing_score"]["column"], metrics["other_scores"][0]["column"]] == ["aps", "sps"]
    assert "Risk of death in hospital" in (tmp_path / "models/support" / POINTS_CARD).read_text(encoding="utf-8")
