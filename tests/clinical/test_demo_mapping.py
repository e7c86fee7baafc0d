from pathlib import Path

from fhir_checks import extensions, valid

from server import serve
from sevscore import Scorer
from sevscore.artifact.folder import demo_folder
from sevscore_training.config import Config

ROOT = Path(__file__).parents[2]
FEATURES = {"prev_infection_a": False, "prev_infection_b": True, "acute_infection_b": False, "cancer_diagnosis": False}
FEATURES |= {"weight_deviation": 20, "age": 61.415, "blood_pressure_deviation": 55, "years_smoked": 8}


def test_the_demo_has_the_mapping_in_its_config():
    declared = Config.load(ROOT / "models" / "pathogen-a.toml").features
    trained = Scorer.load(demo_folder()).sidecar.features
    assert {f.name: f.fhir for f in trained} == {name: feature.fhir for name, feature in declared.items()}


def test_the_demo_scores_the_manuals_bundle():
    url = "/fhir/RiskAssessment/$score?conditionsComplete=true&asOf=2026-03-01T08:00:00Z"
    with serve() as server:
        assessment = valid(server.post(url, content=(ROOT / "docs" / "examples" / "bundle.json").read_bytes()))
        assert extensions(assessment)["score"] == server.post("/score", json={"features": FEATURES}).json()["score"]
    assert "not for patient care" in assessment["note"][0]["text"]
