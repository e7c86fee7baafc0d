"""The linear bottleneck against published fits, statsmodels and numerical derivatives."""

import json

import numpy as np
import polars as pl
import pytest
from cohorts import cohort_of, exported, graded, ward
from scipy.optimize import approx_fprime
from scipy.special import expit
from statsmodels.api import Logit, add_constant

from sevscore_training.model.stereotype import Stereotype
from sevscore_training.studies.simulate import simulate

EQUAL_SLOPES = 1e-6


def test_pathogen_a_gives_the_published_weights_thresholds_and_accuracy():
    fitted, fresh = exported(simulate(100_000, 0), "linear"), simulate(100_000, 1)
    published = [-0.223, -0.142, 0.431, 0.481, 1.189, 1.441, 0.864, 1.109]
    weights = np.array([term.weight_per_sd for term in fitted.model.formula.terms])
    scale = published[5] / weights[5]
    assert weights * scale == pytest.approx(published, abs=0.08)
    assert fitted.thresholds * scale == pytest.approx([-1.755, 0.292], abs=0.08)
    assert np.mean(fitted.categories(fresh.values) == fresh.outcomes) >= 0.792


@pytest.mark.parametrize("name", ["agresti_polviews.csv", "agresti_stemcell.csv"])
def test_equal_slopes_and_no_penalty_give_the_published_adjacent_category_fit(public_data, name):
    folder = public_data / "data" / "reference"
    fits = json.loads((folder / "reference.json").read_bytes())["fits"]
    (reference,) = (fit for fit in fits if (fit["data"], fit["model"]) == (name, "adjacent_logit"))
    table = pl.read_csv(folder / name)
    terms = (term.partition("=") for term in reference["terms"])
    x = np.column_stack([table[column] == level if level else table[column] for column, _, level in terms]) * 1.0
    outcomes = np.array([reference["order"].index(label) for label in table["outcome"]])
    model = Stereotype(x, outcomes, np.bincount(outcomes))
    weights, intercepts, slopes = model.split(model.fit([], np.zeros(2, int), EQUAL_SLOPES).parameters)
    assert slopes == pytest.approx(1)
    assert weights == pytest.approx(reference["expected"]["beta"], abs=0.001)
    assert -intercepts == pytest.approx(reference["expected"]["thresholds"], abs=0.001)


@pytest.mark.parametrize("categories", [2, 5])
def test_the_derivatives_match_finite_differences(categories):
    random = np.random.default_rng(categories)
    outcomes = random.integers(categories, size=5000)
    model = Stereotype(random.normal(size=(5000, 3)), outcomes, np.bincount(outcomes))
    at = random.normal(size=1 + 2 * categories) / 2
    here = model(at)
    assert here.gradient == pytest.approx(approx_fprime(at, lambda p: model(p).loss, 1e-7), abs=0.01)
    assert here.information + here.remainder == pytest.approx(approx_fprime(at, lambda p: model(p).gradient), abs=0.01)
    assert model.row_gradients(at).sum(axis=0) == pytest.approx(here.gradient)


@pytest.mark.parametrize("visits", [1, 4])
def test_two_categories_give_logistic_regression_and_its_intervals(visits):
    """Repeating each patient's row adds no evidence, so the intervals must not narrow."""
    random = np.random.default_rng(0)
    x = random.normal([50, 0], [10, 0.01], (8000, 2))
    outcomes = (random.random(8000) < expit((x - [55, 0]) @ [0.1, -50])).astype(int)
    expected = Logit(outcomes, add_constant(x)).fit(disp=False)
    rows = np.arange(8000).repeat(visits)
    fitted = exported(cohort_of({"a": x[rows, 0], "b": x[rows, 1]}, outcomes[rows], patients=rows), "linear")
    spread = (x @ expected.params[1:]).std()
    assert fitted.graph.run(x)[1][:, 1] == pytest.approx(expected.predict(), abs=0.002)
    for term, interval in zip(fitted.model.formula.terms, expected.conf_int()[1:] / spread, strict=True):
        assert np.mean(term.interval) == pytest.approx(interval.mean(), rel=0.005)
        assert np.ptp(term.interval) == pytest.approx(np.ptp(interval), rel=0.03)


def test_the_formula_in_raw_units_gives_the_exported_score():
    cohort = ward(800)
    fitted = exported(cohort, "linear")
    formula, names = fitted.model.formula, [feature.name for feature in cohort.features]
    scores = np.full(800, formula.intercept)
    for term in formula.terms:
        raw, feature = cohort.values[:, names.index(term.feature)], cohort.features[names.index(term.feature)]
        filled = np.nan_to_num(raw, nan=formula.imputed.get(term.feature, np.inf))
        value = np.isnan(raw) if term.missing else filled == feature.levels.index(term.level) if term.level else filled
        scores += term.weight * value
    assert scores == pytest.approx(fitted.scores(cohort.values), abs=1e-9)


def test_a_level_seen_in_two_rows_is_shrunk():
    random = np.random.default_rng(0)
    age, unit = random.normal(size=600), random.integers(2, size=600)
    outcomes = graded(age + random.logistic(size=600), [1, 1])
    unit[np.flatnonzero(outcomes)[:2]] = 2
    terms = exported(cohort_of({"age": age, "unit": unit}, outcomes, levels={"unit": 3}), "linear").model.formula.terms
    (rare,) = (term for term in terms if term.level == "level 2")
    assert rare.interval[0] < 0 < rare.weight < 1.5  # Unshrunk, it would be infinite.


def test_the_order_of_rows_and_the_units_do_not_matter():
    cohort = ward(800)
    units, order = np.array([12, 1e-9, 1e9, 1, 1]), np.random.default_rng(0).permutation(800)
    columns = dict(zip([feature.name for feature in cohort.features], (cohort.values[order] * units).T, strict=True))
    other = cohort_of(columns, cohort.outcomes[order], levels={"unit": 4}, flags=["frail"])
    expected = exported(cohort, "linear").scores(cohort.values)
    assert exported(other, "linear").scores(cohort.values * units) == pytest.approx(expected, abs=1e-6)
