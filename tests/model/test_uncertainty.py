"""The interval and the certainty, against models that really were trained on other samples."""

import numpy as np
import pytest
from cohorts import ward
from scipy.optimize import approx_fprime
from scipy.stats import logistic
from statsmodels.miscmodels.ordinal_model import OrderedModel

from sevscore import Scorer
from sevscore_training.model.inputs import category_counts
from sevscore_training.model.ordinal import likelihood, weigh
from sevscore_training.pipeline import fit_model
from sevscore_training.recalibration import recalibrate
from sevscore_training.report import render

PROBE = ward(1500, seed=99).values


def trained(rows, seed, encoder="linear"):
    model = fit_model(ward(rows, seed, noise=1.5), encoder=encoder)
    return Scorer("ward", model.sidecar, model.onnx)


def assess(scorer, values=PROBE):
    return scorer.scale.assess(*scorer.graph.run_all(values))


@pytest.fixture(scope="module")
def samples():
    return [trained(500, seed) for seed in range(10)]


def test_the_interval_covers_the_mean_of_other_samples(samples):
    found = [assess(scorer) for scorer in samples]
    mean = np.mean([own.score for own in found], axis=0)
    assert 0.82 < np.mean([(own.score_low <= mean) & (mean <= own.score_high) for own in found]) < 0.97


def test_the_certainty_is_how_often_other_samples_agree(samples):
    found = [assess(scorer) for scorer in samples]
    categories = np.array([own.category for own in found])
    agreeing = np.ravel([((categories == own).sum(axis=0) - 1) / (len(found) - 1) for own in categories])
    certainty = np.ravel([own.category_certainty for own in found])
    for fifth in np.array_split(certainty.argsort(), 5):
        assert certainty[fifth].mean() == pytest.approx(agreeing[fifth].mean(), abs=0.07)


def test_it_narrows_with_more_patients_and_widens_for_unusual_ones(samples):
    def width(scorer, values=PROBE):
        found = assess(scorer, values)
        return np.mean(found.score_high - found.score_low)

    assert 0.15 < width(trained(8000, 0)) / np.mean([*map(width, samples)]) < 0.4
    usual, unusual = np.array([[[60, 80, 1, 0, 0]], [[25, 110, 9, 1, np.nan]]], float)
    assert all(width(scorer, unusual) > 1.3 * width(scorer, usual) for scorer in samples)


def test_the_certainty_follows_the_logistic_distribution(samples):
    scorer = samples[0]
    answer = scorer.score({"age": 66, "pulse": 90, "lactate": 1.5, "frail": True, "unit": "level 1"})
    sd = (answer["score_high"] - answer["score_low"]) / (2 * 1.6448536)
    spreads = np.sqrt(2 * (sd**2 + np.square(scorer.sidecar.threshold_sd)))
    below = logistic.cdf(scorer.sidecar.thresholds, answer["score"], spreads * 3**0.5 / np.pi)
    expected = np.diff([0, *below, 1])[scorer.sidecar.categories.index(answer["category"])]
    assert answer["category_certainty"] == pytest.approx(expected, abs=6e-4)


def test_recalibration_keeps_the_interval_and_the_report_shows_the_doubt(samples):
    model = recalibrate(samples[0], ward(600, seed=50))
    scorer = Scorer("site", model.sidecar, model.onnx)
    assert (assess(scorer).score_high == assess(samples[0]).score_high).all()
    doubt = np.mean(assess(scorer, ward(600, seed=50).values).category_certainty < 0.8)
    assert f"The category is in doubt for <b>{doubt:.0%}</b>" in render(scorer)


def test_another_seed_gives_nearly_the_same_categories():
    cohort = ward(800, noise=1.5)
    first, second = (fit_model(cohort, seed=seed) for seed in (0, 1))
    given = [assess(Scorer("ward", model.sidecar, model.onnx)).category for model in (first, second)]
    assert first.onnx != second.onnx
    assert np.mean(given[0] != given[1]) < 0.06


def test_the_cumulative_logit_has_these_derivatives():
    random = np.random.default_rng(0)
    scores, outcomes, cuts = 2 * random.normal(size=30), random.integers(4, size=30), np.array([-1, 0.2, 1.5])
    terms = likelihood(scores, cuts, outcomes)
    by_score, by_cut = (lambda s: likelihood(s, cuts, outcomes)), (lambda c: likelihood(scores, c, outcomes))
    assert terms.by_score == pytest.approx(approx_fprime(scores, lambda s: by_score(s).loss), abs=1e-4)
    assert terms.by_cut == pytest.approx(approx_fprime(cuts, lambda c: by_cut(c).loss), abs=1e-4)
    assert terms.curvature == pytest.approx(np.diag(approx_fprime(scores, lambda s: by_score(s).by_score)), abs=1e-4)
    assert terms.cut_curvature == pytest.approx(np.diag(approx_fprime(cuts, lambda c: by_cut(c).by_cut)), abs=1e-4)


def test_weighing_agrees_with_statsmodels_and_firmness_holds_the_usual_shares():
    random = np.random.default_rng(0)
    scores = random.normal(size=(3000, 2))
    outcomes = np.searchsorted([-1, 1], scores @ [1.5, 0.5] + random.logistic(size=3000))
    counts, usual = category_counts(outcomes, 3), np.array([0.5, 0.5])
    reference = OrderedModel(outcomes, scores, distr="logit").fit(method="bfgs", disp=False)
    weights, cuts = weigh(scores, outcomes, counts, usual)
    assert weights == pytest.approx(reference.params[:2], abs=2e-3)
    assert cuts == pytest.approx(reference.model.transform_threshold_params(reference.params)[1:-1], abs=2e-3)
    firm = weigh(scores, outcomes, counts, usual, firmness=1e6).weights
    assert firm / firm.sum() == pytest.approx(usual, abs=0.01)
    assert weigh(scores * [1, -1], outcomes, counts, usual).weights[1] == 0
