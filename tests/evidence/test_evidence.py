"""What is gathered, and what it warns of."""

import json
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from judged import draw_outcomes, held_out, simulate
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from handmade import WEIGHTS
from sevscore import Scorer
from sevscore.artifact.sidecar import Card, Distribution
from sevscore.errors import InputError
from sevscore_training import evidence
from sevscore_training.cohort import ExistingScore, Subgroups
from sevscore_training.evidence import multinomial

CARD = Card(intended_use="Triage", population="Adults", outcome="State at discharge")


def changed(scorer, **fields):
    return Scorer(scorer.name, scorer.sidecar.model_copy(update=fields), scorer.onnx)


@pytest.fixture(scope="module")
def model(scorer):
    return changed(scorer, card=CARD)


@pytest.fixture(scope="module")
def cohort(scorer):
    return simulate(scorer, 3000)


def gather(cohort, model, **predictions):
    return evidence.gather(cohort, replace(held_out(cohort, model), **predictions), model, 0)


def said(found, level):
    return " ".join(concern["message"] for concern in found["concerns"] if concern["level"] == level)


def test_a_true_model_raises_no_concern_and_gives_repeatable_json(cohort, model):
    found = gather(cohort, model)
    assert found["concerns"] == []
    assert json.loads(json.dumps(found, allow_nan=False)) == gather(cohort, model)


def test_outcomes_unrelated_to_the_score_stop_deployment(cohort, model):
    found = gather(replace(cohort, outcomes=np.random.default_rng(0).permutation(cohort.outcomes)), model)
    assert "better than chance" in said(found, "stop")
    assert found["sample_size"]["needed"] is None


def test_a_nearly_perfect_ranking_is_taken_as_a_sign_of_leakage(cohort, model):
    given = held_out(cohort, model).assigned
    assert "give the outcome away" in said(gather(replace(cohort, outcomes=given), model), "caution")


@pytest.mark.parametrize(("stretch", "shift", "words"), [(2, 0, "too extreme"), (1, -1, "too low"), (1, 1, "too high")])
def test_miscalibration_stops_deployment(cohort, model, stretch, shift, words):
    logits = stretch * np.log(held_out(cohort, model).probabilities) + shift * np.arange(3)
    assert words in said(gather(cohort, model, probabilities=softmax(logits, axis=1)), "stop")


def test_a_model_that_never_says_the_worst_category_is_stopped(cohort, model):
    found = gather(cohort, model, assigned=held_out(cohort, model).assigned.clip(max=1))
    assert "gave it 0 times" in said(found, "stop")
    assert found["boundaries"][-1]["ppv"]["value"] is None


def test_leakage_and_a_demo_stop_deployment(model):
    cohort = simulate(model, 120, leaking=["lactate"], left_out={"no outcome": 80})
    found = gather(cohort, changed(model, card=Card(demo=True)))
    for words in ["given away by lactate", "not for patient care"]:
        assert words in said(found, "stop")
    for words in ["40% of the file's rows", "model card lacks", "Fewer than 100"]:
        assert words in said(found, "caution")
    assert found["sample_size"]["parameters"] == 9  # 4 weights, 2 levels, 2 missing indicators, 1 more slope.


def test_a_small_sample_stops_deployment_only_if_the_held_out_figures_are_unsound(model):
    cohort = simulate(model, 120)
    assert "Riley" in said(gather(cohort, model), "caution")
    assert "Riley" in said(gather(cohort, model, scores=-held_out(cohort, model).scores), "stop")


def test_effects_are_the_known_weights(cohort, model):
    effects = {effect["feature"]: effect for effect in gather(cohort, model)["effects"]}
    for feature, weight in zip(model.sidecar.features, WEIGHTS, strict=True):
        effect = effects[feature.name]
        values = np.array(effect["values"]) if feature.kind == "number" else np.arange(len(feature.choices))
        for key in ("change", "low", "high"):
            assert effect[key] == pytest.approx(weight * (values - feature.typical), abs=1e-4)
    assert (effects["lactate"]["if_missing"], effects["age"]["if_missing"]) == (0, None)


def test_the_probability_curves_are_the_heads(cohort, model):
    scores = gather(cohort, model)["scores"]
    expected = softmax(np.outer(scores["grid"], [0, 1, 2]) - [0, 0, 1], axis=1)
    assert np.transpose(scores["probabilities"]) == pytest.approx(expected, abs=1e-3)
    assert np.sum(scores["histogram"], axis=1).tolist() == np.bincount(cohort.outcomes).tolist()


def test_multinomial_regression_matches_statsmodels_on_the_same_folds(cohort, model):
    complete = replace(cohort, features=cohort.features[:2], values=cohort.values[:, :2])
    folds = held_out(cohort, model)
    found, _ = multinomial.predict(complete, folds, np.random.default_rng(0))
    for fold in range(3):
        tested, design = folds.folds == fold, sm.add_constant(complete.values)
        fit = sm.MNLogit(cohort.outcomes[~tested], design[~tested]).fit(disp=False)
        assert found[tested] == pytest.approx(fit.predict(design[tested]), abs=0.005)


