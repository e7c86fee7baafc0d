"""What holds for any fitted model, and what each encoder adds."""

from dataclasses import replace

import numpy as np
import pytest
from cohorts import cohort_of, exported, graded, members_of, ward
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import spearmanr

from sevscore import Scorer
from sevscore.artifact.folder import demo_folder
from sevscore.errors import InputError
from sevscore.scoring.assessment import categorise, rounded
from sevscore_training.model import inputs
from sevscore_training.model.layers import chain, run
from sevscore_training.studies.simulate import nearness, order_inside, simulate

ENCODERS = ["linear", "additive", "network", "auto"]
ODDITIES = {
    "near 1e9": lambda x, y, random: 1e9 + x,
    "near 1e-9": lambda x, y, random: 1e-9 * x,
    "one far outlier": lambda x, y, random: np.r_[1e12, x[1:]],
    "gives the outcome away": lambda x, y, random: y,
    "constant": lambda x, y, random: 0 * x,
    "constant but for one row": lambda x, y, random: np.r_[1, 0 * x[1:]],
    "missing but for two rows": lambda x, y, random: np.r_[x[:2], np.nan * x[2:]],
    "few values": lambda x, y, random: np.sign(x),
    "noise": lambda x, y, random: random.normal(size=len(x)),
}


def assert_sound(fitted, cohort):
    scores, _ = fitted.graph.run(cohort.values)
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=1e-6)
    assert (np.diff(fitted.thresholds) > 0).all()
    assert fitted.categories(cohort.values).max() == len(cohort.categories) - 1

    random = np.random.default_rng(0)
    mixed = random.permuted(cohort.values, axis=0) * random.choice([1, 1, 1, -30, np.nan], cohort.values.shape)
    scores, probabilities = fitted.graph.run(np.vstack([cohort.values, mixed]))
    assert (probabilities >= 0).all()
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-12)
    at_least = probabilities[scores.argsort(), ::-1].cumsum(axis=1)
    assert np.diff(at_least, axis=0).min() > -1e-12
    assert (categorise(scores, fitted.thresholds) == (rounded(scores)[:, None] >= fitted.thresholds).sum(axis=1)).all()


@pytest.mark.parametrize("encoder", ENCODERS)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 1000),
    rows=st.integers(60, 400),
    shares=st.lists(st.integers(1, 30), min_size=2, max_size=10),
    noise=st.sampled_from([0.3, 1, 100]),
)
def test_any_fitted_model_is_ordered_and_can_give_the_worst_category(encoder, seed, rows, shares, noise):
    cohort = ward(rows, seed, shares, noise)
    assert_sound(exported(cohort, encoder, seed=seed), cohort)


@pytest.mark.parametrize("encoder", ["linear", "additive", "auto"])
@pytest.mark.parametrize("oddity", ODDITIES)
def test_an_odd_column_gives_a_finite_model_that_exports(encoder, oddity):
    random = np.random.default_rng(0)
    age, x = random.normal(size=(2, 200))
    outcomes = graded(age + x + random.logistic(size=200), [6, 3, 1])
    cohort = cohort_of({"age": age, "odd": ODDITIES[oddity](x, outcomes, random), "age again": age}, outcomes)
    fitted = exported(cohort, encoder)
    assert_sound(fitted, cohort)
    assert np.corrcoef(fitted.scores(cohort.values), outcomes)[0, 1] > 0.3


@pytest.fixture(scope="module")
def ward_models():
    return {encoder: exported(ward(3000), encoder, enough_rows=1800) for encoder in ENCODERS}


def test_each_encoder_adds_skill_and_stays_calibrated(ward_models):
    fresh = ward(20_000, seed=1)
    happened, errors = fresh.outcomes[:, None] > np.arange(2), {}
    for encoder, fitted in ward_models.items():
        risks = 1 - fitted.graph.run(fresh.values)[1].cumsum(axis=1)[:, :2]
        errors[encoder] = np.mean((risks - happened) ** 2)
        gaps = np.take_along_axis(risks - happened, risks.argsort(axis=0), 0).reshape(10, -1, 2).mean(axis=1)
        assert np.abs(gaps).mean() < 0.025, encoder
    assert errors["linear"] > errors["additive"] > errors["network"] > errors["auto"]


def test_the_additive_score_has_no_interaction_and_learns_a_bend(ward_models):
    grid = np.array([[age, pulse, 1, frail, 0] for age, frail in [(40, 0), (80, 1)] for pulse in (56, 80, 104)], float)
    young, old = ward_models["additive"].scores(grid).reshape(2, 3)
    assert np.ptp(old - young) < 1e-9
    assert young[0] > young[1] + 0.5 < young[2]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_value_beyond_the_training_range_counts_as_its_end(ward_models, encoder):
    cohort = ward(3000)
    at_end, beyond = cohort.values[:50].copy(), cohort.values[:50].copy()
    at_end[:, 0], beyond[:, 0] = cohort.features[0].training_range[1], 1e6
    assert ward_models[encoder].scores(beyond) == pytest.approx(ward_models[encoder].scores(at_end), abs=1e-9)


