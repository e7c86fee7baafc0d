"""Model folders as released versions wrote them, from synthetic patients. These files never change."""

import io
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from sevscore import Scorer
from sevscore.artifact.sidecar import FORMAT_VERSION

FROZEN = Path(__file__).parents[1] / "frozen"
PATIENTS = FROZEN / "patients.csv"
VERSIONS = {
    "model-format-1-auto": "6d932eabda3e",
    "model-format-1-linear": "f555956fe12a",
    "model-format-2-auto": "647b1614e46c",
}


def test_the_current_format_has_a_frozen_folder():
    assert any(name.startswith(f"model-format-{FORMAT_VERSION}-") for name in VERSIONS)


@pytest.mark.parametrize("name", VERSIONS)
def test_it_keeps_its_version_and_its_results(cli, name):
    assert Scorer.load(FROZEN / name).version == VERSIONS[name]
    status, scored, _ = cli("score", FROZEN / name, PATIENTS)
    found, expected = (
        pl.read_csv(table).with_columns(pl.col("warnings", "error").is_null())  # Their wording may change.
        for table in (io.StringIO(scored), FROZEN / f"{name}.csv")
    )
    assert status == 3
    assert all(found[column].is_null().all() for column in {*found.columns} - {*expected.columns})
    assert_frame_equal(found.select(expected.columns), expected, rel_tol=0, abs_tol=1e-9)


@pytest.mark.parametrize("name", VERSIONS)
def test_it_can_be_inspected_evaluated_and_recalibrated(cli, name, tmp_path):
    assert "hospital" in cli("inspect", FROZEN / name)[1]
    assert cli("evaluate", FROZEN / name, PATIENTS)[0] == 0
    assert cli("recalibrate", FROZEN / name, PATIENTS, "--out", tmp_path / "site")[0] == 0
    assert Scorer.load(tmp_path / "site").sidecar.provenance.parent == VERSIONS[name]


def test_format_1_gets_the_rules_that_its_sidecar_allows():
    scorer = Scorer.load(FROZEN / "model-format-1-linear")
    well = {"age": 30, "temperature": 37, "lactate": 1, "smoker": False, "pain": "None"}
    sick = {"age": 94, "temperature": 40.5, "lactate": 5, "smoker": True, "pain": "Severe"}
    cold, ancient, shocked = scorer.score_many(
        [well | {"temperature": 30}, sick | {"age": 160}, sick | {"lactate": 20}]
    )
    assert [error["code"] for error in cold.errors + ancient.errors] == ["beyond_training", "outside_limits"]
    assert shocked["category"] == "died"
    assert scorer.sidecar.features[1].limits == (25, 45)  # As its author declared.


def test_scoring_an_export_with_another_version_says_so(cli, tmp_path):
    name = "model-format-1-linear"
    for version, warned in (VERSIONS[name], False), ("another", True):
        patients = pl.read_csv(PATIENTS, infer_schema=False).with_columns(audit_version=pl.lit(version))
        patients.write_csv(tmp_path / "export.csv")
        assert ("sevscore replay" in cli("score", FROZEN / name, tmp_path / "export.csv")[2]) == warned
