"""The table of thresholds, existing scores and subgroups, against independent references."""

import numpy as np
import pytest
import statsmodels.api as sm
from judged import held_out, simulate
from scipy.stats import rankdata
from sklearn.metrics import precision_score, recall_score, roc_auc_score

from sevscore_training.cohort import ExistingScore
from sevscore_training.evidence import comparisons, rivals, trade_off
from sevscore_training.evidence.performance import Predictions


@pytest.fixture(scope="module")
def cohort(scorer):
    return simulate(scorer, 1500)


@pytest.fixture(scope="module")
def judged(cohort, scorer):
    return Predictions.of(cohort, held_out(cohort, scorer))


@pytest.fixture(scope="module")
def news(judged):
    """A coarse and noisy score, with many ties."""
    return np.round(judged.scores / judged.scores.std() + np.random.default_rng(3).normal(size=1500))


@pytest.fixture(scope="module")
def beside(cohort, scorer, judged, news):
    scores = [ExistingScore("news", news), ExistingScore("gcs", 15 - news, lower_is_worse=True)]
    return rivals.compared(rivals.compare(scores, held_out(cohort, scorer), judged, cohort.categories))


def assert_caught(found, events, alerts):
    expected = [recall_score(events, alerts), precision_score(events, alerts)]
    assert [found["sensitivity"]["value"], found["ppv"]["value"]] == pytest.approx(expected, abs=1e-6)


def test_the_table_of_thresholds(cohort, judged):
    rows = trade_off.along_the_score(judged.scores, judged.outcomes, judged.patients, cohort.categories)
    assert [row["alert_rate"]["value"] for row in rows] == pytest.approx(trade_off.ALERT_RATES, abs=0.01)
    for row in rows:
        for category, found in enumerate(row["boundaries"], 1):
            assert_caught(found, judged.outcomes >= category, judged.scores >= row["threshold"])
    between = (rows[4]["threshold"] + rows[5]["threshold"]) / 2
    measured = recall_score(judged.outcomes == 2, judged.scores >= between)
    assert trade_off.read_at(rows, between, 1)["sensitivity"]["value"] == pytest.approx(measured, abs=0.03)
    assert trade_off.read_at(rows, rows[0]["threshold"] + 0.01, 1) == {}


def test_five_patients_lie_between_its_rows(cohort, judged):
    scores, patients = judged.scores[:120], np.arange(120) // 3
    rows = trade_off.along_the_score(scores, judged.outcomes[:120], patients, cohort.categories)
    bins = np.digitize(scores, [row["threshold"] for row in rows])
    assert min(len({*patients[bins == each]}) for each in range(len(rows) + 1)) >= 5


def test_the_same_alert_rate_is_the_mean_over_drawing_lots(judged, news, beside):
    died, alerts, random = judged.outcomes == 2, judged.assigned == 2, np.random.default_rng(0)
    hits = np.mean([died[np.argsort(news + random.random(1500) / 2)[-alerts.sum() :]].sum() for _ in range(400)])
    found = beside[0]["boundaries"][1]["same_alert_rate"]
    assert_caught({key: found[key]["ours"] for key in ("sensitivity", "ppv")}, died, alerts)
    assert found["sensitivity"]["theirs"]["value"] == pytest.approx(hits / died.sum(), abs=0.003)
    assert found["ppv"]["theirs"]["value"] == pytest.approx(hits / alerts.sum(), abs=0.003)
    assert beside[1]["boundaries"][1]["same_alert_rate"] == found


def test_what_ours_adds_and_their_decision_curve(judged, news, beside):
    died, folds = judged.outcomes == 2, judged.patients % 3

    def risk(*columns):
        terms, found = sm.add_constant(np.column_stack(columns)), np.empty(1500)
        for fold in range(3):
            found[folds == fold] = (
                sm.Logit(died[folds != fold], terms[folds != fold]).fit(disp=0).predict(terms[folds == fold])
            )
        return found

    alone, both = risk(news, rankdata(news)), risk(news, rankdata(news), judged.scores)
    found = beside[0]["boundaries"][1]
    added = roc_auc_score(died, both) - roc_auc_score(died, alone)
    assert found["added"]["difference"]["value"] == pytest.approx(added, abs=0.003)
    assert found["added"]["difference"]["low"] > 0
    curve = found["net_benefit"]
    benefit = np.mean((alone >= 0.2) * np.where(died, 1, -0.2 / 0.8))
    assert curve["theirs"][curve["risk"].index(0.2)] == pytest.approx(benefit, abs=0.003)


def test_subgroups_have_sensitivity_and_ppv(cohort, judged):
    members = np.arange(1500) % 2
    women = comparisons.subgroups(judged, ["men", "women"], members, cohort.categories)["groups"][1]
    assert_caught(women["boundaries"][0], judged.outcomes[1::2] >= 1, judged.assigned[1::2] >= 1)
