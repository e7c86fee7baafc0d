"""From a table to a cohort."""

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from admissions import FEATURES, ORDER, ROWS, admissions, cohort_of, names, save, with_cells

from handmade import PATIENT
from sevscore import InputError
from sevscore_training.config import Config
from sevscore_training.intake import read_cohort, read_cohort_for

TABLE = admissions()
SEVERITY = np.array([ORDER.index(label) for label in TABLE["outcome"]])
RANDOM = np.random.default_rng(0)
COUNT = np.arange(ROWS)


def test_features_are_described_from_their_values(tmp_path):
    cohort = cohort_of(with_cells("temperature", {0: "NA", 1: "", 2: "?"}), tmp_path)
    age, temperature, smoker, pain = cohort.features
    assert [feature.kind for feature in cohort.features] == ["number", "number", "boolean", "level"]
    assert (age.training_range, age.limits, age.whole, age.missing_share) == ((15, 95), (0, 125), True, 0)
    low, high = temperature.training_range
    assert 0 <= TABLE["temperature"][3:].min() - low < 0.5
    assert 0 <= high - TABLE["temperature"][3:].max() < 0.5
    assert temperature.missing_share == 5 / ROWS  # Three patients count as five.
    assert age.typical == pytest.approx(TABLE["age"].median(), abs=1)
    assert age.distribution.shares == pytest.approx([0.1] * 10, abs=0.03)
    assert pain.levels == ["Mild", "None", "Severe"]
    assert [pain.decode(value) for value in cohort.values[:, 3]] == TABLE["pain"].to_list()
    assert [smoker.decode(value) for value in cohort.values[:, 2]] == (TABLE["smoker"] == "yes").to_list()
    assert cohort.outcomes.tolist() == SEVERITY.tolist()
    assert (cohort.notices, cohort.leaking, cohort.left_out) == ([], [], {})


def test_a_messy_table_gives_the_cohort_of_the_clean_one(tmp_path):
    spellings = {"yes": ["YES", "y", "True", "1", "1.0"], "no": ["No ", "N", "false", "0", "0.0"]}
    messy = admissions(
        smoker=[spellings[cell][row % 5] for row, cell in enumerate(TABLE["smoker"])],
        pain=[cell.upper() if row % 9 == 0 else f"{cell} " for row, cell in enumerate(TABLE["pain"])],
        outcome=[f"{cell.title()} " for cell in TABLE["outcome"]],
    )
    text = messy.write_csv(separator=";", decimal_comma=True, line_terminator=";;\r\n").replace("outcome", "Outcome ")
    (tmp_path / "messy.txt").write_text(f"Admissions\r\n\r\n{text}\r\n", encoding="utf-16", newline="")
    messy.write_ndjson(tmp_path / "messy.jsonl")
    TABLE.write_excel(tmp_path / "messy.xlsx")
    TABLE.with_columns(pl.col("temperature").cast(pl.Float32)).write_parquet(tmp_path / "messy.parquet")
    clean = cohort_of(TABLE, tmp_path)
    for path in tmp_path.glob("messy.*"):
        found = read_cohort(path, Config(outcome="outcome", order=ORDER))
        assert found.features == clean.features
        assert np.array_equal(found.values, clean.values)
        assert np.array_equal(found.outcomes, clean.outcomes)


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        (["3", "5", "7"], ["3", "5", "7"]),
        (["3.0", "2.0", "1.0"], ["3", "2", "1"]),
        (["None", "NA", "<30"], ["None", "NA", "<30"]),
    ],
)
def test_the_outcome_follows_the_order(tmp_path, labels, order):
    cohort = cohort_of(admissions(outcome=np.array(labels)[SEVERITY]), tmp_path, order=order)
    assert cohort.outcomes.tolist() == SEVERITY.tolist()


def test_true_is_the_outcome_1(tmp_path):
    cohort = cohort_of(admissions(outcome=SEVERITY == 2), tmp_path, order=["0", "1"])
    assert cohort.outcomes.tolist() == (SEVERITY == 2).tolist()


