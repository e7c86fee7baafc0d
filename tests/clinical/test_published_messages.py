"""Messages as others wrote them: Synthea's Bundle, and the examples of the two specifications."""

import json
from pathlib import Path

import pytest
from fhir_checks import causes, extensions, valid
from fhir_samples import LOINC, bundle

from handmade import write_model
from server import serve
from sevscore import Refused, Scorer
from sevscore.artifact.sidecar import Feature
from sevscore.cli import run
from sevscore.clinical.fhir.operation import Inputs

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
SCORE = "/fhir/RiskAssessment/$score"
PULSE = """
[features.pulse.fhir]
observation = ["http://loinc.org|8867-4"]
units = { "/min" = 1 }
look_back_hours = 48
"""


@pytest.fixture(scope="module")
def message(public_data):
    return lambda name: json.loads((public_data / "interop" / f"{name}.json").read_bytes())


@pytest.fixture(scope="module")
def server(public_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gusto")
    config = (EXAMPLES / "heart-attack.toml").read_text(encoding="utf-8")
    for name, text in ("five", config), ("pulse", config.replace("only = [", 'only = ["pulse", ') + PULSE):
        (path := folder / f"{name}.toml").write_text(text, encoding="utf-8")
        table = public_data / "data" / "cohorts" / "heart_attack_gusto.csv"
        assert not run(["train", str(table), "--config", str(path), "--encoder", "linear", "--out", str(folder / name)])
    with serve(folder) as running:
        yield running


def test_synthea_is_scored_as_of_2018(server, message):
    given = message("synthea-bundle-trimmed")
    assessment = valid(server.post(f"{SCORE}?model=five&asOf=2018-09-18", json=given))
    features = {"sex": "male", "systolic_bp": 122.45876888709122, "height_cm": 168.80253764416227}
    features |= {"weight_kg": 86.83489335670869, "age": 34.212}
    answer = server.post("/models/five/score", json={"features": features}).json()
    assert extensions(assessment)["score"] == answer["score"]
    assert assessment["subject"]["reference"] == given["entry"][0]["fullUrl"]
    times = {entry["fullUrl"]: entry["resource"].get("effectiveDateTime") for entry in given["entry"]}
    assert [times[basis["reference"]] for basis in assessment["basis"]] == [None, *["2018-09-17T15:29:24+00:00"] * 3]


def test_synthea_is_stale_today(server, message):
    outcome = valid(server.post(f"{SCORE}?model=five", json=message("synthea-bundle-trimmed")), 422)
    assert sorted(causes(outcome)) == [("height_cm", "stale"), ("systolic_bp", "stale"), ("weight_kg", "stale")]


def test_synthea_lacks_the_pulse(server, message):
    outcome = valid(server.post(f"{SCORE}?model=pulse&asOf=2018-09-18", json=message("synthea-bundle-trimmed")), 422)
    assert causes(outcome) == [("pulse", "lacking")]


def test_the_specifications_hook_call_lacks_our_prefetch(server, message):
    response = server.post("/cds-services/five", json=message("cds-request-patient-view"))
    assert "prefetch keys are absent" in valid(response, 412)["issue"][0]["details"]["text"]


@pytest.mark.parametrize(
    ("example", "code", "units", "expected"),
    [
        ("", "3141-9", {"[lb_av]": 0.45359237}, 83.91458845),
        ("", "3141-9", {"lbs": 1}, "wrong_unit"),
        ("-bloodpressure", "8480-6", {"mm[Hg]": 1}, 107),
        ("-bloodpressure", "8462-4", {"mm[Hg]": 1}, 60),
        ("-bloodpressure-dar", "8480-6", {"mm[Hg]": 1}, 107),
        ("-bloodpressure-dar", "8462-4", {"mm[Hg]": 1}, "lacking"),
        ("-bloodpressure-cancel", "8480-6", {"mm[Hg]": 1}, "lacking"),
        ("-body-temperature", "8310-5", {"Cel": 1}, 36.5),
        ("-f202-temperature", "8310-5", {"Cel": 1}, "lacking"),
        ("-f001-glucose", "15074-8", {"mmol/L": 18}, 113.4),
        ("-f205-egfr", "48643-1", {"mL/min/{1.73_m2}": 1}, "not_exact"),
        ("-f205-egfr", "48642-3", {"mL/min/{1.73_m2}": 1}, "undated"),
        ("-heart-rate", "8867-4", {"/min": 1}, 44),
        ("-respiratory-rate", "9279-1", {"/min": 1}, 26),
        ("-satO2", "59408-5", {"%": 1}, 95),
    ],
)
def test_the_specifications_observations(message, tmp_path, example, code, units, expected):
    mapping = {"observation": [f"{LOINC}|{code}"], "units": units, "look_back_days": 9000}
    feature = Feature(name="x", kind="number", limits=(0, 200), training_range=(0, 200), typical=90, fhir=mapping)
    scorer = Scorer.load(write_model(tmp_path, features=[feature], weights=[1]))
    observation = message(f"fhir-observation-example{example}")
    patient = message("fhir-patient-example") | {"id": observation["subject"]["reference"].removeprefix("Patient/")}
    try:
        found = Inputs.read(bundle(patient, observation), {"asOf": "2017-01-01"}).extract(scorer).features["x"]
    except Refused as refused:
        found = refused.errors[0]["code"]
    assert found == expected
