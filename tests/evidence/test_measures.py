"""Each measure against an independent implementation or a worked example."""

from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from judged import draw_outcomes
from scipy.special import expit, logit, softmax
from scipy.stats import binomtest, entropy
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve
from statsmodels.stats.inter_rater import cohens_kappa

from sevscore_training.evidence import metrics, performance
from sevscore_training.evidence.intervals import mean, proportion
from sevscore_training.evidence.performance import Predictions
from sevscore_training.evidence.population import stability_index
from sevscore_training.evidence.sample_size import riley

NAMES = ["a", "b", "c", "d"]


def predictions(patients, seed=0, visits=1):
    """Scores with ties, and several similar rows a patient, who keeps one outcome."""
    random = np.random.default_rng(seed)
    truth = random.normal(size=patients)

    def head(scores):
        return softmax(np.outer(scores, [0, 1, 2, 3]) + np.array([0, 0.5, 0, -1]), axis=1)

    owners = np.arange(patients).repeat(visits)
    scores = (truth[owners] + random.normal(0, 0.3, len(owners))).round(1)
    outcomes = draw_outcomes(head(truth), random)[owners]
    return Predictions(scores, head(scores), np.searchsorted([-0.5, 0.4, 1], scores), outcomes, owners)


@pytest.fixture(scope="module")
def judged():
    return predictions(800)


def test_overall_figures_match_scikit_learn(judged):
    y, p, assigned = judged.outcomes, judged.probabilities, judged.assigned
    pairs = [(np.isin(y, pair), pair[1]) for pair in combinations(range(4), 2)]
    rps = np.mean([reference.brier_score_loss(y >= k, p[:, k:].sum(axis=1)) for k in (1, 2, 3)])
    guessing = np.mean([np.var(y >= k) for k in (1, 2, 3)])
    table = reference.confusion_matrix(y, assigned)
    expected = {
        "orc": np.mean([reference.roc_auc_score(y[rows] == worse, judged.scores[rows]) for rows, worse in pairs]),
        "rps": rps,
        "skill": 100 * (1 - rps / guessing),
        "log_loss": reference.log_loss(y, p),
        "kappa": reference.cohen_kappa_score(y, assigned, weights="quadratic"),
        "accuracy": reference.accuracy_score(y, assigned),
        "under_triage": np.tril(table, -1).sum() / len(y),
        "over_triage": np.triu(table, 1).sum() / len(y),
    }
    assert {key: found["value"] for key, found in performance.overall(judged).items()} == pytest.approx(
        expected, abs=1e-6
    )
    assert performance.confusion(judged) == np.where((table > 0) & (table < 5), None, table).tolist()
    recalls = [category["recall"]["value"] for category in performance.categories(judged, NAMES)]
    assert recalls == pytest.approx(reference.recall_score(y, assigned, average=None), abs=1e-6)


def test_each_threshold_matches_scikit_learn_and_wilson(judged):
    for k, found in enumerate(performance.boundaries(judged, NAMES), 1):
        events = judged.outcomes >= k
        tn, fp, fn, tp = reference.confusion_matrix(events, judged.assigned >= k).ravel()
        assert found["auc"]["value"] == pytest.approx(reference.roc_auc_score(events, judged.scores), abs=1e-6)
        counts = {
            "sensitivity": (tp, fn),
            "specificity": (tn, fp),
            "ppv": (tp, fp),
            "npv": (tn, fn),
            "alert_rate": (tp + fp, tn + fn),
        }
        for key, (hits, misses) in counts.items():
            low, high = binomtest(hits, hits + misses).proportion_ci(method="wilson")
            assert found[key] == pytest.approx({"value": hits / (hits + misses), "low": low, "high": high}, abs=1e-6)


def test_auc_error_is_delongs(judged):
    events = judged.outcomes >= 2
    wins = (np.sign(judged.scores[events, None] - judged.scores[~events]) + 1) / 2
    variance = wins.mean(axis=1).var(ddof=1) / wins.shape[0] + wins.mean(axis=0).var(ddof=1) / wins.shape[1]
    assert metrics.concordance(judged.ranks, events).error(judged.patients) == pytest.approx(variance**0.5)


def test_kappa_error_matches_statsmodels(judged):
    expected = cohens_kappa(reference.confusion_matrix(judged.outcomes, judged.assigned), wt="quadratic").std_kappa
    assert metrics.weighted_kappa(judged.assigned, judged.outcomes).error(judged.patients) == pytest.approx(expected)


@pytest.mark.parametrize(("shift", "stretch"), [(0, 1), (1, 0.3), (-6, 1), (3, 3.5), (0, -1)])
def test_calibration_matches_cluster_robust_statsmodels(shift, stretch):
    judged = predictions(300, visits=3)
    events, odds = judged.outcomes >= 2, shift + stretch * logit(metrics.risks(judged.probabilities)[:, 1])
    odds = odds.clip(-20, 20)
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": judged.patients, "use_correction": False}}
    family = sm.families.Binomial()
    fits = {
        metrics.calibration_intercept: sm.GLM(events, np.ones(len(odds)), family, offset=odds).fit(**robust),
        metrics.calibration_slope: sm.GLM(events, sm.add_constant(odds), family).fit(**robust),
    }
    for measure, fit in fits.items():
        found = measure(expit(odds), events).interval(judged.patients)
        assert list(found.values()) == pytest.approx([fit.params[-1], *fit.conf_int()[-1]], abs=1e-4)


