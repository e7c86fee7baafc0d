import json

import numpy as np
import polars as pl
import pytest
from served import DAY, HOUR, START, draw, entries, outcomes
from sklearn.metrics import roc_auc_score

from handmade import PATIENT, WEIGHTS, write_model
from sevscore import Scorer
from sevscore.artifact import versions
from sevscore.artifact.sidecar import Outcome as Stated
from sevscore.store.entries import Outcome
from sevscore.store.keys import read_moment
from sevscore.store.store import open_store

WELL, ILL = PATIENT | {"age": 20}, PATIENT | {"age": 90}
IMPOSSIBLE = PATIENT | {"age": 500}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "audit.db"


@pytest.fixture
def figures(cli, file, model_folder):
    def monitor(model=model_folder, audit=file):
        status, out, messages = cli("monitor", audit, model, "--json")
        assert status == 0, messages
        return json.loads(out)

    return monitor


def fill(audit, records, given=(), recorded=START):
    with open_store(audit, create=True) as store:
        store.add(records, recorded)
        store.add_outcomes(given)


def messages(found):
    return " ".join(concern["message"] for concern in found["concerns"])


def test_each_stay_counts_once_and_the_figures_are_those_of_evaluate(
    scorer, model_folder, audit, figures, cli, tmp_path
):
    patients, labels = draw(scorer, 400)
    # Later scores give the outcome away, and arrive before the first one does.
    later = [ILL if label == "died" else WELL for label in labels]
    fill(
        audit,
        entries(scorer, later, START + HOUR) + entries(scorer, patients, START) * 2,
        outcomes(labels, START + DAY),
    )
    pl.DataFrame(patients).with_columns(outcome=pl.Series(labels)).write_csv(tmp_path / "same.csv")
    expected = json.loads(cli("evaluate", model_folder, tmp_path / "same.csv", "--json")[1])
    found = figures(audit=audit)
    assert found.keys() > expected.keys()
    for name in "model", "rows", "patients", "overall", "boundaries", "categories", "confusion", "drift", "concerns":
        assert found[name] == expected[name], name
    assert found["alerts"]["scores"] == 800


def test_the_answers_are_judged_as_they_were_served(scorer, file, figures):
    patients, labels = draw(scorer, 60)
    answers = entries(scorer, [{"died": ILL, "hospital": PATIENT, "home": WELL}[label] for label in labels], START)
    records = [entry._replace(features=features) for entry, features in zip(answers, patients, strict=True)]
    fill(file, records, outcomes(labels, START + DAY))
    overall = figures()["overall"]
    assert (overall["orc"]["value"], overall["accuracy"]["value"]) == (1, 1)
    stated = [record.answer["probabilities"][label] for record, label in zip(records, labels, strict=True)]
    assert overall["log_loss"]["value"] == pytest.approx(-np.log(stated).mean(), abs=1e-6)


def test_a_correction_counts_unless_it_came_after_the_outcome(scorer, file, figures):
    labels = ["home", "died"] * 10
    fill(file, entries(scorer, [PATIENT] * 20, START), outcomes(labels, START + DAY))
    fill(file, entries(scorer, [WELL, ILL] * 10, START), recorded=START + 2 * DAY)
    assert figures()["overall"]["orc"]["value"] == 0.5
    fill(file, entries(scorer, [ILL, WELL] * 10, START), recorded=START + HOUR)
    assert figures()["overall"]["orc"]["value"] == 0


def test_no_score_counts_from_the_day_of_an_outcome_that_has_only_a_date(scorer, file, figures):
    records = entries(scorer, [ILL] * 20, START + 20 * HOUR) + entries(scorer, [ILL] * 20, START + 25 * HOUR)
    fill(file, records, outcomes(["home", "died"] * 10, read_moment("2026-01-02", whole_day=True)))
    found = figures()
    assert (found["stays"]["records_after_outcome"], found["warning"][-1]["hours"]) == (20, [4, 4, 4])


