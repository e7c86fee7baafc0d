"""Recognising common measurements, and the cells that cannot be taken as they stand."""

import numpy as np
import polars as pl
import pytest
from admissions import ORDER, ROWS, admissions, cohort_of, save, with_cells

from sevscore import InputError, Scorer
from sevscore.artifact.measurements import catalogue, named

NOISE = np.random.default_rng(0).normal(size=ROWS).clip(-2.5, 2.5)
MEASUREMENTS = catalogue().measurements


def around(median, spread=0.1):
    return (median * (1 + spread * NOISE)).round(2)


def feature_of(folder, name, values, table={}, **declared):  # noqa: B006
    settings = {"features": {name: declared}} if declared else {}
    cohort = cohort_of(admissions(**table | {name: values}), folder, **settings)
    return next(feature for feature in cohort.features if feature.name == name)


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_each_entry_is_consistent(name):
    entry = MEASUREMENTS[name]
    for low, high in filter(None, [entry.median, entry.child_median, entry.normal]):
        assert entry.limits[0] <= low <= high <= entry.limits[1]
    assert {named(alias)[0].name for alias in entry.names} == {name}
    for code in entry.loinc + entry.panels:
        # LOINC's last digit is a Luhn check digit.
        digits = [int(digit) for digit in reversed(code.replace("-", ""))]
        assert (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0, code


@pytest.mark.parametrize(
    ("name", "values", "measure", "unit", "normal"),
    [
        ("Pulse", around(80), "heart_rate", "/min", (51, 90)),
        ("admissionHeartRate", around(80), "heart_rate", "/min", (51, 90)),
        ("SpO₂ (%)", around(94, 0.02), "oxygen_saturation", "%", (96, 100)),
        ("spo2", around(0.94, 0.02), "oxygen_saturation", None, (0.96, 1)),
        ("Temp", around(99, 0.01), "temperature", "°F", (96.98, 100.4)),
        ("SysBP", around(130), "systolic_bp", "mmHg", (111, 219)),
        ("GCS", around(11).round(), "glasgow_coma_scale", None, (15, 15)),
        ("Serum creatinine", around(90), "creatinine", "µmol/L", None),
        ("creatinine", around(1.1), "creatinine", "mg/dL", None),
        ("height_in", around(66, 0.05), "height", "in", None),
        ("weight", around(175), "weight", "lb", None),
        ("CRP (mg/dL)", around(5), "c_reactive_protein", "mg/dL", None),
        ("CRP", around(5), None, None, None),  # It could be in mg/L or in mg/dL.
        ("heart_rate", around(135), None, None, None),  # A fetus's, beside the mother's age.
        ("fetal_heart_rate", around(110), None, None, None),
        ("max_heart_rate", around(110), None, None, None),
        ("pH", around(3.3), None, None, None),
        ("hr", around(12), None, None, None),  # The hour of the day.
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_is_recognised_when_name_and_values_agree(tmp_path, name, values, measure, unit, normal):
    feature = feature_of(tmp_path, name, values)
    assert (feature.measure, feature.unit, feature.normal) == (measure, unit, normal)
    assert bool(feature.limits) == bool(feature.fhir) == bool(measure)


@pytest.mark.parametrize("ages", [{"age": around(6, 0.3)}, {"age": [*range(1, 151)] * 2}], ids=["years", "months"])
def test_children_get_no_adult_range(tmp_path, ages):
    pulse = feature_of(tmp_path, "pulse", around(105), ages)
    assert (pulse.measure, pulse.limits, pulse.normal) == ("heart_rate", (0, 350), None)


def test_an_age_in_months_shows_children_though_it_is_ignored(tmp_path):
    table = admissions(age_months=around(40, 0.3), pulse=around(105)).drop("age")
    assert cohort_of(table, tmp_path, ignore=["age_months"]).features[-1].normal is None


def test_the_config_sets_and_clears_a_measure(tmp_path):
    assert feature_of(tmp_path, "Puls", around(140), measure="heart_rate").normal == (51, 90)
    assert feature_of(tmp_path, "pulse", around(80), measure="none").limits is None
    declared = feature_of(tmp_path, "pulse", around(80), normal=(60, 100), limits=(20, 900))
    assert (declared.normal, declared.limits) == ((60, 100), (20, 350))
    with pytest.raises(InputError, match='Declare its unit too, as one of "mg/L", "mg/dL"'):
        feature_of(tmp_path, "marker", around(5), measure="c_reactive_protein")


@pytest.mark.parametrize(
    ("name", "median", "unit", "given", "expected"),
    [
        ("temp", 99, "Cel", 38, 100.4),
        ("temp", 37, "[degF]", 104, 40),
        ("creatinine", 90, "mg/dL", 2, 176.84),
        ("glucose", 120, "mmol/L", 10, 180.16),
        ("height", 66, "m", 1.778, 70),
    ],
)
def test_the_fhir_mapping_converts_to_the_columns_unit(tmp_path, name, median, unit, given, expected):
    mapping = feature_of(tmp_path, name, around(median, 0.01)).fhir
    assert mapping.units[unit].apply(given) == pytest.approx(expected)


def test_a_few_impossible_values_count_as_missing_and_are_named(tmp_path):
    cohort = cohort_of(with_cells("temperature", {4: "375", 9: "0"}), tmp_path)
    assert np.isnan(cohort.values[:, 1]).nonzero()[0].tolist() == [4, 9]
    assert cohort.notices == [
        "temperature in rows 6, 11: impossible for temperature, which runs from 10 to 47 °C, and so counted as missing."
    ]


@pytest.mark.parametrize(
    ("column", "cells", "cause"),
    [
        ("temperature", [f"{98 + row / 10}" for row in range(30)], "look like °F"),
        ("temperature", ["-1"] * 200, "Most are -1, which may be a code"),
        ("age", [f"{300 + row / 7:.1f}" for row in range(20)], "near 300"),
    ],
)
def test_many_impossible_values_are_an_obstacle_that_names_the_cause(tmp_path, column, cells, cause):
    with pytest.raises(InputError, match=f"row 2, column {column}: .*{cause}"):
        cohort_of(with_cells(column, dict(enumerate(cells))), tmp_path)


def test_a_header_that_names_the_wrong_unit_is_an_obstacle(tmp_path):
    with pytest.raises(InputError, match="look like °F"):
        feature_of(tmp_path, "temp_c", around(99, 0.01))


@pytest.mark.parametrize("wild", [[1e9], [-400], [500, 510], [1e4, -1e4]], ids=str)
def test_a_wild_cell_moves_neither_the_fit_nor_the_range(cli, tmp_path, wild):
    table = admissions().rename({"temperature": "marker"})
    rows = table["marker"].arg_sort()[ROWS // 2 :][: len(wild)]

    def trained(cells, out):
        options = "--outcome", "outcome", "--order", ",".join(ORDER), "--encoder", "linear", "--out", tmp_path / out
        status, _, messages = cli("train", save(table.with_columns(cells), tmp_path), *options)
        assert status == 0
        return Scorer.load(tmp_path / out).sidecar, messages

    clean, _ = trained(table["marker"], "clean")
    spoilt, messages = trained(table["marker"].clone().scatter(rows, wild), "spoilt")
    assert f"marker in row{'s' * (len(wild) > 1)} " in messages
    assert spoilt.features[1].training_range == clean.features[1].training_range
    assert spoilt.formula.terms[1].weight == pytest.approx(clean.formula.terms[1].weight, rel=0.1)


def test_the_written_config_shows_the_measure_and_gives_the_same_features(cli, tmp_path):
    table = save(admissions(Temp=around(99, 0.01), spo2=around(0.94, 0.02)), tmp_path)
    call = "train", table, "--outcome", "outcome", "--order", ",".join(ORDER), "--encoder", "linear"
    _, _, messages = cli(*call, "--write-config", tmp_path / "c.toml", "--out", tmp_path / "plain")
    assert "°F; recognised as temperature; normal from 96.98 to 100.4" in messages
    assert 'measure = "temperature"\nunit = "°F"' in (tmp_path / "c.toml").read_text(encoding="utf-8")
    cli("train", table, "--config", tmp_path / "c.toml", "--out", tmp_path / "configured")
    assert Scorer.load(tmp_path / "plain").version == Scorer.load(tmp_path / "configured").version


def test_bands_are_named_by_the_config(tmp_path):
    assert cohort_of(admissions(), tmp_path, bands={"Died": "high risk"}).bands == {"died": "high risk"}
    for bands in [{"dead": "high risk"}, {"died": "high", "hospital": "High"}]:
        with pytest.raises(InputError, match="bands"):
            cohort_of(admissions(), tmp_path, bands=bands)


def test_triage_gives_no_very_sick_patient_a_reassuring_answer(cli, public_data, tmp_path):
    order = "non-urgent,less urgent,urgent,emergency,resuscitation"
    table = public_data / "data/cohorts/triage_ktas.csv"
    cli("train", table, "--outcome", "outcome", "--order", order, "--ignore", "fold", "--out", tmp_path / "m")
    scorer = Scorer.load(tmp_path / "m")
    well = {"age": 60, "sex": "male", "arrival_mode": "walked", "injury": False, "consciousness": "alert"}
    well |= {"pain": False, "pain_score": 0, "systolic_bp": 125, "diastolic_bp": 80, "heart_rate": 80}
    well |= {"respiratory_rate": 16, "temperature_c": 36.8, "oxygen_saturation": 98}
    refused = [("respiratory_rate", rate, "beyond_training") for rate in (0, 4, 8, 50)]
    refused += [("temperature_c", degrees, "beyond_training") for degrees in (28, 30)]
    refused += [("oxygen_saturation", 150, "outside_limits"), ("age", 170, "outside_limits")]
    for name, value, code in refused:
        (error,) = scorer.score_many([well | {name: value}])[0].errors
        assert error["code"] == code
        assert "needs to be assessed now" in error["message"]
    for change in [{"heart_rate": 110}, {"oxygen_saturation": None}, {"respiratory_rate": 12}]:
        assert scorer.score(well | change)["score"] >= scorer.score(well)["score"]
    pl.DataFrame([well]).rename({"oxygen_saturation": "q7"}).write_csv(tmp_path / "today.csv")
    assert cli("score", tmp_path / "m", tmp_path / "today.csv")[0] == 2
