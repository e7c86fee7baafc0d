"""The two commands, as a user runs them."""

import shutil

import numpy as np
import polars as pl
import pytest

from sevscore import Scorer
from sevscore.artifact.folder import demo_folder
from sevscore_training.pipeline import train
from sevscore_training.studies.simulate import CATEGORIES, NAMES, outcomes_of, pile_up, simulate


def test_simulate_writes_the_published_shares_and_repeats_from_a_seed(cli, tmp_path):
    assert cli("simulate", "--rows", 250_000, "--seed", 3, "--out", tmp_path / "cohort.csv")[0] == 0
    table = pl.read_csv(tmp_path / "cohort.csv")
    outcomes = outcomes_of(table[NAMES].to_numpy())
    assert table["outcome"].to_list() == np.array(CATEGORIES)[outcomes].tolist()
    assert np.bincount(outcomes) / len(table) == pytest.approx([0.28, 0.29, 0.43], abs=0.01)
    assert table["years_smoked"].min() == 0
    same, other = (cli("simulate", "--rows", 5, "--seed", seed)[1] for seed in (3, 4))
    assert same == table.head(5).write_csv() != other


@pytest.mark.parametrize(
    ("patient", "outcome"),
    [
        ([0, 0, 1, 0, 0, 46, 0, 0], "died"),
        ([0, 1, 0, 1, 0, 20, 80, 0], "died"),
        ([0, 1, 0, 1, 0, 20, 70, 0], "hospital"),
        ([1, 0, 0, 0, 50, 70, 50, 0], "died"),
        ([1, 0, 0, 0, 0, 40, 50, 0], "hospital"),
        ([1, 1, 1, 0, 0, 34, 0, 0], "home"),
        ([1, 1, 1, 0, 0, 36, 0, 0], "hospital"),
        ([0, 0, 0, 0, 0, 78, 0, 0], "hospital"),
        ([0, 0, 0, 0, 0, 76, 0, 0], "home"),
    ],
)
def test_each_line_of_the_outcome_rule(patient, outcome):
    assert CATEGORIES[outcomes_of(np.array([patient], float))[0]] == outcome


def test_pile_up_of_even_and_of_piled_scores():
    assert pile_up(np.linspace(0, 1, 60_000)) == pytest.approx(0.99 * 3 / 60, abs=1e-3)
    assert pile_up(np.arange(3000) % 3) == 1


@pytest.mark.parametrize("option", [("--rows", 0), ("--rows", 10**12), ("--seed", -1)])
def test_simulate_refuses_a_bad_number(cli, tmp_path, option):
    status, _, message = cli("simulate", *option, "--out", tmp_path / "cohort.csv")
    assert (status, [*tmp_path.iterdir()]) == (2, [])
    assert option[0] in message


def new_site(rows, seed):
    """Where half of those who would have died elsewhere survive in hospital."""
    cohort = simulate(rows, seed)
    saved = (cohort.outcomes == 2) & (np.random.default_rng(seed).random(rows) < 0.5)
    return pl.DataFrame(cohort.values, NAMES).with_columns(outcome=np.array(CATEGORIES)[cohort.outcomes - saved])


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    train(simulate(3000, 0), out := tmp_path_factory.mktemp("linear"), encoder="linear", thresholds="sensitivity:0.8")
    return out


@pytest.mark.parametrize("kind", ["linear", "demo"])
def test_recalibration_keeps_each_score_and_corrects_the_risks(cli, tmp_path, linear, kind):
    folder = linear if kind == "linear" else demo_folder()
    new_site(3000, 3).write_csv(tmp_path / "site.csv")  # The demo was trained on the patients of seed 1.
    status, out, message = cli("recalibrate", folder, tmp_path / "site.csv", "--out", tmp_path / "site")
    assert status == 0, message
    parent, child, later = Scorer.load(folder), Scorer.load(tmp_path / "site"), new_site(20_000, 2)
    (old_scores, old_risks), (scores, risks) = (s.graph.run(later[NAMES].to_numpy(order="c")) for s in (parent, child))
    died = (later["outcome"] == "died").to_numpy()
    assert (scores == old_scores).all()
    assert old_risks[:, 2].mean() > died.mean() + 0.15
    assert risks[:, 2].mean() == pytest.approx(died.mean(), abs=0.015)
    assert np.mean((risks[:, 2] - died) ** 2) < 0.8 * np.mean((old_risks[:, 2] - died) ** 2)
    assert child.sidecar.provenance.parent == parent.version != child.version
    assert f"Recalibrated from version {parent.version}" in out
    assert child.sidecar.thresholds != parent.sidecar.thresholds
    assert (child.sidecar.features, child.sidecar.card) == (parent.sidecar.features, parent.sidecar.card)
    assert (child.sidecar.threshold_rule == "sensitivity:0.8") == (kind == "linear")


