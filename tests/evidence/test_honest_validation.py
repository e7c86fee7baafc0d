"""Training and validation together: nothing that a model has seen may flatter it."""

import json

import numpy as np
import polars as pl
import pytest

from sevscore_training.studies.simulate import CATEGORIES, NAMES, simulate


def table(rows, seed=0):
    cohort = simulate(rows, seed)
    return pl.DataFrame(cohort.values, NAMES).with_columns(outcome=np.array(CATEGORIES)[cohort.outcomes])


def train(cli, patients, folder, *options):
    patients.write_csv(file := folder / "patients.csv")
    status, _, err = cli(
        "train", file, "--outcome", "outcome", "--order", ",".join(CATEGORIES), "--out", folder / "model", *options
    )
    assert status == 0, err
    return json.loads((folder / "model" / "model.json").read_text(encoding="utf-8"))["metrics"]


@pytest.mark.parametrize(("encoder", "visits"), [("auto", 1), ("network", 4)])
def test_shuffled_outcomes_give_an_orc_near_a_half(cli, tmp_path, encoder, visits):
    """With several visits, a flexible model could tell a patient's outcome from their other rows."""
    patients = table(600).with_columns(pl.col("outcome").shuffle(seed=0)).with_row_index("patient")
    metrics = train(cli, pl.concat([patients] * visits), tmp_path, "--id", "patient", "--encoder", encoder)
    assert metrics["overall"]["orc"]["value"] == pytest.approx(0.5, abs=0.05)
    assert (metrics["patients"], metrics["rows"]) == (600, 600 * visits)
    assert "Do not deploy" in (tmp_path / "model" / "report.html").read_text(encoding="utf-8")


def test_evaluate_tells_new_patients_from_those_of_training(cli, tmp_path):
    trained = train(cli, table(2000), tmp_path, "--encoder", "linear")

    def evaluate(patients):
        patients.write_csv(tmp_path / "later.csv")
        return json.loads(cli("evaluate", tmp_path / "model", tmp_path / "later.csv", "--json")[1])

    again, fresh = evaluate(table(2000).reverse()), evaluate(table(2000, seed=1))
    assert "was fitted to" in again["concerns"][0]["message"]
    assert all(concern["level"] != "stop" for concern in fresh["concerns"])
    assert fresh["at_training"] == trained["overall"]
    assert max(entry["psi"] for entry in fresh["drift"]) < 0.05
    centres = {entry["feature"]: entry["centre"] for entry in fresh["drift"]}
    assert centres["age"] == pytest.approx(table(2000, seed=1)["age"].median(), abs=0.5)  # It is rounded.
    assert centres["cancer_diagnosis"] == pytest.approx(0.5, abs=0.04)


def test_a_model_that_learned_from_a_giveaway_is_still_stopped_on_new_patients(cli, tmp_path):
    giveaway = pl.col("outcome").str.to_uppercase().alias("discharge_code")
    train(cli, table(500).with_columns(giveaway), tmp_path, "--encoder", "linear")
    table(500, seed=1).with_columns(giveaway).write_csv(tmp_path / "later.csv")
    _, out, _ = cli("evaluate", tmp_path / "model", tmp_path / "later.csv")
    assert "Stop: The outcome seems to be given away by discharge_code" in out
