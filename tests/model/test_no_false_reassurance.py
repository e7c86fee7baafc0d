"""The rules hold for every encoder, also where the training patients suggest the opposite."""

import numpy as np
import polars as pl
import pytest
from cohorts import exported, graded

from sevscore.scoring.runtime import Graph
from sevscore_training.config import Config
from sevscore_training.intake import read_cohort

ROWS = 900
NORMAL = {"pulse": (51, 90), "resp rate": (12, 20), "SpO2": (96, 100), "Temp": (36.1, 38)}


def misleading_cohort(seed, folder):
    """Slow breathing, cold and a missing value all go with a good outcome here, and a fast pulse has a dip."""
    random = np.random.default_rng(seed)
    pulse, breaths, temperature, lactate = random.normal(size=(4, ROWS))
    saturation = 100 - random.exponential(4, ROWS).round()
    unit = random.integers(3, size=ROWS)
    unmeasured = random.random((3, ROWS)) < 0.25
    risk = np.sin(3 * pulse) + breaths + temperature * (1 + unit) / 2 + lactate - saturation / 5 - 2 * unmeasured.sum(0)
    table = {
        "age": random.integers(18, 95, ROWS),
        "pulse": (80 + 20 * pulse).round(),
        "resp rate": (18 + 4 * breaths).round(),
        "SpO2": np.where(unmeasured[0], np.nan, saturation),
        "Temp": (37 + temperature).round(1),
        "marker": np.where(unmeasured[1], np.nan, lactate.round(2)),
        "unit": [None if gap else "ABC"[level] for gap, level in zip(unmeasured[2], unit, strict=True)],
        "outcome": graded(risk + random.logistic(size=ROWS) * seed / 2, (5, 3, 2)),
    }
    pl.DataFrame(table, nan_to_null=True).write_csv(folder / "cohort.csv")
    return read_cohort(folder / "cohort.csv", Config(outcome="outcome", order=["0", "1", "2"]))


@pytest.fixture(
    scope="module",
    params=[(encoder, seed) for encoder in ["linear", "additive", "network", "auto", "points"] for seed in (0, 1)],
    ids=str,
)
def fitted(request, tmp_path_factory):
    encoder, seed = request.param
    cohort = misleading_cohort(seed, tmp_path_factory.mktemp("cohort"))
    return cohort, exported(cohort, encoder)


def sweep(graph: Graph, patients, column, values):
    """Scores of shape (values, patients)."""
    trials = np.tile(patients, (len(values), 1))
    trials[:, column] = np.repeat(values, len(patients))
    return graph.run(trials)[0].reshape(len(values), -1)


def test_a_vital_sign_further_from_normal_never_lowers_the_score(fitted):
    cohort, model = fitted
    raised = 0
    for column, feature in enumerate(cohort.features):
        assert feature.normal == NORMAL.get(feature.name)
        if feature.normal:
            low, high = feature.normal
            for start, end in [(high, 0), (low, 3 * high)]:
                steps = np.diff(sweep(model.graph, cohort.values[:40], column, np.linspace(start, end, 400)), axis=0)
                assert steps.min() > -1e-9
                raised += steps.sum(axis=0).mean() > 0.1
    assert raised >= 3


def test_a_missing_value_never_scores_below_the_best_measured_one(fitted):
    cohort, model = fitted
    optional = [column for column, feature in enumerate(cohort.features) if feature.missing_share]
    assert len(optional) >= 3
    for column in optional:
        measured = np.unique(cohort.values[:, column])[:-1]
        scores = sweep(model.graph, cohort.values[:60], column, [np.nan, *measured])
        assert (scores[0] >= scores[1:].min(axis=0) - 1e-9).all()


def test_a_value_outside_the_training_range_scores_as_its_end(fitted):
    cohort, model = fitted
    for column, feature in enumerate(cohort.features):
        if feature.training_range:
            low, high = feature.training_range
            scores = sweep(model.graph, cohort.values[:20], column, [low, high, low - 5, high + 5])
            assert scores[2:] == pytest.approx(scores[:2], abs=1e-9)


def test_the_linear_formula_has_a_term_for_each_side_and_gives_the_score(tmp_path):
    cohort = misleading_cohort(1, tmp_path)
    model = exported(cohort, "linear")
    formula, names = model.model.formula, [feature.name for feature in cohort.features]
    assert [(t.below, t.above) for t in formula.terms if t.feature == "pulse"] == [(51, None), (None, 90)]
    by_hand = formula.intercept
    for term in formula.terms:
        given = cohort.values[:, names.index(term.feature)]
        value = np.nan_to_num(given, nan=formula.imputed.get(term.feature, 0))
        if term.missing:
            value = np.isnan(given)
        elif term.level:
            value = value == "ABC".index(term.level)
        elif term.below or term.above:
            value = np.maximum(term.below - value if term.below else value - term.above, 0)
            assert term.interval[0] >= 0
        by_hand = by_hand + term.weight * value
    assert by_hand == pytest.approx(model.scores(cohort.values), abs=1e-9)
