"""`sevscore map`, and mappings that take their codes from a ValueSet."""

import json
from pathlib import Path

import pytest
from fhir_samples import SNOMED

from sevscore import Scorer
from sevscore.clinical.cds.prefetch import describe_service
from sevscore.clinical.fhir.extraction import is_mapped

OLD = Path(__file__).parents[1] / "frozen" / "model-format-1-linear"
SMOKER = '[features.smoker.fhir]\nvalue_set = "smoking.json"\nwhen = "ever"\n'
OTHERS = """
[features.lactate.fhir]
absent = true

[features.pain.fhir]
observation = ["http://loinc.org|38208-5"]
values = { mild = "%s" }
look_back_hours = 12
"""
CODES = [str(code) for code in range(1000, 1100)]
MEMBERS = [{"system": SNOMED, "code": code} for code in CODES]
WHOLE = {"total": len(CODES), "contains": [MEMBERS[0] | {"contains": MEMBERS[1:]}]}


@pytest.fixture
def run_map(cli, tmp_path):
    def run(config, expansion=WHOLE):
        (tmp_path / "smoking.json").write_text(json.dumps({"resourceType": "ValueSet", "expansion": expansion}))
        (tmp_path / "map.toml").write_text(config)
        status, _, message = cli("map", OLD, "--config", tmp_path / "map.toml", "--out", tmp_path / "new")
        return status, " ".join(message.split())

    return run


def test_a_format_1_model_is_mapped_without_training(run_map, tmp_path):
    old = Scorer.load(OLD)
    status, message = run_map(SMOKER + OTHERS % old.sidecar.features[-1].levels[0])
    assert status == 0, message
    (tmp_path / "smoking.json").unlink()
    new = Scorer.load(tmp_path / "new")
    assert (is_mapped(old.sidecar), is_mapped(new.sidecar)) == (False, True)
    assert (new.onnx, new.sidecar.metrics) == (old.onnx, old.sidecar.metrics)
    assert new.sidecar.thresholds == old.sidecar.thresholds
    assert new.version != old.version
    assert new.sidecar.features[:2] == old.sidecar.features[:2]
    assert new.sidecar.features[3].fhir.condition == [f"{SNOMED}|{code}" for code in CODES]
    assert max(map(len, describe_service(new)["prefetch"].values())) < 200


@pytest.mark.parametrize(
    ("config", "expansion", "cause"),
    [
        (SMOKER, None, "not a ValueSet with an expansion"),
        (SMOKER, WHOLE | {"total": 500}, "only a part"),
        (SMOKER.replace("smoking.json", "none.json"), WHOLE, "cannot be read"),
        (SMOKER.replace("smoker", "smokes"), WHOLE, "the model's features are"),
        (SMOKER.replace("smoker", "lactate"), WHOLE, "gives yes or no"),
        ("[features.smoker.fhir]\nabsent = true", WHOLE, "cannot be absent"),
        ('[features.age]\nunit = "days"\nfhir = { patient = "age" }', WHOLE, "takes age in years"),
        ("", WHOLE, "changes no mapping"),
    ],
)
def test_a_bad_mapping_writes_nothing(run_map, tmp_path, config, expansion, cause):
    status, message = run_map(config, expansion)
    assert (status, (tmp_path / "new").exists()) == (2, False)
    assert cause in message
