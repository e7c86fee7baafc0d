"""Cells and headers as they really come, in training and in scoring."""

from math import inf, nan

import numpy as np
import polars as pl
import pytest
from admissions import ROWS, admissions, cohort_of, names, save, with_cells

from sevscore.errors import InputError
from sevscore.tables.binding import Binding
from sevscore.tables.read.table import Chunk, Table

COUNT = np.arange(ROWS)
GLUCOSE = np.random.default_rng(2).lognormal(np.log(7), 0.3, ROWS).round(1)
SYSTOLIC, DIASTOLIC = 95 + COUNT * 7 % 70, 55 + COUNT * 11 % 37


def column_of(cohort, name):
    position = names(cohort).index(name)
    return cohort.features[position], cohort.values[:, position]


def bind(cohort, wanted, **columns):
    """The values that scoring reads for these features, row by row, and the binding."""
    chunk = Chunk(pl.DataFrame(columns), np.arange(len(next(iter(columns.values())))), 1)
    features = [column_of(cohort, name)[0] for name in wanted]
    binding = Binding(Table("today", [*columns], lambda: iter([chunk])), features)
    return binding.matrix(chunk).ravel().tolist(), binding


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    more = {"heart_rate": 60 + COUNT * 7 % 50, "Troponin (ng/L)": COUNT % 17, "share": COUNT % 13, "glucose": GLUCOSE}
    return cohort_of(admissions(**more), tmp_path_factory.mktemp("cells"))


@pytest.mark.parametrize(
    ("feature", "header", "cells", "values"),
    [
        ("heart_rate", "Héart-rate", ["88", "88 bpm", "88 kg"], [88, 88, inf]),
        ("heart_rate", "Heart\u00a0rate (bpm)", ["88"], [88]),
        ("temperature", "Temp (°F)", ["100.4", "38 °C", ">104"], [38, 38, 40]),
        ("temperature", "temp_f", ["100.4"], [38]),
        ("glucose", "glucose", ["5.5", "180.16 mg/dL", "5 g/L"], [5.5, 10, inf]),
        ("Troponin (ng/L)", "troponin [ng/l]", ["<0.01", "3 ng/L", "3 ng/mL"], [0.01, 3, inf]),
        ("share", "share", ["55%", "3T", "1-2", "> 89", "90+", "≤ 0,5"], [inf, inf, inf, 89, 90, 0.5]),
        ("age", "age", ["NaN", "#NULL!", ".a", "<NA>"], [nan] * 4),
    ],
)
def test_what_scoring_reads(cohort, feature, header, cells, values):
    assert bind(cohort, [feature], **{header: cells})[0] == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize(
    ("feature", "headers", "cause"),
    [
        ("Troponin (ng/L)", ["Troponin (ng/mL)"], "is in ng/mL, but the model takes"),
        ("share", ["share (%)"], "with no stated unit"),
        ("heart_rate", ["pulse", "HR"], "could be the column pulse or HR"),
        ("heart_rate", ["pulse_1"], "none of this model's features"),
        ("heart_rate", ["last pulse"], "none of this model's features"),
        ("heart_rate", ["pulse (fetal)"], "none of this model's features"),
    ],
)
def test_a_doubtful_header_is_refused(cohort, feature, headers, cause):
    with pytest.raises(InputError, match=cause):
        bind(cohort, [feature], **{header: ["80"] for header in headers})


def test_another_name_and_a_passed_over_column_are_told(cohort):
    assert bind(cohort, ["heart_rate"], pulse=["80"])[1].warnings == ["heart_rate is read from the column pulse."]
    values, binding = bind(cohort, ["heart_rate"], pulse=["80"], heart_rate=["90"])
    assert values == [90]
    assert "and not from pulse" in binding.warnings[0]


def test_a_scored_row_says_that_it_was_read_at_a_bound(scorer):
    rows = {"Age (years)": ["> 89", "89"], "temperature": 38, "lactate": 1.5, "diabetes": "no", "pain": "Mild"}
    scored = scorer.score_table(pl.DataFrame(rows))
    assert scored["score"][0] == scored["score"][1]
    assert "age is given as a bound" in scored["warnings"][0]
    assert scored["warnings"][1] is None


def test_training_reads_bounds_and_says_so(tmp_path):
    found = cohort_of(with_cells("age", {0: "> 89", 1: "90+", 2: "<35"}), tmp_path)
    assert column_of(found, "age")[1][:3].tolist() == [89, 90, 35]
    assert any("age in rows 2, 3, 4: given as a bound" in notice for notice in found.notices)


@pytest.mark.parametrize("groups", [["<65", "65+"], ["<50", "50-70", ">70"], ["3C", "4C", "2A"]])
def test_groups_stay_levels(tmp_path, groups):
    found = cohort_of(admissions(group=np.array(groups)[COUNT % len(groups)]), tmp_path)
    assert {*column_of(found, "group")[0].levels} == {*groups}


