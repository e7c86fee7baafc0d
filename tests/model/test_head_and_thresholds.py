"""The head's calibration, and each rule that cuts the score."""

import numpy as np
import pytest
from cohorts import cohort_of, exported, ward
from hypothesis import given
from hypothesis import strategies as st

from sevscore.errors import InputError
from sevscore.scoring.assessment import categorise, rounded, score_quantiles
from sevscore_training.calibration.thresholds import Rule, crossings, parse_rule, place, settle
from sevscore_training.model.head import Calibration, Head, calibrate

NAMES = ["home", "hospital", "died"]


def linear_head(crossing_at, slopes=2.0):
    knots = np.array([-8.0, 8])
    return Head(knots, slopes * (knots[:, None] - crossing_at))


def patients_of(head, rows=20_000):
    random = np.random.default_rng(0)
    scores = random.normal(size=rows)
    outcomes = (head.probabilities(scores).cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)
    return Calibration(head, scores, outcomes, scores, outcomes)


def test_calibration_finds_a_bent_head_from_a_wrong_straight_one():
    knots = np.linspace(-4, 4, 17)
    truth = Head(knots, np.column_stack([3 * np.tanh(knots) + 1, 0.5 * knots + knots.clip(min=0) * 2 - 2]))
    sample, guess = patients_of(truth), linear_head([0, 0], 1).with_knots(knots)
    found, grid = calibrate(guess, sample.tuning_scores, sample.tuning_outcomes), np.linspace(-2, 2, 50)
    assert np.abs(guess.probabilities(grid) - truth.probabilities(grid)).max() > 0.3
    assert found.probabilities(grid) == pytest.approx(truth.probabilities(grid), abs=0.03)


def test_calibration_keeps_the_order_against_the_data_and_without_a_category():
    scores = np.linspace(-2, 2, 200)
    found = calibrate(linear_head([-1, 1]), scores, (scores < 0).astype(int))
    assert np.isfinite(found.log_odds).all()
    assert (np.diff(found.log_odds, axis=0) > 0).all()


def test_most_likely_gives_the_likeliest_category():
    head, scores = linear_head([-0.7, 0.1, 1.3], np.array([1, 3, 0.5])), np.linspace(-3, 3, 1000)
    assert crossings(head) == pytest.approx([-0.7, 0.1, 1.3], abs=2e-6)
    assert (categorise(scores, crossings(head)) == head.probabilities(scores).argmax(axis=1)).all()


@pytest.mark.parametrize(("crossing_at", "lost"), [([0.5, -0.5], "hospital"), ([0, 6], "died")])
def test_most_likely_is_refused_if_a_category_never_wins(crossing_at, lost):
    with pytest.raises(InputError, match=f"'{lost}' is never the likeliest.*prevalence"):
        settle(Rule("most-likely"), patients_of(linear_head(crossing_at)), NAMES)


@pytest.mark.parametrize(
    ("crossing_at", "slope", "kind"),
    [([-0.5, 0.5], 2, "most-likely"), ([0.5, -0.5], 2, "prevalence"), ([-0.5, 2.5], 1, "prevalence")],
)
def test_auto_keeps_the_crossings_only_if_each_category_gets_half_its_share(crossing_at, slope, kind):
    sample = patients_of(linear_head(crossing_at, slope))
    rule, thresholds = settle(Rule("auto"), sample, NAMES)
    given, seen = np.bincount(categorise(sample.tuning_scores, thresholds)), np.bincount(sample.tuning_outcomes)
    assert rule.kind == kind
    assert (given >= seen / 2).all() if kind == "most-likely" else (given == seen).all()


def test_sensitivity_catches_its_share_and_no_more():
    sample = patients_of(linear_head([-0.5, 0.5]))
    rule, thresholds = settle(parse_rule(" Sensitivity: 0.90", 3), sample, NAMES)
    given = categorise(sample.tuning_scores, thresholds)
    assert str(rule) == "sensitivity:0.9"
    assert all(0.9 <= np.mean(given[sample.tuning_outcomes >= k] >= k) < 0.9005 for k in (1, 2))


@pytest.mark.parametrize("encoder", ["additive", "auto"])
def test_a_flexible_encoder_keeps_its_sensitivity_on_new_patients(encoder):
    fitted, fresh = exported(ward(2500), encoder, "sensitivity:0.9", enough_rows=2500), ward(20_000, seed=1)
    given = fitted.categories(fresh.values)
    assert [np.mean(given[fresh.outcomes >= k] >= k) for k in (1, 2)] == pytest.approx([0.9, 0.9], abs=0.03)


def test_sensitivity_holds_where_patients_tie_only_in_the_final_model():
    tied, outcomes = np.repeat([-1.0, 1], 100), np.repeat([0, 1, 0, 1], [70, 30, 30, 70])
    unseen = tied + np.tile([-0.1, 0.1], 100)
    _, thresholds = place(Rule("sensitivity", (0.8,)), Calibration(linear_head([0]), tied, outcomes, unseen, outcomes))
    assert categorise(tied, thresholds)[outcomes == 1].mean() >= 0.8


@given(
    patients=st.lists(st.tuples(st.sampled_from([-1, 0, 1e-7, 1e-6, 2e-6, 0.5, 3]), st.integers(0, 4)), min_size=5),
    rule=st.sampled_from(["auto", "prevalence", "sensitivity:0.5", "sensitivity:1"]),
)
def test_thresholds_strictly_increase_however_scores_tie(patients, rule):
    scores, outcomes = (np.array(column) for column in zip(*patients, strict=True))
    held, thresholds = place(
        parse_rule(rule, 5), Calibration(linear_head(np.zeros(4)), scores, outcomes, scores, outcomes)
    )
    given, distinct = categorise(scores, thresholds), len(np.unique(rounded(scores)))
    assert (np.diff(thresholds) > 0).all()
    assert np.all(np.diff(np.ravel(score_quantiles(scores, thresholds))) >= 0)
    if held.kind == "sensitivity":
        assert all(np.mean(given[outcomes >= k] >= k) >= held.numbers[0] for k in range(1, outcomes.max() + 1))
    else:
        assert len(np.unique(given)) == min(5, distinct)
        assert given.max() == 4 or distinct == 1


@pytest.mark.parametrize("encoder", ["linear", "additive", "network", "auto"])
def test_one_yes_no_feature_reaches_both_ends_of_four_categories(encoder):
    frail = np.arange(400) % 2
    cohort = cohort_of({"frail": frail}, np.random.default_rng(0).binomial(3, 0.3 + 0.3 * frail), flags=["frail"])
    fitted = exported(cohort, encoder)
    assert (np.diff(fitted.thresholds) > 0).all()
    assert fitted.categories(np.array([[0.0], [1]])).tolist() == [0, 3]


def test_given_cut_offs_are_kept_unless_they_leave_a_category_empty():
    sample = patients_of(linear_head([-0.5, 0.5]))
    assert settle(parse_rule("-0.25, 1.5", 3), sample, NAMES)[1].tolist() == [-0.25, 1.5]
    with pytest.raises(InputError, match=r"'died' to no patient. Scores run from -\d"):
        settle(parse_rule("0,50", 3), sample, NAMES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "is no rule") for text in ["", "likeliest", "auto:1", "nan,1", "0,inf", "0;1"]),
        *((f"sensitivity{share}", "a share above 0") for share in ["", ":90", ":0", ":nan", ":0.8,0.9"]),
        *((text, "need 2 cut-offs, in increasing order") for text in ["1", "1,0", "1,1", "0,5,1,5"]),
    ],
)
def test_a_bad_rule_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_rule(text, 3)