def test_a_recalibrated_model_can_be_recalibrated_under_another_rule(cli, tmp_path, linear):
    new_site(500, 1).write_csv(site := tmp_path / "site.csv")
    out = tmp_path / "model"
    assert cli("recalibrate", linear, site, "--out", out)[0] == 0
    first = Scorer.load(out)
    assert cli("recalibrate", out, site, "--out", out, "--replace", "--thresholds", "-0.5,0.75")[0] == 0
    second = Scorer.load(out).sidecar
    assert (second.thresholds, second.provenance.parent) == ([-0.5, 0.75], first.version)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda site: site.filter(pl.col("outcome") != "died"), "'died' has 0"),
        (lambda site: site.with_columns(pl.col("age") * 2), "age must be a number from 0 to 100"),
    ],
    ids=["a category is absent", "half of the rows are refused"],
)
def test_recalibration_refuses_patients_who_cannot_stand_for_the_site(cli, tmp_path, linear, spoil, cause):
    spoil(new_site(500, 1)).write_csv(tmp_path / "site.csv")
    status, _, message = cli("recalibrate", linear, tmp_path / "site.csv", "--out", tmp_path / "model")
    assert (status, (tmp_path / "model").exists()) == (2, False)
    assert cause in message


def table_of(cohort):
    return pl.DataFrame(cohort.values, NAMES).with_columns(outcome=np.array(CATEGORIES)[cohort.outcomes])


def test_the_patients_of_training_are_noticed_even_after_a_recalibration(cli, tmp_path, linear):
    new_site(600, 1).write_csv(site := tmp_path / "site.csv")
    table_of(simulate(3000, 0)).sample(600, shuffle=True, seed=0).write_csv(subset := tmp_path / "subset.csv")
    child = tmp_path / "child"
    assert cli("recalibrate", linear, site, "--out", child)[0] == 0
    for model in linear, child:
        status, _, message = cli("recalibrate", model, subset, "--out", tmp_path / "refused")
        assert (status, (tmp_path / "refused").exists()) == (2, False)
        assert "sevscore thresholds MODEL" in message
    new_site(600, 1).head(400).write_csv(site)
    for model, file, stops in (child, subset, True), (child, site, True), (linear, site, False):
        assert ("that the model was fitted to" in cli("evaluate", model, file)[1]) == stops


def test_moved_thresholds_keep_their_promise_and_no_stale_figure(cli, tmp_path, linear):
    assert cli("thresholds", linear, "--rule", "sensitivity:0.95", "--out", tmp_path / "moved")[0] == 0
    parent, moved, later = Scorer.load(linear), Scorer.load(tmp_path / "moved"), simulate(20_000, 5)
    given = moved.score_matrix(later.values)[0].category
    assert moved.onnx == parent.onnx
    assert [np.mean(given[later.outcomes >= k] >= k) for k in (1, 2)] == pytest.approx([0.95, 0.95], abs=0.02)
    assert moved.sidecar.category_shares == pytest.approx(np.bincount(given) / len(given), abs=0.025)
    metrics = moved.sidecar.metrics
    assert metrics["overall"]["orc"] == parent.sidecar.metrics["overall"]["orc"]
    assert metrics["overall"]["under_triage"]["value"] is metrics["boundaries"][1]["npv"]["value"] is None
    assert "thresholds were moved after validation" in (tmp_path / "moved/report.html").read_text(encoding="utf-8")


def test_thresholds_that_leave_a_category_empty_are_refused(cli, tmp_path, linear):
    status, _, message = cli("thresholds", linear, "--rule", "-0.5,90", "--out", tmp_path / "moved")
    assert (status, (tmp_path / "moved").exists()) == (2, False)
    assert "--rule: these cut-offs would give 'died' to no patient" in message


def test_a_model_with_a_stop_does_not_replace_one_without(cli, tmp_path, linear):
    sound = tmp_path / "sound"
    shutil.copytree(linear, sound)
    shuffled = new_site(600, 1).with_columns(pl.col("outcome").shuffle(0))
    shuffled.write_csv(file := tmp_path / "shuffled.csv")
    training = ["train", file, "--outcome", "outcome", "--order", ",".join(CATEGORIES), "--encoder", "linear"]
    for command in training, ["recalibrate", linear, file]:
        status, _, message = cli(*command, "--out", sound, "--replace")
        assert (status, Scorer.load(sound).version) == (2, Scorer.load(linear).version)
        assert "Stop: The score is not shown to rank" in message
        assert "sevscore approve NEW" in message