def test_a_shared_unit_is_the_features_and_another_is_converted(tmp_path):
    glucose = ["180.16 mg/dL", *(f"{value} mmol/L" for value in GLUCOSE[1:])]
    found = cohort_of(admissions(burnt=[f"{55 + n % 4}%" for n in COUNT], glucose=glucose), tmp_path)
    feature, values = column_of(found, "burnt")
    assert (feature.unit, values[0], column_of(found, "glucose")[1][0]) == ("%", 55, 10)
    assert any("converted from mg/dL to mmol/L" in notice for notice in found.notices)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"glucose": np.where(COUNT % 2, GLUCOSE, GLUCOSE * 18)}, "glucose seems to mix.*mmol/L.*mg/dL"),
        ({"glucose": np.where(COUNT % 15, GLUCOSE, GLUCOSE * 18)}, "glucose seems to mix.*mmol/L.*mg/dL"),
        ({"temperature": np.where(COUNT % 3, 37, 98.6) + COUNT % 7 / 10}, "temperature.*°C.*°F"),
        ({"dose": [f"{n % 9} {'mg' if n else 'g'}" for n in COUNT]}, "row 2, column dose: the cell is in g"),
        ({"age": np.where(COUNT % 8, 20 + COUNT % 67, 300 + COUNT % 3)}, "impossible for age.*near 300"),
        ({"gcs": [f"{3 + n % 7}T" if n % 4 == 0 else "15" for n in COUNT]}, "mostly numbers.*column of its own"),
        (
            {"Parameter": np.array(["HR", "Na", "K"])[COUNT % 3], "Value": GLUCOSE},
            r"long format.*K, Na\).*--observations",
        ),
        ({"redcap_repeat_instrument": np.where(COUNT % 3, "vitals", "")}, "REDCap.*--observations"),
    ],
)
def test_obstacles(tmp_path, columns, cause):
    with pytest.raises(InputError, match=cause):
        cohort_of(admissions(**columns), tmp_path)


def test_a_slip_is_named_and_does_not_widen_the_range(tmp_path):
    found = cohort_of(with_cells("temperature", {5: "375"}), tmp_path)
    assert column_of(found, "temperature")[0].training_range[1] < 42
    assert any("temperature in row 7: impossible" in notice for notice in found.notices)


def test_a_blood_pressure_is_two_features(tmp_path):
    found = cohort_of(admissions(TA=[f"{a}/{b}" for a, b in zip(SYSTOLIC, DIASTOLIC, strict=True)]), tmp_path)
    halves = ["TA systolic", "TA diastolic"]
    assert [column_of(found, name)[1].tolist() for name in halves] == [[*SYSTOLIC], [*DIASTOLIC]]
    values, _ = bind(found, halves, TA=["70 / 40", "120", "N/A"])
    assert values == pytest.approx([70, 40, inf, inf, nan, nan], nan_ok=True)
    assert bind(found, halves, sbp=["70"], dbp=["40"])[0] == bind(found, halves, BP=["70/40"])[0] == [70, 40]


def test_a_written_config_keeps_the_halves_of_a_pressure(cli, tmp_path):
    path = save(admissions(bp=[f"{a}/{b}" for a, b in zip(SYSTOLIC, DIASTOLIC, strict=True)]), tmp_path)
    first, second = tmp_path / "first.toml", tmp_path / "second.toml"
    cli("train", path, "--outcome", "outcome", "--order", "home,hospital,died", "--write-config", first)
    assert cli("train", path, "--config", first, "--write-config", second)[0] == 0
    assert second.read_text(encoding="utf-8").count('columns = ["bp"]') == 2


def test_an_age_is_lost_until_the_config_derives_it(tmp_path):
    dates = {"dob": [f"{1 + n % 28}/06/{1940 + n % 50}" for n in COUNT], "admitted": ["2024-06-02"] * ROWS}
    table = admissions(**dates).drop("age")
    assert any("age is lost" in notice and "day-first" in notice for notice in cohort_of(table, tmp_path).notices)
    source = {"take": "age", "columns": ["dob", "admitted"]}
    with pytest.raises(InputError, match="day-first"):
        cohort_of(table, tmp_path, features={"age": {"source": source}})
    found = cohort_of(table, tmp_path, features={"age": {"source": source | {"dates": "day-first"}}})
    assert column_of(found, "age")[1][:3].tolist() == [84, 83, 81]
    assert bind(found, ["age"], dob=["03/04/1950", "3/4/50"], admitted=["2020-04-02 08:00"] * 2)[0] == [69, inf]


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("gender_concept_id", ["8507", "8532"]),
        ("ward_id", ["2", "7"]),
        ("dx", ["038.9", "584.9"]),
        ("icd9", ["410.71", "486"]),
        ("test", ["K", "Na"]),
    ],
)
def test_codes_are_levels_and_an_unseen_one_is_unreadable(tmp_path, name, codes):
    found = cohort_of(admissions(**{name: np.array(codes)[COUNT % 2]}), tmp_path)
    assert column_of(found, name)[0].levels == codes
    assert bind(found, [name], **{name: [codes[1], "8520"]})[0] == [1, inf]


def test_a_no_break_space_makes_no_second_level(tmp_path):
    found = cohort_of(admissions(unit=np.array(["day\u00a0ward", "day ward", "icu"])[COUNT % 3]), tmp_path)
    assert column_of(found, "unit")[0].levels == ["day ward", "icu"]