def test_intervals_match_a_bootstrap_of_patients():
    judged, random = predictions(400, visits=4), np.random.default_rng(1)
    draws = []
    for _ in range(600):
        rows = (4 * random.integers(400, size=(400, 1)) + np.arange(4)).ravel()
        draws.append([found["value"] for found in performance.overall(judged[rows]).values()])
    for found, (low, high) in zip(
        performance.overall(judged).values(), np.quantile(draws, [0.025, 0.975], axis=0).T, strict=True
    ):
        assert [found["low"], found["high"]] == pytest.approx([low, high], abs=0.1 * (high - low))


def test_intervals_cover_the_truth_in_small_samples():
    truth = performance.overall(predictions(200_000))
    samples = [performance.overall(predictions(150, seed, visits=2)) for seed in range(1, 501)]
    for key, true in truth.items():
        assert 0.92 <= np.mean([s[key]["low"] <= true["value"] <= s[key]["high"] for s in samples]) <= 0.98, key


def test_copies_of_a_patients_row_add_no_certainty(judged):
    copied = performance.overall(judged[np.arange(800).repeat(5)])
    for key, found in performance.overall(judged).items():
        assert copied[key] == pytest.approx(found, abs=2e-4)


def test_a_paired_difference_has_the_error_of_the_differences():
    a, b = np.random.default_rng(0).normal(size=(2, 50)).cumsum(axis=0)
    assert (mean(a) - mean(b)).error(np.arange(50)) == pytest.approx((a - b).std() / 50**0.5)


def test_calibration_curve_matches_scikit_learn():
    random = np.random.default_rng(0)
    risk = random.random(1000)
    events = random.random(1000) < risk**2
    observed, predicted = calibration_curve(events, risk, n_bins=10, strategy="quantile")
    curve = performance.calibration_curve(risk, events, np.arange(1000))
    assert [point["predicted"] for point in curve] == pytest.approx(predicted, abs=1e-6)
    assert [point["observed"]["value"] for point in curve] == pytest.approx(observed)
    assert metrics.calibration_error(risk, events) == pytest.approx(np.abs(observed - predicted).mean())


def test_a_file_sorted_by_outcome_is_not_miscalibrated():
    assert metrics.calibration_error(np.full(100, 0.3), np.arange(100) < 30) == pytest.approx(0)


def test_net_benefit_by_hand():
    risk, events = np.array([0.1, 0.2, 0.2, 0.6, 0.9]), np.array([False, True, False, False, True])
    found = metrics.net_benefit(risk, events, np.array([0.2, 0.5, 0.95]))
    assert found == pytest.approx([2 / 5 - 2 / 5 * 0.25, 1 / 5 - 1 / 5, 0])


def test_riley_gives_the_worked_example_of_pmsampsize():
    # pmsampsize(type = "b", csrsquared = 0.288, parameters = 24, prevalence = 0.174)
    assert riley(24, 0.288, np.array([0.826, 0.174])) == {"shrinkage": 623, "optimism": 662, "overall_risk": 221}


def test_riley_for_three_categories_by_hand():
    # The largest R² is 1 − (0.5^0.5 · 0.25^0.5)² = 0.875, so the second factor is 0.3 / 0.34375.
    assert riley(10, 0.3, np.array([0.5, 0.25, 0.25])) == {"shrinkage": 247, "optimism": 187, "overall_risk": 385}


def test_stability_index_is_the_symmetric_divergence():
    counts, shares = np.array([10, 30, 60]), np.array([0.3, 0.3, 0.4])
    assert stability_index(counts, shares) == pytest.approx(entropy(counts, shares) + entropy(shares, counts))


def test_what_the_data_do_not_define_is_none():
    patients, nothing = np.arange(20), {"value": None, "low": None, "high": None}
    risk, separated = np.linspace(0.1, 0.9, 20), patients >= 10
    assert proportion(np.array([], bool), patients[:0]) == nothing
    assert metrics.concordance(patients, np.zeros(20, int)).interval(patients, 0, 1) == nothing
    assert metrics.concordance(patients, separated).interval(patients, 0, 1) == nothing | {"value": 1}
    assert metrics.calibration_slope(risk, separated).interval(patients) == nothing
    assert metrics.calibration_slope(np.full(20, 0.5), separated).interval(patients) == nothing
    assert metrics.calibration_intercept(risk, patients == 3).interval(patients) == nothing


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(-30, 30), st.integers(0, 3), st.integers(0, 12)), min_size=1, max_size=60))
def test_any_sample_gives_ordered_intervals_or_none(rows):
    scores, outcomes, patients = np.array(rows).T
    probabilities = softmax(np.outer(scores, [0.0, 1, 2, 3]), axis=1)
    judged = Predictions(scores / 1, probabilities, np.searchsorted([-5, 0, 5], scores), outcomes, patients)
    figures = [*performance.overall(judged).values()]
    for boundary in performance.boundaries(judged, NAMES):
        figures += [boundary["auc"], boundary["ppv"], *map(boundary["calibration"].get, ["slope", "intercept"])]
    for found in figures:
        assert (found["low"] is None) == (found["high"] is None)
        assert found["low"] is None or found["low"] <= found["value"] <= found["high"]
