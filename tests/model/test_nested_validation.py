"""No step of training sees the patients that it is judged on."""

from dataclasses import replace

import numpy as np
import pytest
from cohorts import cohort_of, ward

from sevscore import Scorer
from sevscore_training.calibration.thresholds import Rule, place
from sevscore_training.model.fitting import fit
from sevscore_training.model.folds import Folds
from sevscore_training.model.members import Members
from sevscore_training.pipeline import train


def test_folds_are_stratified_and_keep_a_patient_whole():
    outcomes = np.repeat([0, 1, 2], [900, 190, 10])
    patients = np.r_[np.arange(900) // 3, 300 + np.arange(190), np.arange(10)]  # The last ten got worse later.
    folds = Folds.of(cohort_of({"x": outcomes}, outcomes, patients=patients), 0, 9000)
    assert len(set(zip(patients, folds.of_row, strict=True))) == len(set(patients))
    assert np.bincount(folds.of_row[outcomes == 2]).tolist() == [2] * 5
    assert np.bincount(folds.of_row[outcomes == 1]).tolist() == [38] * 5


@pytest.mark.parametrize(("enough_rows", "method"), [(1000, "5-fold"), (500, "3 folds of"), (1, "2 folds of")])
def test_a_large_cohort_is_judged_on_some_folds(enough_rows, method):
    assert Folds.of(ward(1000), 0, enough_rows).method.startswith(method)


@pytest.mark.parametrize(("encoder", "rows"), [("linear", 600), ("additive", 2500), ("network", 600), ("auto", 600)])
def test_a_folds_model_does_not_change_with_that_folds_patients(encoder, rows):
    cohort, probe = ward(rows), ward(200, seed=1).values
    folds = Folds.of(cohort, 0, rows * 4 // 5)

    def answers(changed_fold):
        changed = folds.of_row == changed_fold
        values = np.where(changed[:, None], cohort.values * [3, -1, np.nan, 1, 1], cohort.values)
        other = replace(cohort, values=values, outcomes=np.where(changed, 2 - cohort.outcomes, cohort.outcomes))
        model = fit(Members(other, folds, 0), encoder, frozenset({1}))
        scores, (_, thresholds) = model.scores(probe), place(Rule("prevalence"), model.calibration)
        return np.r_[scores, model.calibration.head.probabilities(scores).ravel(), thresholds]

    untouched = answers(None)
    assert (answers(1) == untouched).all()
    assert (answers(0) != untouched).any()


@pytest.mark.parametrize("encoder", ["linear", "auto"])
def test_validation_completes_on_a_sorted_file_with_a_category_that_some_folds_lack(tmp_path, encoder):
    cohort = ward(300, shares=(200, 98, 2))
    order = cohort.outcomes.argsort()
    cohort = replace(cohort, values=cohort.values[order], outcomes=cohort.outcomes[order])
    train(cohort, tmp_path / "model", encoder=encoder)
    sidecar = Scorer.load(tmp_path / "model").sidecar
    assert sidecar.metrics["rows"] == 300
    assert sidecar.metrics["overall"]["skill"]["value"] > 10
    assert min(sidecar.category_shares) > 0