def test_labels_are_merged_and_excluded_and_rows_left_out_are_counted(tmp_path):
    table = with_cells("outcome", {0: "ICU", 1: "moved", 2: "", 3: "NA", 4: "??"})
    cohort = cohort_of(table, tmp_path, merge={"hospital": ["icu", "hospital"]}, exclude=["Moved"], missing=["??"])
    assert cohort.outcomes.tolist() == [1, *SEVERITY[5:]]
    assert cohort.left_out == {"no outcome": 3, "excluded outcome": 1}
    assert (cohort.outcome.merged, cohort.outcome.excluded) == ({"icu": "hospital"}, ["Moved"])


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (TABLE, {"order": []}, r'least to most severe. They are "home" \(150\), "hospital" \(90\), "died" \(60\)'),
        (with_cells("outcome", {7: "dead"}), {}, r'row 9, column outcome: "dead" \(1\) is outside.*"home" \(1'),
        (TABLE, {"order": [*ORDER, "coma"]}, "coma has no patients.*merge"),
        (with_cells("outcome", {0: "coma", 1: "coma"}), {"order": [*ORDER, "coma"]}, "coma has 2 patients"),
        (TABLE, {"order": ["home", "Home"]}, "different labels"),
        (TABLE, {"exclude": ["home"]}, "home stands twice"),
        (TABLE, {"merge": {"icu": ["died"]}}, "icu, which is not in the order"),
        (TABLE, {"outcome": "outcom"}, "Did you mean outcome"),
        (TABLE, {"outcome": None}, "--outcome must name"),
        (TABLE, {"ignore": ["wrad"]}, "no column wrad, which --ignore names"),
        (TABLE, {"only": ["age", "outcome"]}, "outcome is named by two"),
        (TABLE, {"ignore": FEATURES}, "no column to learn from"),
        (TABLE.head(0), {}, "no patients"),
        (
            with_cells("age", {1398: "30-35"}, 1500),
            {},
            "admissions.csv, row 1400, column age: the cell is not a number",
        ),
        (with_cells("age", dict.fromkeys(range(200), "??")), {}, r'column age.*"\?\?" \(200\).*--missing'),
        (with_cells("age", {5: "inf"}), {}, "row 7, column age"),
        (
            admissions(weight=[f"{50 + n % 40} stone" for n in COUNT]),
            {},
            "row 2, column weight: the cell is not a number",
        ),
        (admissions(cost=[f"{1 + n % 3},{n:03}" for n in COUNT]), {}, "row 2, column cost.*--decimal"),
        (TABLE, {"features": {"age": {"limits": [20, 99]}}}, "column age: the cell is not within the limits, 20 to 99"),
        (TABLE, {"features": {"pain": {"kind": "boolean"}}}, "column pain: the cell is not yes or no"),
        (TABLE, {"features": {"pain": {"levels": ["None", "Mild"]}}}, "column pain: the cell is not one of None, Mild"),
        (TABLE, {"features": {"pain": {"monotone": "increasing"}}}, "cannot be monotone"),
        (TABLE, {"features": {"pain": {"fhir": {"patient": "age"}}}}, r"\[features.pain\] does not fit"),
        (
            admissions(who=[f"P{n}" for n in COUNT]),
            {"only": ["who"]},
            "who is named as a feature, but is an identifier",
        ),
        (admissions(who=[f"P{n}" for n in COUNT]), {"subgroups": ["who"]}, "who cannot form subgroups"),
        (admissions(who=[None if n % 2 else n for n in range(ROWS)]), {"id": "who"}, "row 3, column who: the id is"),
        (admissions(600, x=[f"x{n}" for n in range(600)]), {"features": {"x": {"kind": "level"}}}, "600 levels"),
    ],
)
def test_what_stands_in_the_way_is_named(tmp_path, table, settings, message):
    with pytest.raises(InputError, match=message):
        cohort_of(table, tmp_path, **settings)


def test_a_ragged_row_stops_training(tmp_path):
    with save(TABLE, tmp_path).open("a") as file:
        file.write("61,37,5,no,Mild,home\n")
    with pytest.raises(InputError, match="row 302 has 6 cells where the table has 5"):
        read_cohort(tmp_path / "admissions.csv", Config(outcome="outcome", order=ORDER))


