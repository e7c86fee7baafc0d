"""A model of timed observations, from training to every way of scoring."""

import io
import json
import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from stays import LAYOUT, OUTCOME, as_fhir, dated, elapsed, request, simulate, spelt

from sevscore import Refused, Scorer
from sevscore.cli import run
from sevscore.clinical.cds.prefetch import read_hook
from sevscore.clinical.fhir.operation import Inputs
from sevscore.clinical.fhir.times import Moment
from sevscore.service import create_app
from sevscore.service.settings import Settings
from sevscore.tables.frames import frame_table
from sevscore.tables.observations import read_observations
from sevscore.tables.options import AS_IT_COMES
from sevscore.tables.timeline import Timeline
from sevscore_training import pipeline
from sevscore_training.config import Config
from sevscore_training.intake import survey_timed

DOCS = Path(__file__).parents[2] / "docs"
STAYS, OBSERVATIONS = simulate()
CONFIG = {
    "outcome": "outcome",
    "order": ["survived", "died"],
    "id": "RecordID",
    "at": "scored_at",
    "layout": ["Time", "Parameter", "Value"],
}


def block(page, language, number=0):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)[number]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where the doc's commands have been run."""
    folder = tmp_path_factory.mktemp("timed")
    STAYS.write_csv(folder / "stays.csv")
    spelt(OBSERVATIONS).write_csv(folder / "observations.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for command in block("observations.md", "bash").replace("\\\n", "").splitlines():
            assert run(shlex.split(command)[1:]) in (0, 3)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return Scorer.load(folder / "icu")


@pytest.fixture
def client(folder):
    with TestClient(create_app(Settings(models=folder / "icu")), base_url="http://localhost") as client:
        yield client


def cohort(tmp_path, observations, stays=STAYS, **config):
    stays.write_csv(tmp_path / "stays.csv")
    observations.write_csv(tmp_path / "observations.csv")
    return survey_timed(
        tmp_path / "stays.csv", tmp_path / "observations.csv", Config(**CONFIG | config), AS_IT_COMES
    ).cohort()


def test_it_learns_from_summaries_and_counts_nothing(model):
    assert model.sidecar.metrics["overall"]["orc"]["value"] > 0.8
    takes = {(feature.summary.of, feature.summary.take) for feature in model.sidecar.features}
    assert {take for of, take in takes if of == "Age"} == {"latest"}
    assert {("HR", "latest"), ("HR", "above"), ("Lactate", "change")} <= takes
    assert "count" not in {take for _, take in takes}


def fhir_bundle(stay, spell, now, kind="collection"):
    age = OBSERVATIONS.filter(RecordID=stay, Parameter="Age")["Value"].item()
    patient = {"resourceType": "Patient", "id": str(stay), "birthDate": f"{now - timedelta(days=age * 365.25 + 99):%F}"}
    resources = as_fhir(OBSERVATIONS.filter(RecordID=stay), spell)
    return patient, {"resourceType": "Bundle", "type": kind, "entry": [{"resource": each} for each in resources]}


@pytest.mark.parametrize("stay", [1, 2, 3])
def test_a_patient_gets_the_same_features_by_every_way(model, folder, tmp_path, stay):
    names = [feature.name for feature in model.sidecar.features]
    expected = model.summarise(**request(OBSERVATIONS, stay)).features
    row = np.array([expected[name] for name in names], float)

    trained = cohort(tmp_path, spelt(OBSERVATIONS))
    np.testing.assert_array_equal(trained.values[stay - 1], row)

    layout, values = model.sidecar.observed.layout, np.full((1, len(names)), np.nan)
    observations = read_observations(frame_table(spelt(OBSERVATIONS)), layout, None)
    Timeline(model, frame_table(STAYS), layout, observations).complete(STAYS[stay - 1], values)
    np.testing.assert_array_equal(values[0], row)

    patient, bundle = fhir_bundle(stay, dated, datetime.fromisoformat(dated(2880)))
    bundle["entry"].append({"resource": patient})
    assert Inputs.read(bundle, {"asOf": dated(2880)}).extract(model).features == expected


def test_every_interface_gives_the_same_score(model, folder, client, cli):
    body = request(OBSERVATIONS, 1)
    score = model.score(**body)["score"]
    assert client.post("/score", json=body).json()["score"] == score
    assert client.post("/score/batch", json={"patients": [body] * 9}).json()["results"][8]["score"] == score
    assert pl.read_csv(folder / "scored.csv")["score"][0] == score
    assert model.score_table(STAYS, observations=spelt(OBSERVATIONS))["score"][0] == score
    frames = [pd.read_csv(folder / name) for name in ("stays.csv", "observations.csv")]
    assert model.score_table(frames[0], observations=frames[1])["score"][0] == score
    patient, bundle = fhir_bundle(1, dated, datetime.fromisoformat(dated(2880)))
    bundle["entry"].append({"resource": patient})
    assessment = client.post("/fhir/RiskAssessment/$score", params={"asOf": dated(2880)}, json=bundle).json()
    assert assessment["extension"][0]["valueDecimal"] == score
    status, figures, _ = cli(
        "evaluate", folder / "icu", folder / "stays.csv", "--observations", folder / "observations.csv", "--json"
    )
    assert (status, json.loads(figures)["rows"]) == (0, pl.read_csv(folder / "scored.csv")["score"].count())


def test_a_hook_gets_the_same_features_and_speaks_of_measurements(model, client):
    now = datetime.now(UTC).replace(microsecond=0)
    patient, bundle = fhir_bundle(1, lambda minute: dated(minute - 2880, admitted=now), now, "searchset")
    bundle["entry"] = [
        entry for entry in bundle["entry"] if entry["resource"]["effectiveDateTime"] <= dated(0, admitted=now)
    ]
    templates = client.get("/cds-services").json()["services"][0]["prefetch"]
    prefetch = dict.fromkeys(templates, bundle) | {"patient": patient}
    call = {"hook": "patient-view", "hookInstance": "1", "context": {"patientId": "1"}, "prefetch": prefetch}
    assert read_hook(model, call, Moment(now)).features == model.summarise(**request(OBSERVATIONS, 1)).features
    (card,) = client.post("/cds-services/icu", json=call).json()["cards"]
    assert re.search(r"(HR|Temp|Lactate), (rising|falling|steady), now \d", card["detail"])


def test_the_documented_request_is_explained_by_measurement(client):
    answer = client.post("/explain", json=json.loads(block("observations.md", "json"))).json()
    assert answer["contributions"].keys() == {"Age", "HR", "Lactate", "Temp"}
    assert sum(answer["contributions"].values()) + answer["reference_score"] == pytest.approx(answer["score"], abs=1e-6)
    assert answer["trends"] == {"HR": "rising"}


def test_the_example_in_openapi_works(client):
    example = client.get("/openapi.json").json()["paths"]["/score"]["post"]["requestBody"]["content"][
        "application/json"
    ]["example"]
    assert "observations" in example
    assert client.post("/score", json=example).status_code == 200


def test_a_course_scores_each_step_from_what_was_known(model, folder):
    course = pl.read_csv(folder / "course.csv").filter(RecordID=1)
    assert course["scored_at"].to_list() == [elapsed(hour * 60) for hour in range(0, 49, 6)]
    for time, score in course.select("scored_at", "score").drop_nulls().iter_rows():
        assert model.score(**request(OBSERVATIONS, 1) | {"time": time})["score"] == score
    assert course["score"].n_unique() > 3


def test_what_came_later_changes_nothing_in_training(tmp_path):
    late = pl.col("minute") > 2880
    spoilt = OBSERVATIONS.with_columns(pl.when(late).then(pl.col("Value") * 3).otherwise("Value").alias("Value"))
    leak = STAYS.select("RecordID", minute=2881, Parameter=pl.lit("Comfort care"), Value=pl.col("outcome") == "died")
    spoilt = pl.concat([spoilt, leak], how="vertical_relaxed").sample(fraction=1, shuffle=True, seed=0)
    slow = spelt(OBSERVATIONS.filter(~late).with_columns(pl.col("Value") + 1)).with_columns(reported=pl.lit("48:01"))
    spoilt = pl.concat([spelt(spoilt), slow], how="diagonal")
    found, expected = cohort(tmp_path, spoilt, known="reported"), cohort(tmp_path, spelt(OBSERVATIONS.filter(~late)))
    assert (found.features, found.observed.measurements, found.observed.unused) == (
        expected.features,
        expected.observed.measurements,
        [],
    )
    np.testing.assert_array_equal(found.values, expected.values)


def test_other_layouts_and_spellings_give_the_same_cohort(tmp_path):
    expected = cohort(tmp_path, spelt(OBSERVATIONS))
    wide = spelt(OBSERVATIONS).pivot("Parameter", index=["RecordID", "Time"], values="Value")
    european = STAYS.with_columns(scored_at=pl.lit(dated(2880, "%d.%m.%Y %H:%M")))
    hot = (pl.col("Parameter") == "Temp") & (pl.col("RecordID") % 3 == 0)
    mixed = spelt(OBSERVATIONS).with_columns(
        Value=pl.when(hot).then((pl.col("Value") * 1.8 + 32).round(2)).otherwise("Value"),
        Unit=pl.when(hot).then(pl.lit("°F")),
    )
    for found in [
        cohort(tmp_path, wide, layout=["Time"]),
        cohort(tmp_path, spelt(OBSERVATIONS, lambda minute: dated(minute, "%d.%m.%Y %H:%M")), european),
        cohort(tmp_path, OBSERVATIONS, STAYS.drop("scored_at"), layout=["minute", "Parameter", "Value"], at="48h"),
        cohort(tmp_path, mixed, layout=["Time", "Parameter", "Value", "Unit"]),
    ]:
        np.testing.assert_array_equal(found.values, expected.values)


def test_a_bulk_export_trains_and_scores(model, folder, tmp_path, cli):
    export = tmp_path / "Observation.ndjson"
    export.write_text("\n".join(map(json.dumps, as_fhir(OBSERVATIONS))))
    ages = OBSERVATIONS.filter(Parameter="Age")["Value"]
    STAYS.with_columns(scored_at=pl.lit(dated(2880)), Age=ages).write_csv(tmp_path / "dated.csv")
    _, scored, _ = cli("score", folder / "icu", tmp_path / "dated.csv", "--observations", export)
    assert pl.read_csv(io.StringIO(scored))["score"].equals(pl.read_csv(folder / "scored.csv")["score"])
    found = survey_timed(tmp_path / "dated.csv", export, Config(**CONFIG | {"layout": []}), AS_IT_COMES).cohort()
    assert [each.name for each in found.observed.measurements] == ["heart_rate", "lactate", "temperature"]
    np.testing.assert_array_equal(found.values, cohort(tmp_path, spelt(OBSERVATIONS)).values)


def test_the_message_for_a_long_table_leads_to_a_model(tmp_path, cli):
    spelt(OBSERVATIONS).join(STAYS.drop("scored_at"), "RecordID").write_csv(long := tmp_path / "long.csv")
    status, _, message = cli("train", long, *OUTCOME, "--out", tmp_path / "model")
    assert status == 2
    command = re.search(r"sevscore (train .*MOMENT)", message)[1]
    command = command.replace("STAY", "RecordID").replace("TIME", "Time").replace("MOMENT", "48h")
    assert cli(*command.split(), *OUTCOME, "--encoder", "points", "--out", tmp_path / "model")[0] == 0
    assert Scorer.load(tmp_path / "model").score(**request(OBSERVATIONS, 1))["category"] in ("survived", "died")


def test_repeating_forms_share_a_file_with_their_patients(tmp_path):
    forms = spelt(OBSERVATIONS.filter(pl.col("Parameter") != "Age")).pivot(
        "Parameter", index=["RecordID", "Time"], values="Value"
    )
    patients = STAYS.with_columns(Age=OBSERVATIONS.filter(Parameter="Age")["Value"])
    pl.concat([patients, forms], how="diagonal").write_csv(both := tmp_path / "both.csv")
    found = survey_timed(both, both, Config(**CONFIG | {"layout": ["Time"]}), AS_IT_COMES).cohort()
    np.testing.assert_array_equal(found.values, cohort(tmp_path, spelt(OBSERVATIONS)).values)


@pytest.mark.parametrize("encoder", ["linear", "additive", "network", "points"])
def test_every_encoder_trains_on_stays_that_lack_a_measurement(tmp_path, encoder):
    gappy = OBSERVATIONS.filter((pl.col("Parameter") != "Lactate") | (pl.col("RecordID") % 4 > 0))
    sidecar = pipeline.train(cohort(tmp_path, spelt(gappy)), tmp_path / "model", encoder=encoder)
    assert sidecar.metrics["overall"]["orc"]["value"] > 0.8
    if encoder == "linear":
        assert sidecar.formula.imputed.keys() == {each.name for each in sidecar.features if each.missing_share}


def test_a_stay_at_several_moments_is_one_patient(tmp_path):
    twice = pl.concat([STAYS, STAYS.with_columns(scored_at=pl.lit("24:00"))])
    found = cohort(tmp_path, spelt(OBSERVATIONS), twice)
    assert found.patients.tolist() == [*range(len(STAYS))] * 2
    assert not np.array_equal(*np.split(found.values, 2), equal_nan=True)


def test_a_config_names_summaries_and_its_draft_changes_nothing(folder, tmp_path, cli):
    named = cohort(
        tmp_path, spelt(OBSERVATIONS), only=["hr"], features={"hr": {"summaries": ["count 1d", "most 90min"]}}
    )
    assert [feature.name for feature in named.features] == ["HR count 24h", "HR most 1.5h"]
    files = folder / "stays.csv", folder / "observations.csv"
    assert (
        cli("train", files[0], "--observations", files[1], *LAYOUT, *OUTCOME, "--write-config", tmp_path / "c.toml")[0]
        == 0
    )
    drafted = survey_timed(*files, Config.load(tmp_path / "c.toml"), AS_IT_COMES).cohort()
    assert drafted.features == Scorer.load(folder / "icu").sidecar.features


def verdict(model, *more, stay=1, without=None):
    body = request(OBSERVATIONS.filter(pl.col("Parameter") != (without or "")), stay)
    body["observations"] += [dict(zip(["name", "time", "value", "unit"], each, strict=False)) for each in more]
    try:
        answer = model.score(**body)
    except Refused as refused:
        return "refused", *(error["code"] for error in refused.errors)
    return answer["score"], *(warning["code"] for warning in answer["warnings"])


def test_one_slip_refuses_nobody_but_a_wrong_unit_or_a_far_latest_value_does(model):
    well = int(pl.Series([verdict(model, stay=stay)[0] for stay in range(1, 9)]).arg_min()) + 1
    (score,) = verdict(model, stay=well)
    assert verdict(model, ("Temp", "40:00", 3.7), stay=well) == (score, "passed_over")
    assert verdict(model, ("Temp", "00:00", "see note"), stay=well) == (score, "passed_over")
    assert verdict(model, ("Lactate", "48:00", "too high"), stay=well) == ("refused", "wrong_type")
    assert verdict(model, ("HR", "01:00", 340), stay=well)[0] >= score
    assert verdict(model, ("Temp", "48:00", 98.6, "°F"), stay=well) == verdict(model, ("Temp", "48:00", 37), stay=well)
    assert verdict(model, ("Temp", "40:00", 98.6), ("Temp", "44:00", 99), stay=well, without="Temp") == (
        "refused",
        "outside_limits",
    )
    assert verdict(model, ("Temp", "40:00", 37, "kg"), stay=well) == ("refused", "wrong_unit")
    assert verdict(model, ("Temp", "48:00", 28), stay=well) == ("refused", "beyond_training")


def test_names_that_training_never_saw(model):
    (score,) = verdict(model)
    assert verdict(model, ("Weight", "40:00", 70)) == (score, "unknown_observation")
    assert verdict(model, ("Pulse", "48:00", 120)) == verdict(model, ("HR", "48:00", 120)) != (score,)
    assert verdict(model, ("Lactat", "40:00", 9), without="Lactate") == ("refused", "unknown_observation")


@settings(max_examples=150)
@given(st.integers(1, 40), st.data())
def test_a_reading_that_moves_from_normal_never_lowers_the_score(model, stay, data):
    body = request(OBSERVATIONS, stay)
    reading = data.draw(st.sampled_from([each for each in body["observations"] if each["name"] == "HR"]))
    scores = []
    for reading["value"] in data.draw(st.sampled_from([(70, 50, 40, 30), (70, 95, 120, 150)])):
        try:
            scores.append(model.score(**body)["score"])
        except Refused:
            break
    # Inside the normal range, another reading may be the least or the most.
    assert scores[1:] == sorted(scores[1:])


def test_a_table_that_lost_a_measurement_or_a_stay(folder, tmp_path, cli):
    def score(observations, *options):
        spelt(observations).write_csv(tmp_path / "o.csv")
        return cli("score", folder / "icu", folder / "stays.csv", "--observations", tmp_path / "o.csv", *options)

    status, _, message = score(OBSERVATIONS.filter(pl.col("Parameter") != "Lactate"))
    assert (status, "--absent Lactate" in message) == (2, True)
    status, scored, _ = score(OBSERVATIONS.filter(pl.col("RecordID") != 1))
    assert (status, "No observation" in pl.read_csv(io.StringIO(scored))["error"][0]) == (3, True)
    assert "--observations" in cli("score", folder / "icu", folder / "stays.csv")[2]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"time": "2024-05-01T08:00:00Z"}, "invalid_time"),
        ({"time": 48}, "invalid_time"),
        ({"observations": []}, "no_observations"),
        ({"observations": [{"name": "HR"}]}, "required"),
        ({"features": {"Age": 18}}, "conflict"),
    ],
)
def test_a_bad_request_is_refused_by_name(client, change, code):
    response = client.post("/score", json=request(OBSERVATIONS, 1) | change)
    assert (response.status_code, response.json()["errors"][0]["code"]) == (422, code)