def test_stays_that_cannot_be_judged_are_counted_apart(file, figures, tmp_path):
    folder = write_model(tmp_path / "ward", outcome=Stated(column="o", merged={"icu": "hospital"}, excluded=["left"]))
    scorer = Scorer.load(folder)
    patients, labels = draw(scorer, 50)
    keys = ["late", "refused", "left", "odd", "icu", None, *(f"open {n}" for n in range(20))]
    others = entries(scorer, [PATIENT, IMPOSSIBLE, *[PATIENT] * 24], START, keys=keys)
    given = [Outcome("late", "died", START), Outcome("refused", "died", START + DAY)]
    given += [Outcome(label, label, START + DAY) for label in ("left", "odd", "icu")]
    fill(file, entries(scorer, patients, START) + others, outcomes(labels, START + DAY) + given)
    found = figures(folder)
    assert found["stays"] == {
        "all": 75,
        "closed": 51,
        "open": 20,
        "answered_after_outcome": 0,
        "records": 76,
        "records_without_patient": 1,
        "records_after_outcome": 1,
    }
    assert [*found["cohort"]["left_out"].values()] == [1, 1, 1, 1]
    assert "28% of the stays have no outcome yet" in messages(found)
    assert "none of this model's" in messages(found)


def test_alerts_and_warning_times_are_those_worked_out_by_hand(scorer, file, figures):
    # Twenty stays die at hour 40: half of them alert at hours 10, 20 and 30, and half only after death.
    labels = ["died"] * 20 + ["home"] * 20
    courses = [[WELL, ILL, ILL, ILL, ILL]] * 10 + [[WELL] * 4 + [ILL]] * 10
    courses += [[ILL, WELL, ILL, WELL, WELL]] * 5 + [[WELL] * 5] * 15
    records = [entries(scorer, [course[turn] for course in courses], START + turn * 10 * HOUR) for turn in range(5)]
    fill(file, [entry for turn in records for entry in turn], outcomes(labels, START + 40 * HOUR))
    found = figures()
    assert (found["alerts"]["patient_days"], found["alerts"]["scores"]) == (80, 160)
    worst = found["alerts"]["boundaries"][-1]
    assert (worst["per_patient_day"]["value"], worst["new_per_patient_day"]["value"]) == (40 / 80, 20 / 80)
    warning = found["warning"][-1]
    assert (warning["stays"], warning["warned"]["value"], warning["hours"]) == (20, 0.5, [30, 30, 30])
    assert warning["alerted_without_outcome"]["value"] == 0.25


def test_a_month_that_goes_wrong_shows_and_a_month_of_few_stays_shows_nothing(scorer, file, figures):
    patients, labels = draw(scorer, 903)
    labels[600:900] = np.random.default_rng(0).permutation(labels[600:900]).tolist()
    starts = START + DAY * np.repeat([30, 40, 70], [600, 300, 3])
    records = entries(scorer, patients, starts) + entries(scorer, patients, starts + 2 * DAY)
    fill(file, records, outcomes(labels, starts + 3 * DAY))
    found = figures()
    january, february, march = found["months"]
    assert (january["month"], january["patients"], february["patients"]) == ("2026-01", 600, 300)
    assert january["overall"]["orc"]["low"] > february["overall"]["orc"]["high"]
    assert march == dict.fromkeys(["patients", "overall", "boundaries", "alerts"]) | {"month": "2026-03", "open": 0}
    assert "In 2026-02 the ranking is worse" in messages(found)
    assert "stay-" not in json.dumps(found)


