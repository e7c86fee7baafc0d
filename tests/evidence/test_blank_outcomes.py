"""Outcomes that are blank for a reason, and follow-up times among the features."""

import numpy as np
import polars as pl
import pytest
from judged import simulate

from sevscore import Scorer
from sevscore.artifact.sidecar import Feature
from sevscore_training.evidence import blanks
from sevscore_training.intake.suspicions import is_follow_up_time

TRAIN = ["--outcome", "outcome", "--order", "alive,dead", "--encoder", "linear"]


def survival(rows=3000):
    """Death within five years. The outcome is blank for those who were last seen alive before then."""
    random = np.random.default_rng(0)
    age, marker = random.normal(size=(2, rows))
    death, last_seen = random.exponential(7 * np.exp(-0.8 * age - 0.5 * marker)), random.uniform(0, 10, rows)
    outcome = np.where(np.minimum(death, 5) > last_seen, "", np.where(death <= 5, "dead", "alive"))
    columns = {"age": (60 + 10 * age).round(), "marker": marker, "time": np.minimum(death, last_seen)}
    return pl.DataFrame(columns | {"outcome": outcome})


def test_leaving_the_censored_out_is_a_stop_in_training_and_in_evaluation(cli, tmp_path):
    survival().write_csv(file := tmp_path / "cohort.csv")
    assert cli("train", file, *TRAIN, "--ignore", "time", "--out", tmp_path / "model")[0] == 0
    stop, _ = Scorer.load(tmp_path / "model").notices
    words = "differ from the rest (in their scores, which are lower, age and marker)"
    assert words in stop["message"]
    assert words in cli("evaluate", tmp_path / "model", file)[1]


def test_the_follow_up_time_is_named_as_leakage(cli, tmp_path):
    survival().write_csv(file := tmp_path / "cohort.csv")
    assert "Likely leakage: time." in cli("train", file, *TRAIN, "--write-config", tmp_path / "config.toml")[2]


@pytest.mark.parametrize("rows", [40, 400, 4000])
def test_outcomes_that_are_blank_at_random_do_not_differ(scorer, rows):
    for seed in range(20):
        cohort = simulate(scorer, 2 * rows, seed, without_outcome=simulate(scorer, rows, 100 + seed).values)
        assert blanks.compare(cohort, scorer) == {
            "share": pytest.approx(1 / 3, abs=1e-5),
            "score": None,
            "features": {},
        }


def test_a_few_blank_outcomes_are_not_looked_into(scorer):
    elderly = simulate(scorer, 200, 1).values.copy()
    elderly[:, 0] = 90
    assert blanks.compare(simulate(scorer, 4000, without_outcome=elderly), scorer) is None
    assert "age" in blanks.compare(simulate(scorer, 1000, without_outcome=elderly), scorer)["features"]


@pytest.mark.parametrize(
    ("name", "cut_short", "expected"),
    [
        *(
            (name, False, True)
            for name in ["futime", "Follow-up (days)", "OS_MONTHS", "days_to_death", "survival_time"]
        ),
        *((name, True, True) for name in ["time", "d.time"]),
        ("time", False, False),
        *((name, True, False) for name in ["days_since_symptom_onset", "prothrombin_time", "followup_visits"]),
    ],
)
def test_a_follow_up_time_is_told_by_its_name_and_values(name, cut_short, expected):
    outcomes = np.arange(400) % 2
    values = np.random.default_rng(0).exponential(np.where(outcomes & cut_short, 1, 3))
    feature = Feature(name=name, kind="number", training_range=(0, 100), typical=1)
    assert is_follow_up_time(feature, values, outcomes) == expected
