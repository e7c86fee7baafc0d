from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handmade import FEATURES, PATIENT, write_model
from sevscore import Refused, Scorer
from sevscore.artifact.folder import demo_folder
from sevscore.artifact.sidecar import Feature
from sevscore.explain.contributions import contributions


def stand_in(function, count):
    graph, features = SimpleNamespace(run=lambda x: (function(x), None)), [*range(count)]
    return SimpleNamespace(typical=np.zeros(count), graph=graph, subjects=features, subject_of=features)


def test_contributions_of_a_linear_score_are_its_terms(scorer):
    explained = scorer.explain(PATIENT | {"lactate": 99})
    assert explained["reference_score"] == 0
    assert explained["contributions"] == {"age": 0.25, "temperature": 0.25, "lactate": 0, "diabetes": 0, "pain": 0.25}


def test_few_features_get_the_average_over_every_order():
    def function(x):
        return np.tanh(x[..., 0] * x[..., 1] * x[..., 2] + x[..., 3]) + np.maximum(x[..., 4], x[..., 0])

    patient, expected = np.array([0.5, -1.2, 2.0, 0.3, 0.9]), np.zeros(5)
    for order in permutations(range(5)):
        mixed = np.zeros(5)
        for feature in order:
            before = function(mixed)
            mixed[feature] = patient[feature]
            expected[feature] += (function(mixed) - before) / 120
    assert contributions(stand_in(function, 5), patient[None])[0] == pytest.approx(expected, abs=2e-6)


def test_many_features_are_exact_for_curves_and_pairs_and_always_add_up():
    patients = np.random.default_rng(0).normal(size=(60, 30))
    expected = np.sin(patients)
    expected[:, [3, 17]] += patients[:, [3]] * patients[:, [17]] / 2
    pairwise = stand_in(lambda x: np.sin(x).sum(1) + x[:, 3] * x[:, 17], 30)
    assert contributions(pairwise, patients) == pytest.approx(expected, abs=2e-6)
    tangled = stand_in(lambda x: np.tanh(x.sum(1)), 30)
    assert contributions(tangled, patients).sum(1) == pytest.approx(np.tanh(patients.sum(1)), abs=1e-6)


def test_tipping_points_of_a_worked_example(scorer):
    points = {(p["feature"], p["direction"]): p["value"] for p in scorer.explain(PATIENT)["tipping_points"]}
    assert points == {
        ("age", "worse"): 76,
        ("age", "better"): 43.99,
        ("temperature", "worse"): 39,
        ("temperature", "better"): 34.999,
        ("lactate", "worse"): 3.5,
        ("diabetes", "worse"): True,
        ("pain", "worse"): "Severe",
    }


def test_a_whole_number_tips_at_a_whole_number_that_is_no_missing_code(tmp_path):
    age = FEATURES[0].model_copy(update={"whole": True, "missing_codes": ["76"], "missing_share": 0.1})
    points = Scorer.load(write_model(tmp_path, features=[age, *FEATURES[1:]])).explain(PATIENT)["tipping_points"]
    assert [point["value"] for point in points if point["feature"] == "age"] == [77, 43]


def test_many_features_tip_at_the_first_readable_value_past_the_threshold(tmp_path):
    number = {"kind": "number", "limits": (0, 100), "training_range": (0, 100), "typical": 50}
    features = [Feature(name=f"x{index}", **number) for index in range(200)]
    weights = np.random.default_rng(0).uniform(-0.05, 0.05, 200)
    scorer = Scorer.load(write_model(tmp_path, features=features, weights=weights.tolist()))
    patient, grid = dict.fromkeys([feature.name for feature in features], 50.0), np.arange(1001) / 10
    explained, expected = scorer.explain(patient), {}
    own = scorer.sidecar.categories.index(explained["category"])
    for feature, weight in zip(features, weights, strict=True):
        moves = np.searchsorted(scorer.sidecar.thresholds, explained["score"] + weight * (grid - 50), "right") - own
        for direction, tipped in ("worse", grid[moves > 0]), ("better", grid[moves < 0]):
            if len(tipped):
                expected[feature.name, direction] = tipped[abs(tipped - 50).argmin()]
    assert len(expected) > 100
    assert {(p["feature"], p["direction"]): p["value"] for p in explained["tipping_points"]} == expected


def test_a_refused_patient_is_not_explained(scorer):
    with pytest.raises(Refused):
        scorer.explain(PATIENT | {"age": 300})


@pytest.fixture(scope="module")
def demo():
    return Scorer.load(demo_folder())


def scorable_values(feature):
    """For a number, the training range and a little beyond it."""
    if feature.kind != "number":
        return st.booleans()
    ends = [end + (end - feature.typical) / 10 for end in feature.training_range]
    return st.floats(*np.clip(ends, *feature.limits or ends).tolist())


@settings(max_examples=40)
@given(st.data())
def test_the_demo_adds_up_and_tips_where_it_says_and_no_nearer(demo, data):
    features = {f.name: f for f in demo.sidecar.features}
    patient = {name: data.draw(scorable_values(f)) for name, f in features.items()}
    explained, rank = demo.explain(patient), demo.sidecar.categories.index
    total = explained["reference_score"] + sum(explained["contributions"].values())
    assert total == pytest.approx(explained["score"], abs=1e-8)
    for point in explained["tipping_points"]:
        name, sign = point["feature"], 1 if point["direction"] == "worse" else -1
        tipped = demo.score(patient | {name: point["value"]})
        assert (tipped["category"], tipped["score"]) == (point["category"], point["score"])
        assert point["message"].endswith(f"in {demo.sidecar.band_names[rank(point['category'])]}.")
        assert sign * (rank(tipped["category"]) - rank(explained["category"])) > 0
        if features[name].kind == "number" and abs(gap := point["value"] - patient[name]) > 0.2:
            nearer = demo.score(patient | {name: point["value"] - 0.11 * np.sign(gap)})
            assert sign * (rank(nearer["category"]) - rank(explained["category"])) <= 0
