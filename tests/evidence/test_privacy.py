"""Nothing that is stored or shown rests on fewer than five patients."""

import re

import numpy as np
import onnx
import polars as pl
import pytest
from fastapi.testclient import TestClient
from onnx.numpy_helper import to_array

from sevscore import InputError, Scorer
from sevscore.service import create_app
from sevscore.service.settings import Settings
from sevscore_training import privacy
from sevscore_training.calibration.thresholds import parse_rule
from sevscore_training.config import Config
from sevscore_training.evidence import population
from sevscore_training.intake import read_cohort
from sevscore_training.release import describe_thresholds

ROWS = 400
ORDER = ["home", "ward", "died"]
NOTE, TROPONINS, EXTREME = "see Mrs Quill", [7.3191, 8.4273, 9.5357], 173.4567
SECRETS = ["Quill", "7.319", "8.427", "9.535", "173.4", "173.5 "]
EACH = np.arange(ROWS)


def planted():
    """The first patient has six rows, so that counting rows would store their note and their test."""
    random = np.random.default_rng(0)
    marker, age = random.normal(100, 20, ROWS).round(4), random.integers(30, 90, ROWS)
    marker[9] = EXTREME
    risk = marker / 20 + age / 20 + random.logistic(size=ROWS) / 2
    return pl.DataFrame(
        {
            "patient": np.maximum(EACH, 5),
            "marker": marker,
            "years": [None if row in (20, 21) else int(years) for row, years in enumerate(age)],
            "arrival": [NOTE] * 6 + random.choice(["walked", "ambulance"], ROWS - 6).tolist(),
            "assay": [TROPONINS[0]] * 6 + TROPONINS[1:] + [None] * (ROWS - 8),
            "transplant": np.where(EACH < 7, "yes", "no"),
            "outcome": np.array(ORDER)[np.quantile(risk, [0.5, 0.8]).searchsorted(risk)],
        }
    )


@pytest.mark.parametrize("encoder", ["linear", "additive"])
def test_planted_patients_reach_no_output(cli, tmp_path, encoder):
    table, folder = tmp_path / "ward.csv", tmp_path / "ward"
    planted().write_csv(table)
    call = "train", table, "--outcome", "outcome", "--order", ",".join(ORDER), "--id", "patient"
    status, out, summary = cli(*call, "--encoder", encoder, "--subgroups", "arrival", "--out", folder)
    assert status == 0, summary
    assert "level of arrival too rare to store" in summary
    assert "declare the column's `levels`" in summary
    assert cli(*call, "--write-config", tmp_path / "config.toml")[0] == 0
    status, *evaluated = cli("evaluate", folder, table, "--id", "patient", "--out", tmp_path / "evaluation.html")
    assert status == 0, evaluated

    scorer = Scorer.load(folder)
    with pytest.raises(InputError, match="arrival must be one of ambulance, walked") as unknown:
        scorer.score({"marker": 100, "years": 60, "arrival": NOTE})
    with pytest.raises(InputError, match="cannot do without it"):
        scorer.score({"marker": 100, "years": 60})
    files = [folder / "model.json", folder / "report.html", tmp_path / "config.toml", tmp_path / "evaluation.html"]
    outputs = [out, summary, *evaluated, str(unknown.value), *(file.read_text() for file in files), *served(folder)]
    for number, output in enumerate(outputs):
        words = re.sub(r"<svg.*?</svg>", lambda svg: " ".join(re.findall(">([^<]+)<", svg[0])), output, flags=re.S)
        assert [secret for secret in SECRETS if secret in words] == [], number

    sidecar = scorer.sidecar
    marker, years, _ = sidecar.features
    assert (sidecar.provenance.rows, marker.training_range[1]) == (ROWS, 180)
    assert years.missing_share == 5 / (ROWS - 5)
    assert sidecar.metrics["cohort"]["features"][1]["missing"] is None
    counts = [*np.ravel(sidecar.metrics["scores"]["histogram"]), *np.ravel(sidecar.metrics["confusion"])]
    assert not {1, 2, 3, 4} & {*counts}

    # The file itself clips at the stored ends, and not at the patient's value.
    constants = np.concatenate([to_array(c).ravel() for c in onnx.load(folder / "model.onnx").graph.initializer])
    assert not np.isclose(constants[:, None], [EXTREME, *TROPONINS], rtol=1e-6).any()
    at_patient, at_end, beyond = scorer.graph.run(np.array([[value, 60, 0.0] for value in (EXTREME, 180, 500)]))[0]
    assert at_patient < at_end == beyond
    stored = [marker.typical, *marker.distribution.edges, *marker.training_range]
    assert not {*stored} & {*planted()["marker"]}


def served(folder):
    with TestClient(create_app(Settings(models=folder))) as client:
        answers = [client.get(path) for path in (f"/models/{folder.name}", "/openapi.json")]
    assert all(answer.is_success and "ambulance" in answer.text for answer in answers)
    return [answer.text for answer in answers]


def read(tmp_path, **features):
    planted().write_csv(tmp_path / "ward.csv")
    return read_cohort(tmp_path / "ward.csv", Config(outcome="outcome", order=ORDER, id="patient", features=features))


def test_what_the_config_declares_is_kept_but_not_counted(tmp_path):
    cohort = read(tmp_path, arrival={"levels": ["walked", "ambulance", NOTE]}, transplant={"kind": "boolean"})
    arrival, transplant = cohort.features[2:]
    assert (arrival.levels[2], arrival.distribution.shares[2], transplant.distribution.shares) == (NOTE, 0, [1, 0])
    described = population.describe(cohort)["features"][2]
    assert described["levels"][2]["by_outcome"] == [None] * 3


def test_an_error_repeats_no_rare_cell(tmp_path):
    with pytest.raises(InputError, match="arrival") as error:
        read(tmp_path, arrival={"levels": ["walked", "ambulance"]})
    assert "Quill" not in str(error.value)


@pytest.mark.parametrize(
    ("values", "typical", "ends"),
    [([41.3, 80, 1513], 80, (40, 1600)), ([-0.37, 0, 0.291], 0, (-0.4, 0.3)), ([3] * 5 + [97] * 5, 50, (3, 97))],
)
def test_each_end_is_rounded_outward_on_its_own_scale_unless_it_is_shared(values, typical, ends):
    assert privacy.outer_range(np.array(values, float), EACH[: len(values)], typical) == ends


def test_no_score_quantile_is_a_patients_and_a_tiny_category_has_its_edge():
    scores = np.r_[np.random.default_rng(0).normal(size=97), 11.1, 12.2, 13.3]
    stored = describe_thresholds(scores, EACH[:100], parse_rule("prevalence", 2), np.array([10.0]))
    mild, severe = stored["score_quantiles"]
    assert ({*severe}, len({*mild})) == ({10}, 97 // 5)
    assert stored["category_shares"] == pytest.approx([97 / 102, 5 / 102])


def test_a_stored_notice_names_no_row():
    notice = "pulse in rows 3, 17, 1,400 and 2 more: impossible. The first is row 12: 40 to 300."
    assert privacy.without_row_numbers(notice) == "pulse in some rows: impossible. The first is a row: 40 to 300."