def test_a_refusal_repeats_no_patients_value(tmp_path):
    with pytest.raises(InputError, match="nor are 2 more") as refusal:
        cohort_of(with_cells("age", {1: "30-35", 2: "Smith", 3: "??"}), tmp_path)
    message = str(refusal.value).partition("admissions.csv")[2]
    assert ("??" in message, "35" in message, "Smith" in message) == (True, False, False)


def test_declared_details_reach_the_features(tmp_path):
    table = with_cells("age", {0: "999", 1: "998.0"}).with_columns(
        site=COUNT % 3, cough=np.array([0, 1, 97])[COUNT % 3]
    )
    features = {
        "Age": {"unit": "years", "description": "At entry", "limits": [0, 120], "missing": [998, 999]},
        "temperature": {"monotone": "increasing"},
        "pain": {"levels": ["None", "Mild", "Severe", "Unseen"]},
        "site": {"kind": "level"},
        "cough": {"missing": [97]},
    }
    cohort = cohort_of(table, tmp_path, features=features)
    age, temperature, _, pain, site, cough = cohort.features
    assert (age.unit, age.description, age.limits, age.missing_codes) == ("years", "At entry", (0, 120), ["998", "999"])
    assert np.flatnonzero(np.isnan(cohort.values[:, 0])).tolist() == [0, 1]
    assert temperature.monotone == "increasing"
    assert (pain.levels, site.levels) == (["None", "Mild", "Severe"], ["0", "1", "2"])
    assert (cough.kind, cough.missing_share) == ("boolean", pytest.approx(1 / 3))


def test_an_undeclared_missing_code_is_pointed_out(tmp_path):
    table = with_cells("age", dict.fromkeys(range(20), "999")).rename({"age": "frailty"})
    assert "far from all others in frailty" in cohort_of(table, tmp_path).notices[0]


def test_spellings_of_yes_are_one_level_beside_a_third_answer(tmp_path):
    cohort = cohort_of(
        with_cells("smoker", {0: "Y", 1: "unknown", 2: "unknown", 3: "0"} | dict.fromkeys(range(20, 24), "unknown")),
        tmp_path,
    )
    assert cohort.features[2].levels == ["no", "unknown", "yes"]
    assert cohort.values[:4, 2].tolist() == [2, 1, 1, 0]


def test_useless_columns_get_a_notice(tmp_path):
    table = admissions(site=["A"] * ROWS, blank=[None] * ROWS, years=TABLE["age"]).to_dummies("pain")
    cohort = cohort_of(table, tmp_path)
    assert names(cohort) == [*FEATURES[:3], "pain_Mild", "pain_None", "pain_Severe"]
    for notice, words in zip(cohort.notices, ["constant: site", "empty: blank", "age: years", "dummies"], strict=True):
        assert words in notice


def made_up_names(count):
    return ["".join(RANDOM.choice([*"aeioulmnrst"], 7)).title() for _ in range(count)]