def test_multinomial_regression_says_when_it_learned_from_a_sample(cohort, model, monkeypatch):
    whole = gather(cohort, model)["multinomial"]
    monkeypatch.setattr(multinomial, "MOST_CELLS", 8100)
    sampled = gather(cohort, model)["multinomial"]
    assert (whole["sampled_to"], sampled["sampled_to"]) == (None, 900)
    assert sampled["figures"]["skill"]["value"] == pytest.approx(whole["figures"]["skill"]["value"], abs=1.5)


def test_the_cost_of_one_score_shows_when_outcomes_need_two(cohort, model):
    logits = np.log(held_out(cohort, model).probabilities) + np.outer(cohort.values[:, 3] - 0.5, [0, 5, 0])
    found = gather(replace(cohort, outcomes=draw_outcomes(softmax(logits, axis=1), np.random.default_rng(1))), model)
    assert "wrong shape" in said(found, "caution")


def test_a_site_where_the_model_fails_is_named_and_a_tiny_one_is_not(cohort, model):
    members = np.repeat([0, 1, 2, 3], [2400, 570, 19, 11])
    outcomes = np.where(members == 1, np.arange(3000) % 3, cohort.outcomes)
    sites = {"site": Subgroups(["North", "South", "Hut", "Tent"], members)}
    found = gather(replace(cohort, outcomes=outcomes, subgroups=sites), model)
    groups = found["subgroups"]["site"]["groups"]
    assert [(group["name"], group["rows"]) for group in groups] == [("North", 2400), ("South", 570), (None, 30)]
    assert groups[0]["overall"]["accuracy"]["value"] == pytest.approx(
        np.mean((held_out(cohort, model).assigned == outcomes)[:2400]), abs=1e-6
    )
    assert "less well where site is “South”." in said(found, "caution")
    assert "Hut" not in json.dumps(found)


def test_many_rows_of_one_patient_do_not_make_a_group(cohort, model):
    members = (np.arange(3000) < 200).astype(int)
    beds = {"bed": Subgroups(["ward", "bed 7"], members)}
    found = gather(replace(cohort, patients=np.where(members, 0, cohort.patients), subgroups=beds), model)
    assert [group["name"] for group in found["subgroups"]["bed"]["groups"]] == ["ward"]


def test_the_cohort_table_is_right_and_hides_a_rare_outcomes_patients(cohort, model):
    outcomes = np.where(np.arange(3000) < 3, 2, cohort.outcomes.clip(max=1))
    found = gather(replace(cohort, outcomes=outcomes), model)
    _, _, lactate, diabetes, _ = found["cohort"]["features"]
    at_home = cohort.values[outcomes == 0]
    assert lactate["missing"] == np.isnan(cohort.values[:, 2]).sum()
    exact = np.nanpercentile(at_home[:, 2], [25, 50, 75])
    assert lactate["quartiles"][0] == pytest.approx(exact, abs=(exact[2] - exact[0]) / 40)
    assert diabetes["levels"][0]["by_outcome"][0]["rows"] == at_home[:, 3].sum()
    assert lactate["quartiles"][2] is diabetes["levels"][0]["by_outcome"][2] is found["scores"]["histogram"][2] is None


def test_drift_names_only_what_moved(cohort, model):
    age, temperature, *others = model.sidecar.features
    halves = [
        f.model_copy(update={"distribution": Distribution(edges=[sum(f.training_range) / 2], shares=[0.5, 0.5])})
        for f in (age, temperature)
    ]
    values = cohort.values + np.array([30, 0, 0, 0, 0])
    found = evidence.evaluate(replace(cohort, values=values), changed(model, features=[*halves, *others]))
    older = np.mean(values[:, 0] >= 56.5)
    assert found["drift"][0]["psi"] == pytest.approx((older - 0.5) * np.log(older / (1 - older)), abs=1e-6)
    assert found["drift"][0]["outside_training_range"] == pytest.approx(np.mean(values[:, 0] > 95), abs=1e-6)
    assert "of training in age." in said(found, "caution")


def test_an_existing_score_is_compared_on_the_rows_that_have_it(cohort, model):
    lactate, died = cohort.values[:, 2], cohort.outcomes == 2
    known = ~np.isnan(lactate)
    found = evidence.evaluate(replace(cohort, existing_scores=[ExistingScore("reserve", -lactate, True)]), model)
    ours, theirs = (roc_auc_score(died[known], s[known]) for s in (held_out(cohort, model).scores, lactate))
    auc = found["existing_score"]["boundaries"][1]["auc"]
    assert [figure["value"] for figure in auc.values()] == pytest.approx([ours, theirs, ours - theirs], abs=1e-5)


@pytest.mark.parametrize(
    ("sign", "level", "words"), [(1, "stop", "better than this model"), (-1, "caution", "backwards")]
)
def test_a_better_or_reversed_existing_score_is_named(cohort, model, sign, level, words):
    theirs = sign * (cohort.outcomes + np.random.default_rng(0).normal(0, 0.5, 3000))
    assert words in said(
        evidence.evaluate(replace(cohort, existing_scores=[ExistingScore("news", theirs)]), model), level
    )


def test_too_few_patients_or_one_outcome_cannot_be_evaluated(cohort, model):
    for small in (simulate(model, 9), replace(cohort, outcomes=0 * cohort.outcomes)):
        with pytest.raises(InputError, match="at least 10 patients"):
            evidence.evaluate(small, model)