def test_the_dask_recipe_gives_the_result_of_one_process(model, folder, tmp_path):
    exec(block("dask.md", "python", 2), recipe := {})
    for name, table in {"stays": STAYS, "observations": spelt(OBSERVATIONS)}.items():
        (tmp_path / name).mkdir()
        for number, part in enumerate(table.sample(fraction=1, shuffle=True, seed=0).iter_slices(len(table) // 2)):
            part.write_parquet(tmp_path / name / f"{number}.parquet")
    recipe["score_stays"](folder / "icu", tmp_path / "stays", tmp_path / "observations", tmp_path / "out", 3)
    found = pl.read_parquet(tmp_path / "out").sort("RecordID")
    assert found["score"].fill_nan(None).equals(pl.read_csv(folder / "scored.csv")["score"])


def test_a_history_takes_dates_and_never_a_time_since_admission(folder, tmp_path):
    stay = STAYS["RecordID"][0]
    app = create_app(Settings(models=folder / "icu", audit=tmp_path / "store.db"))
    with TestClient(app, base_url="http://localhost") as client:
        assert client.post("/score", json=request(OBSERVATIONS, stay)).status_code == 200
        (error,) = client.post("/score", json=request(OBSERVATIONS, stay) | {"patient": "a"}).json()["errors"]
        body = request(OBSERVATIONS, stay, dated) | {"patient": "a"}
        answer = client.post("/score", json=body).json()
        (recorded,) = client.post("/history", json={"patient": "a"}).json()["scores"]
    assert (error["code"], "since admission" in error["message"]) == ("invalid_time", True)
    assert recorded["score"] == answer["score"]
    assert datetime.fromisoformat(recorded["time"]) == datetime.fromisoformat(body["time"])