NO_FEATURES = {
    "row number": COUNT + 1,
    "row number, shuffled and sampled": RANDOM.permutation(3 * ROWS)[:ROWS],
    "row number in tens": 1000 + 10 * COUNT,
    "record number": RANDOM.integers(10**6, 10**7, ROWS),
    "record number that repeats": RANDOM.choice(RANDOM.integers(10**7, 10**8, 100), ROWS),
    "patients in turn": COUNT * 2 // 3,
    "19 digits": RANDOM.integers(10**18, 9 * 10**18, ROWS),
    "leading zeros": [f"{n:05}" for n in RANDOM.integers(0, 400, ROWS)],
    "hexadecimal": [f"{n:x}" for n in RANDOM.integers(10**6, 10**7, ROWS)],
    "names": made_up_names(ROWS),
    "names that repeat": made_up_names(60) * 5,
    "iso dates": [f"2020-03-{1 + n % 5:02} 10:00" for n in COUNT],
    "local dates": [f"{1 + n % 9}.3.2020" for n in COUNT],
    "spelt dates": [f"{1 + n % 9}-Mar-20" for n in COUNT],
    "compact dates": 20200301 + COUNT % 9,
    "free text": [f"seen by {name} today" for name in made_up_names(ROWS)],
    "a few notes": [f"call {name}" for name in made_up_names(4)] + [None] * (ROWS - 4),
    "two short notes": ["none"] * (ROWS - 2) + ["call Ann", "ask Bo"],
    "a long note": ["none"] * (ROWS - 1) + ["her daughter rang from abroad to ask"],
}
PREDICTORS = {
    "distinct floats": RANDOM.normal(size=ROWS),
    "sorted floats": np.sort(RANDOM.normal(size=ROWS)),
    "platelets": RANDOM.normal(250_000, 60_000, ROWS).round(),
    "rounded counts": RANDOM.integers(4_000, 20_000, ROWS) * 10**6,
    "whole and near 1e9": RANDOM.integers(10**9, 2 * 10**9, ROWS) + SEVERITY * 3 * 10**8,
    "near 1e-9": RANDOM.random(ROWS) * 1e-9,
    "sorted ages": np.sort(RANDOM.integers(0, 100, ROWS)),
    "unit number": RANDOM.integers(1, 30, ROWS),
    "birth weight": RANDOM.normal(3300, 500, ROWS).round(),
    "year": RANDOM.integers(1990, 2020, ROWS),
    "rare level": ["rare"] + ["a", "b", "c"] * 99 + ["scarce"] * 2,
    "age bands": [f"[{n % 9}0-{n % 9 + 1}0)" for n in COUNT],
    "diagnosis codes": np.array(["250.01", "428", "V57", "E909", "414"])[COUNT % 5],
}


@pytest.mark.parametrize("case", NO_FEATURES)
def test_identifiers_dates_and_free_text_are_no_features(tmp_path, case):
    cohort = cohort_of(admissions(x=NO_FEATURES[case]), tmp_path)
    assert names(cohort) == FEATURES
    assert " x" in cohort.notices[0]


@pytest.mark.parametrize("case", PREDICTORS)
def test_predictors_that_resemble_them_are_kept(tmp_path, case):
    name = "unit number" if case == "unit number" else "x"
    assert names(cohort_of(admissions(**{name: PREDICTORS[case]}), tmp_path)) == [*FEATURES, name]


def test_a_name_decides_where_values_cannot(tmp_path):
    table = admissions(mrn=PREDICTORS["whole and near 1e9"], doctor=made_up_names(6) * 50)
    assert names(cohort_of(table, tmp_path)) == FEATURES


def test_an_identifier_is_a_feature_if_asked_for(tmp_path):
    assert names(cohort_of(admissions(x=COUNT), tmp_path, only=["x", "age"])) == ["age", "x"]


@pytest.mark.parametrize(
    "leak",
    [
        SEVERITY + RANDOM.random(ROWS),
        SEVERITY == 2,
        np.array(["c", "a", "b"])[SEVERITY],
        np.where(SEVERITY == 0, None, RANDOM.random(ROWS)).tolist(),
    ],
    ids=["number", "boolean", "level", "missing"],
)
def test_leakage_is_named(tmp_path, leak):
    cohort = cohort_of(admissions(leak=leak, strong=SEVERITY + RANDOM.normal(0, 0.6, ROWS)), tmp_path)
    assert cohort.leaking == ["leak"]


@pytest.mark.parametrize("settings", [{"id": "patient"}, {}, {"ignore": ["patient"]}])
def test_a_patients_rows_are_kept_together(tmp_path, settings):
    cohort = cohort_of(admissions(patient=[f"{10**18 + n % 100}" for n in range(ROWS)]), tmp_path, **settings)
    assert names(cohort) == FEATURES
    assert cohort.patients.tolist() == (COUNT % 100).tolist()