def test_versions_are_never_mixed(scorer, file, figures, cli, tmp_path):
    folder, new = write_model(tmp_path / "ward"), write_model(tmp_path / "new", thresholds=(0.2, 1.2))
    patients, labels = draw(scorer, 70)
    fill(file, entries(scorer, patients, START), outcomes(labels, START + DAY))
    versions.promote(folder, new)
    status, _, error = cli("monitor", file, folder)
    assert (status, f"It has: ward@{scorer.version}." in error) == (2, True)
    fill(file, entries(Scorer.load(new), patients[:30], START + HOUR))
    found = figures(folder)
    assert found["patients"] == 30
    assert found["other_versions"] == [{"name": "ward", "version": scorer.version, "records": 70}]
    kept = figures(f"{folder}@{scorer.version}")
    assert (kept["model"], kept["patients"]) == (scorer.id, 70)


def test_a_shadow_is_compared_on_the_same_stays_at_the_same_moment(scorer, audit, figures, tmp_path):
    shadow = Scorer.load(write_model(tmp_path / "shadow", weights=[0, 0, *WEIGHTS[2:]]))
    patients, labels = draw(scorer, 500)
    # The shadow starts after the first scores, misses 100 stays, and refuses five.
    records = entries(scorer, [PATIENT] * 500, START) + entries(scorer, patients, START + HOUR)
    records += entries(shadow, patients[:395] + [IMPOSSIBLE] * 5, START + HOUR, shadow=True)
    fill(audit, records, outcomes(labels, START + DAY))
    found = figures(audit=audit)
    (compared,) = found["shadows"]
    assert (found["patients"], compared["patients"], compared["refused"]) == (500, 395, 5)
    assert (compared["model"]["version"], found["other_versions"]) == (shadow.version, [])
    died, worst = np.array(labels[:395]) == "died", compared["boundaries"][-1]
    for side, model in ("live", scorer), ("shadow", shadow):
        scores = np.array([answer["score"] for answer in model.score_many(patients[:395])])
        assert worst["auc"][side]["value"] == pytest.approx(roc_auc_score(died, scores), abs=1e-6)
        assert worst["sensitivity"][side]["value"] == pytest.approx((scores[died] >= 1).mean(), abs=1e-6)
    assert compared["overall"]["orc"]["difference"]["high"] < 0


def test_a_shadow_with_other_categories_is_compared_by_its_ranking_alone(scorer, file, figures, tmp_path):
    shadow = Scorer.load(write_model(tmp_path / "shadow", categories=["lived", "died"], thresholds=(1.0,)))
    patients, labels = draw(scorer, 40)
    records = entries(scorer, patients, START) + entries(shadow, patients, START, shadow=True)
    fill(file, records, outcomes(labels, START + DAY))
    (compared,) = figures()["shadows"]
    assert ([*compared["overall"]], compared["boundaries"]) == (["orc"], [])
    assert compared["overall"]["orc"]["difference"]["value"] == 0


def test_the_page_and_the_summary_have_every_part(scorer, model_folder, file, cli, tmp_path):
    shadow = Scorer.load(write_model(tmp_path / "shadow", thresholds=(0.2, 1.2)))
    patients, labels = draw(scorer, 200)
    records = entries(scorer, patients, START) + entries(shadow, patients, START, shadow=True)
    fill(file, records, outcomes(labels, START + DAY), recorded=START + 2 * DAY)
    status, summary, _ = cli("monitor", file, model_folder, "--out", tmp_path / "report.html")
    assert status == 0
    for text in summary, (tmp_path / "report.html").read_text():
        for words in "2026-01", "in 200 patient-days", "Warning time", shadow.version, "only after their outcome":
            assert words in text
        assert "stay-" not in text


def test_too_few_outcomes_give_the_counts_and_no_file(scorer, model_folder, file, cli, tmp_path):
    patients, labels = draw(scorer, 30)
    fill(file, entries(scorer, patients, START))
    assert "has 0 such stays. Others: 30 are open" in cli("monitor", file, model_folder)[2]
    fill(file, [], outcomes(labels[:9], START + DAY))
    status, out, error = cli("monitor", file, model_folder, "--out", tmp_path / "report.html")
    assert (status, out, (tmp_path / "report.html").exists()) == (2, "", False)
    assert "has 9 such stays. Others: 21 are open" in error
