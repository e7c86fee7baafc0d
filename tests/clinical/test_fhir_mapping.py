import pytest
from fhir_samples import MAPPINGS, mapped_features, write_mapped_model
from pydantic import ValidationError

from sevscore import Scorer
from sevscore.artifact.fhir_mapping import FhirMapping

CODE = ["http://loinc.org|1-1"]
OBSERVED = {"observation": CODE, "look_back_days": 1}


@pytest.mark.parametrize(
    ("name", "mapping", "message"),
    [
        ("age", {}, "exactly one of"),
        ("age", {"patient": "age", "condition": CODE}, "exactly one of"),
        ("age", {"patient": "age", "look_back_days": 1}, "look_back_days does not go with patient"),
        ("age", {"patient": "sex"}, "value for each gender"),
        ("age", {"patient": "sex", "values": {"m": 1}}, "value for each gender"),
        ("age", {"patient": "sex", "values": {"male": "M"}}, "must be a number"),
        ("age", {"condition": CODE, "when": "ever"}, "gives yes or no, but the feature is a number"),
        ("age", OBSERVED, "needs the accepted units"),
        ("age", OBSERVED | {"observation": ["8480-6"]}, "SYSTEM.CODE"),
        ("age", OBSERVED | {"look_back_hours": 1}, "either look_back_hours or"),
        ("age", {"observation": CODE, "units": {"a": 1}}, "how old an Observation may be"),
        ("age", OBSERVED | {"units": {"a": 0}}, "greater than 0"),
        ("age", OBSERVED | {"units": {"a": {"times": 2}}}, "steps of a conversion are subtract, multiply"),
        ("diabetes", {"condition": CODE}, "which Conditions count"),
        ("diabetes", {"patient": "age"}, "gives a number, but the feature is a boolean"),
        ("diabetes", OBSERVED | {"values": {"x": "yes"}}, "must be true or false"),
        ("pain", OBSERVED, "needs each answer's level"),
        ("pain", OBSERVED | {"values": {"x": "Moderate"}}, "one of the levels, in quotes: None, Mild, Severe"),
        ("temperature", {"patient": "age"}, "years, months or days"),
    ],
)
def test_a_mapping_that_does_not_fit_is_refused(name, mapping, message):
    with pytest.raises(ValidationError, match=message):
        mapped_features(**{name: {"fhir": mapping}})


def test_the_mapping_travels_in_the_sidecar(tmp_path):
    features = Scorer.load(write_mapped_model(tmp_path / "ward")).sidecar.features
    assert {f.name: f.fhir for f in features} == {name: FhirMapping(**fields) for name, fields in MAPPINGS.items()}


@pytest.mark.parametrize(
    ("steps", "value", "expected"),
    [
        ({"subtract": 32, "divide": 1.8}, 100.76, 38.2),
        ({"multiply": 1.8, "add": 32}, 38.2, 100.76),
        (0.45359237, 185, 83.91458845),
        (1, 0.1 + 0.2, 0.1 + 0.2),
    ],
)
def test_a_conversion_lands_on_the_decimal_value(steps, value, expected):
    assert FhirMapping(**OBSERVED, units={"u": steps}).units["u"].apply(value) == expected


def test_training_stops_at_a_mapping_that_does_not_fit(cli, tmp_path):
    table, config = tmp_path / "cohort.csv", tmp_path / "config.toml"
    table.write_text("sex,outcome\n" + "M,home\nF,home\nM,died\nF,died\n" * 50)
    config.write_text('[features.sex.fhir]\npatient = "sex"\nvalues = { male = "male", female = "F" }')
    options = "--outcome", "outcome", "--order", "home,died", "--config", config, "--out", tmp_path / "model"
    status, _, message = cli("train", table, *options)
    assert (status, (tmp_path / "model").exists()) == (2, False)
    assert all(words in " ".join(message.split()) for words in ("sex", "value for male must be one of the levels"))
