import pickle
from collections import Counter, defaultdict

import numpy as np
import pytest

from handmade import FEATURES, PATIENT, write_model
from sevscore import Refused, Scorer
from sevscore.artifact.sidecar import Feature


def refusal(scorer, features):
    with pytest.raises(Refused) as caught:
        scorer.score(features)
    return [(error["feature"], error["code"]) for error in caught.value.errors]


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("age", True, "wrong_type"),
        ("age", np.True_, "wrong_type"),
        ("age", np.array(True), "wrong_type"),
        ("age", "68", "wrong_type"),
        ("age", [68], "wrong_type"),
        ("age", float("inf"), "wrong_type"),
        ("age", 10**400, "wrong_type"),
        ("lactate", float("nan"), "wrong_type"),
        ("diabetes", 2, "wrong_type"),
        ("diabetes", "no", "wrong_type"),
        ("pain", "Awful", "unknown_level"),
        ("pain", 1, "unknown_level"),
        ("age", None, "required"),
        ("age", -0.001, "outside_limits"),
        ("temperature", 100.4, "outside_limits"),
        ("weight", 70, "unknown_feature"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_bad_value_is_refused_by_name(scorer, name, value, code):
    assert refusal(scorer, PATIENT | {name: value}) == [(name, code)]


def test_every_fault_is_named_at_once_and_no_value_is_repeated(scorer):
    with pytest.raises(Refused) as caught:
        scorer.score({"agee": 777, "temperature": 101.25, "diabetes": "secret", "pain": "private"})
    assert [error["feature"] for error in caught.value.errors] == ["agee", "age", "temperature", "diabetes", "pain"]
    assert "Did you mean age?" in str(caught.value)
    assert not any(value in str(caught.value) for value in ["777", "101.25", "secret", "private"])
    assert pickle.loads(pickle.dumps(caught.value)).errors == caught.value.errors


@pytest.mark.parametrize("lactate", [{}, {"lactate": None}, {"lactate": 99}])
def test_missing_as_in_training_is_scored_with_a_warning(scorer, lactate):
    answer = scorer.score({name: value for name, value in PATIENT.items() if name != "lactate"} | lactate)
    assert answer["score"] == 0.75
    assert [(w["feature"], w["code"]) for w in answer["warnings"]] == [("lactate", "missing")]


def warnings(answer):
    return [(warning["feature"], warning["code"]) for warning in answer["warnings"]]


@pytest.mark.parametrize(("end", "near", "far"), [(34, 33.4, 33.39), (42, 43, 43.01)])
def test_a_fifth_outside_the_training_range_is_scored_as_its_end_and_more_is_refused(scorer, end, near, far):
    young = PATIENT | {"age": 20}
    at_end, outside = (scorer.score(young | {"temperature": value}) for value in (end, near))
    assert (warnings(at_end), warnings(outside)) == ([], [("temperature", "outside_training_range")])
    assert outside["score"] == at_end["score"]
    assert refusal(scorer, young | {"temperature": far}) == [("temperature", "beyond_training")]


@pytest.mark.parametrize("temperature", [26, 24])
def test_a_refusal_for_an_extreme_value_calls_for_the_patient_to_be_seen(scorer, temperature):
    with pytest.raises(Refused, match=r"If the value is right, the patient is outside .* assessed now"):
        scorer.score(PATIENT | {"temperature": temperature})


def test_far_outside_is_scored_if_the_ranges_end_already_gives_the_worst_category(scorer):
    answer = scorer.score(PATIENT | {"age": 120})
    assert (answer["category"], warnings(answer)) == ("died", [("age", "outside_training_range")])
    assert refusal(scorer, PATIENT | {"age": 120, "temperature": 34}) == [("age", "beyond_training")]
    assert refusal(scorer, PATIENT | {"age": 121}) == [("age", "outside_limits")]
    assert ("pain", "unknown_level") in refusal(scorer, PATIENT | {"age": 120, "pain": "Awful"})


def test_far_outside_is_scored_if_the_value_is_normal(tmp_path):
    breaths = Feature(name="breaths", kind="number", normal=(12, 20), training_range=(18, 40), typical=22)
    scorer = Scorer.load(write_model(tmp_path, features=[breaths], weights=[0.125]))
    assert warnings(scorer.score({"breaths": 12})) == [("breaths", "outside_training_range")]
    assert refusal(scorer, {"breaths": 11}) == [("breaths", "beyond_training")]


def test_order_of_names_case_of_levels_and_numpy_scalars_do_not_count(scorer):
    twin = dict(reversed((PATIENT | {"pain": " mild ", "age": np.int64(68), "diabetes": np.False_}).items()))
    assert scorer.score(twin) == scorer.score(PATIENT)


@pytest.mark.parametrize(("seen", "allowed"), [(1, 3), (5, 4)])
def test_far_more_missing_than_in_training_or_everything_missing_is_refused(tmp_path, seen, allowed):
    features = [feature.model_copy(update={"missing_share": 0.1}) for feature in FEATURES]
    scorer = Scorer.load(write_model(tmp_path, features=features, most_missing=seen))
    given = list(PATIENT.items())
    assert len(scorer.score(dict(given[allowed:]))["warnings"]) == allowed
    assert {code for _, code in refusal(scorer, dict(given[allowed + 1 :]))} == {"too_many_missing"}


def test_a_refused_patient_leaves_the_others_alone(scorer):
    first, refused, last = scorer.score_many([PATIENT, PATIENT | {"age": "x"}, PATIENT | {"age": 36}])
    assert isinstance(refused, Refused)
    assert (first["score"], last["score"]) == (0.75, -0.25)


@pytest.mark.parametrize("mapping", [dict, Counter, lambda given: defaultdict(float, given)])
def test_a_misspelt_name_is_refused_though_the_count_of_names_is_right(scorer, mapping):
    misspelt = mapping({name.replace("lactate", "lactat"): value for name, value in PATIENT.items()})
    assert refusal(scorer, misspelt) == [("lactat", "unknown_feature")]


def test_a_model_of_one_feature_takes_one_value(tmp_path):
    scorer = Scorer.load(write_model(tmp_path, features=FEATURES[:1], weights=[0.125]))
    assert scorer.score({"age": 64})["score"] == 0.5
    assert refusal(scorer, {"age": (64,)}) == [("age", "wrong_type")]


def test_a_mapping_with_defaults_makes_up_no_value_among_many_patients(scorer):
    known = {name: value for name, value in PATIENT.items() if name != "lactate"}
    answers = scorer.score_many([defaultdict(lambda: 3.0, known) for _ in range(20)])
    assert [warning["code"] for warning in answers[0]["warnings"]] == ["missing"]
    assert answers[0]["score"] == scorer.score(known)["score"]