def test_merged_id_cells_name_each_of_their_rows(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "merged.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate([TABLE.columns, *TABLE.rows()]):
            sheet.write_row(number, 1, row)
        sheet.write(0, 0, "who")
        for top in range(1, ROWS, 3):
            sheet.merge_range(top, 0, top + 2, 0, top)
    cohort = read_cohort(path, Config(outcome="outcome", order=ORDER, id="who"))
    assert cohort.patients.tolist() == (COUNT // 3).tolist()


def test_subgroups_by_label_and_by_quarter(tmp_path):
    table = admissions(site=["10", "9", None] * 100, days=COUNT % 100 + 0.5)
    groups = cohort_of(table, tmp_path, subgroups=["site", "days"], ignore=["site"]).subgroups
    assert groups["site"].names == ["9", "10", "(missing)"]
    assert groups["site"].members[:3].tolist() == [1, 0, 2]
    assert groups["days"].names == ["up to 24", "over 24 to 50", "over 50 to 74", "over 74"]
    assert groups["days"].members.tolist() == np.digitize(table["days"], [24, 50, 74]).tolist()


def test_new_patients_are_read_as_the_model_reads_them(scorer, tmp_path):
    changes = [{}, {"age": 500}, {"result": None}, {"lactate": 99, "result": "Died", "news": None}]
    table = pl.DataFrame([PATIENT | {"result": "home", "news": 3, "who": "a"} | change for change in changes])
    cohort = read_cohort_for(scorer, save(table, tmp_path), outcome="result", id="who", compare=["news"])
    np.testing.assert_array_equal(cohort.values, [[68, 38, 1.5, 0, 1], [68, 38, np.nan, 0, 1]])
    np.testing.assert_array_equal(cohort.existing_scores[0].values, [3, np.nan])
    assert (cohort.outcomes.tolist(), cohort.patients.tolist()) == ([0, 2], [0, 0])
    assert cohort.left_out == {"no outcome": 1, "refused by the model": 1}
    assert "row 3: age must be" in cohort.notices[0]
    with pytest.raises(InputError, match="refuses every row"):
        read_cohort_for(scorer, save(table[1], tmp_path), outcome="result")


def test_a_column_that_is_mostly_below_detection_does_not_become_text(tmp_path):
    cohort = cohort_of(admissions(crp=np.array(["<5", "<5", "<5", "<5", "10", "20"])[COUNT % 6]), tmp_path)
    assert cohort.values[:6, -1].tolist() == [5, 5, 5, 5, 10, 20]


def test_points_that_may_group_thousands_between_tabs_are_not_guessed(tmp_path):
    table = admissions(cells=np.array(["950", "1.042", "19.870"])[COUNT % 3])
    config = Config(outcome="outcome", order=ORDER)
    table.drop("temperature").write_csv(path := tmp_path / "counts.tsv", separator="\t")
    with pytest.raises(InputError, match=r"column cells.*--decimal"):
        read_cohort(path, config)
    table.write_csv(path, separator="\t")
    assert read_cohort(path, config).features[-1].training_range == (1.042, 950)


def test_pairs_are_no_patient_id_and_repeated_names_are_no_levels(tmp_path):
    people = [f"{a}ann {b}ort" for a in "BCDFG" for b in "HKLM"]
    table = admissions(acuity=[f"20/{20 + n % 140}" for n in COUNT], who=np.array(people)[COUNT % 20])
    cohort = cohort_of(table, tmp_path)
    assert (names(cohort), len(set(cohort.patients))) == (FEATURES, ROWS)
    assert "two numbers in one cell" in cohort.notices[0]


def test_a_column_that_is_filled_only_for_the_dead_is_named_as_leakage(tmp_path):
    days = [int(n % 17) if worst else None for n, worst in zip(COUNT, SEVERITY == 2, strict=True)]
    assert cohort_of(admissions(days=days), tmp_path).leaking == ["days"]


def test_a_table_held_in_many_parts_gives_the_same_cohort(tmp_path, monkeypatch):
    table = with_cells("outcome", dict.fromkeys(range(20, 90), ""))
    whole = cohort_of(table, tmp_path)
    monkeypatch.setattr("sevscore.tables.read.text.BLOCK", 256)
    monkeypatch.setattr("sevscore_training.intake.sheet.CELLS_PER_PART", 100)
    assert np.array_equal(cohort_of(table, tmp_path).values, whole.values)
    assert whole.values[:, 0].tolist() == [*TABLE["age"][:20], *TABLE["age"][90:]]
    with pytest.raises(InputError, match="row 202, column age"):
        cohort_of(table.with_columns(with_cells("age", {200: "30-35"})["age"]), tmp_path)