def test_auto_loses_next_to_nothing_where_the_truth_is_linear():
    random = np.random.default_rng(0)
    x, truth = random.normal(size=(4, 4000)), np.array([1, -1, 0.5, 0])
    cohort = cohort_of(dict(zip("abcd", x, strict=True)), random.random(4000) < expit(truth @ x))
    assert np.corrcoef(exported(cohort, "auto", enough_rows=4000).scores(x.T.copy()), truth @ x)[0, 1] > 0.99


def test_auto_orders_patients_whose_category_is_certain():
    x = np.random.default_rng(0).normal(size=(3, 3000))
    truth = x[0] + x[1] + np.abs(x[2])
    outcomes = graded(truth, [1, 1, 1])
    cohort = cohort_of(dict(zip("abc", x[:, :1000], strict=True)), outcomes[:1000])
    scores = exported(cohort, "auto").scores(x.T[1000:].copy())
    for category in range(3):
        inside = outcomes[1000:] == category
        assert spearmanr(scores[inside], truth[1000:][inside]).statistic > 0.9


def assert_monotone(score, cohort):
    """Along a fine grid of each declared feature. Pulse and frailty are declared against the data."""
    for column, feature in enumerate(cohort.features):
        if feature.monotone:
            grid = np.linspace(*feature.training_range, 150) if feature.training_range else np.array([0.0, 1])
            patients = cohort.values[:60].repeat(len(grid), axis=0)
            patients[:, column] = np.tile(grid, 60)
            steps = np.diff(rounded(score(patients)).reshape(60, -1)) * inputs.DIRECTIONS[feature.monotone]
            assert steps.min() >= 0, feature.name
            assert steps.max() > 0 or feature.name != "age"


MONOTONE = {"age": "increasing", "pulse": "decreasing", "lactate": "increasing", "frail": "decreasing"}


@pytest.mark.parametrize(("member", "stage"), [("linear", 0), ("additive", 0), ("network", 0), ("trees", 3)])
def test_a_monotone_declaration_holds_in_every_member(member, stage):
    cohort = ward(1000, monotone=MONOTONE)
    members = members_of(cohort)
    layer = chain(members.inputs(frozenset()), members.score(member, stage, frozenset()))
    assert_monotone(lambda patients: run(layer, patients), cohort)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_a_monotone_declaration_holds_in_the_exported_model(encoder, ward_models):
    cohort = ward(1500, monotone=MONOTONE)
    assert_monotone(exported(cohort, encoder).scores, cohort)
    if encoder != "linear":
        with pytest.raises(AssertionError, match=r"pulse|age"):
            assert_monotone(ward_models[encoder].scores, cohort)


def test_a_seed_gives_the_same_file():
    first, again, other = (exported(ward(600), "auto", seed=seed).onnx for seed in (3, 3, 4))
    assert first == again != other


def test_a_fit_to_a_sample_of_a_huge_cohort_is_close_to_the_whole(monkeypatch):
    cohort = ward(6000)
    cohort = replace(cohort, values=cohort.values[cohort.outcomes.argsort()], outcomes=np.sort(cohort.outcomes))
    whole = exported(cohort, "linear")
    monkeypatch.setattr(inputs, "MOST_CELLS", 20_000)
    sampled = exported(cohort, "linear")
    assert sampled.model.facts["rows_fitted"] == 2000
    assert np.corrcoef(whole.scores(cohort.values), sampled.scores(cohort.values))[0, 1] > 0.98


def test_too_many_columns_are_refused():
    cohort = cohort_of({"code": np.arange(2001)}, np.arange(2001) % 2, levels={"code": 2001})
    with pytest.raises(InputError, match=r"2,001 columns.*--ignore"):
        exported(cohort, "auto")


def assert_meets_the_pathogen_a_targets(scores_of, thresholds, accuracy=0.98):
    fresh = simulate(10_000, 2)
    scores = scores_of(fresh.values)
    assert np.mean(categorise(scores, thresholds) == fresh.outcomes) >= accuracy
    assert order_inside(scores, fresh.outcomes, nearness(fresh.values)) >= 0.85


def test_the_default_is_accurate_on_pathogen_a_and_keeps_the_order_inside_a_category():
    """A fifth of the demo's patients keeps this quick, and costs about a point of accuracy."""
    fitted = exported(simulate(20_000, 0), "auto")
    assert_meets_the_pathogen_a_targets(fitted.scores, fitted.thresholds, accuracy=0.97)


def test_so_is_the_demo():
    demo = Scorer.load(demo_folder())
    assert demo.sidecar.card.demo
    assert_meets_the_pathogen_a_targets(lambda values: demo.graph.run(values)[0], np.array(demo.sidecar.thresholds))
