"""The rules `alert-rate` and `risk`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq

from sevscore import InputError
from sevscore_training.calibration.thresholds import Rule, parse_rule, place, settle
from sevscore_training.model.head import Calibration, Head

NAMES = ["home", "ward", "died"]
HEAD = Head(np.array([-5.0, 5]), np.array([[-7.5, -12], [7.5, 8]]))


def fitted(scores):
    draws = np.random.default_rng(1).random((len(scores), 1))
    outcomes = (draws > HEAD.probabilities(scores).cumsum(axis=1)[:, :-1]).sum(axis=1)
    return Calibration(HEAD, scores, outcomes, scores, outcomes)


SCORES = np.random.default_rng(0).normal(size=1000)


def cuts(text, scores=SCORES):
    return settle(parse_rule(text, 3), fitted(scores), NAMES)[1]


def test_alert_rates_are_met_exactly():
    assert [np.sum(cut <= SCORES) for cut in cuts("alert-rate:0.3,0.1")] == [300, 100]


def test_tied_patients_never_overspend_the_budget():
    points = np.repeat([-1.0, 0, 1, 2], [600, 280, 80, 40])
    assert [np.sum(points >= cut) for cut in cuts("alert-rate:0.4,0.1", points)] == [400, 40]


def test_a_risk_is_that_of_the_category_or_worse():
    def excess(score, category, risk):
        odds = np.exp([0, 1.5 * score, 3.5 * score - 2])
        return odds[category:].sum() / odds.sum() - risk

    expected = [brentq(excess, -4, 4, args) for args in [(1, 0.2), (2, 0.5)]]
    assert cuts("risk:0.2,0.5") == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(("alone", "each"), [("alert-rate:0.1", "alert-rate:0.3,0.1"), ("risk:0.5", "risk:0.2,0.5")])
def test_one_figure_is_for_the_worst_alone(alone, each):
    assert cuts(alone).tolist() == [place(Rule("auto"), fitted(SCORES))[1][0], cuts(each)[1]]
    assert place(replace(parse_rule(alone, 3), milder=(-1.25,)), fitted(SCORES))[1][0] == -1.25


def test_a_swallowed_category_gets_its_share_of_the_rest():
    counts = np.bincount(cuts("alert-rate:0.7").searchsorted(SCORES, "right"))
    home, ward, _ = np.bincount(fitted(SCORES).training_outcomes)
    assert counts == pytest.approx([300 * home / (home + ward), 300 * ward / (home + ward), 700], abs=1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("alert-rate:10", "above 0 and below 1"),
        ("risk", "above 0 and below 1"),
        ("risk:0.1,0.2,0.3", "one for each boundary"),
        ("alert-rate:0.1,0.3", "must fall"),
        ("alert-rate:0.0001", "'died' to no patient"),
        ("risk:0.9999", "'died' to no patient"),
        ("risk:0.9,0.01", "'ward' to no patient"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        cuts(text)
