"""HTTP, the command line and Python give the same answer, or the same refusal, for the same patient."""

import json

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ward_lists import as_csv, as_xlsx, records

from handmade import PATIENT
from server import serve
from sevscore import InputError, Refused
from sevscore.cli import run
from sevscore.errors import summarise

NUMBERS = ["score", "distance_to_threshold", "distance_to_worse", "percentile_in_category"]


def mostly(usual, *odd):
    return st.sampled_from([usual] * 5 + [st.sampled_from([None, *odd])]).flatmap(lambda chosen: chosen)


patients = st.fixed_dictionaries(
    {
        "age": mostly(st.integers(10, 100), -1, 0, 120, 121, True, "old"),
        "temperature": mostly(st.floats(33, 43), 98.6, 25, 45.0000001, 1e300),
        "lactate": mostly(st.floats(0, 15).map(lambda x: round(x, 3)), 99, 31, "0.5-1", False, 1e-9),
        "diabetes": mostly(st.booleans(), "maybe", 2),
        "pain": mostly(st.sampled_from(["None", "Mild", "Severe", " mild", "SEVERE"]), "Awful", 1, True),
    }
)


@pytest.fixture(scope="module")
def server(model_folder):
    with serve(model_folder) as running:
        yield running


def of_answer(answer):
    numbers = [answer[name] for name in NUMBERS] + [*answer["probabilities"].values()]
    return [answer["category"], summarise(answer["warnings"]), *numbers]


def of_row(row):
    row = {name: None if pd.isna(cell) or cell == "" else cell for name, cell in row.items()}
    numbers = [row[name] for name in [*NUMBERS, "p_home", "p_hospital", "p_died"]]
    if row["error"]:
        assert not any([row["category"], row["warnings"], *numbers])
        return [row["error"]]
    return [row["category"], row["warnings"] or "", *(None if number is None else float(number) for number in numbers)]


@settings(max_examples=30)
@given(st.lists(patients, min_size=1, max_size=8))
def test_every_interface_agrees(scorer, model_folder, server, tmp_path_factory, ward):
    def in_python(patient):
        try:
            return of_answer(scorer.score(patient))
        except Refused as refusal:
            return [str(refusal)]

    def over_http(patient):
        reply = server.post("/score", json={"features": patient})
        return of_answer(reply.json()) if reply.is_success else [summarise(reply.json()["errors"])]

    def by_command(content):
        (folder / "in").write_bytes(content)
        run(["score", str(model_folder), str(folder / "in"), "--out", str(folder / "out.csv")])
        return map(of_row, records((folder / "out.csv").read_text(encoding="utf-8")))

    folder = tmp_path_factory.mktemp("agree")
    named = [{"id": f"p{number}", **patient} for number, patient in enumerate(ward)]
    rows = [[*named[0]], *([patient[name] for name in named[0]] for patient in named)]
    body = server.post("/score/batch", content=as_csv(rows), headers={"content-type": "text/csv"})
    answers = {
        "/score": map(over_http, ward),
        "a CSV body": map(of_row, records(body.text)),
        "a CSV file": by_command(as_csv(rows).encode()),
        "a workbook": by_command(as_xlsx({"ward": rows})),
        "JSON Lines": by_command("\n".join(map(json.dumps, named)).encode()),
        "pandas": map(of_row, scorer.score_table(pd.DataFrame(named)).to_dict("records")),
        "polars": map(of_row, scorer.score_table(pl.read_csv(as_csv(rows).encode())).to_dicts()),
    }
    expected = [*map(in_python, ward)]
    for interface, found in answers.items():
        assert [*found] == [pytest.approx(answer, abs=1e-12) for answer in expected], interface


def test_a_pandas_frame_keeps_its_index_and_its_other_columns(scorer):
    frame = pd.DataFrame([PATIENT, PATIENT | {"lactate": None, "age": 500}], index=["b", "b"])
    frame = frame.astype({"pain": "category", "age": "Int64", "temperature": "float32", "diabetes": "boolean"})
    frame[0], frame["score"] = pd.Timestamp("2020-01-31"), [1, 2]
    before, scored = frame.copy(), scorer.score_table(frame)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(scored.iloc[:, :2], frame[[0, "score"]].rename(columns={"score": "input_score"}))
    assert scored["score"].iloc[0] == 0.75
    assert scored["error"].notna().tolist() == scored["score"].isna().tolist() == [False, True]


def test_nan_is_missing_in_pandas_but_refused_in_polars(scorer):
    patient = PATIENT | {"lactate": float("nan")}
    assert "lactate is missing" in scorer.score_table(pd.DataFrame([patient]))["warnings"][0]
    assert "lactate must be a number" in scorer.score_table(pl.DataFrame([patient]))["error"][0]


@pytest.mark.parametrize("library", [pd, pl])
def test_an_empty_frame_has_the_columns_of_a_full_one(scorer, library):
    frame = library.DataFrame([PATIENT])
    assert [*scorer.score_table(frame.head(0)).dtypes] == [*scorer.score_table(frame).dtypes]


def test_what_is_no_table_is_refused(scorer):
    with pytest.raises(TypeError, match="polars or pandas"):
        scorer.score_table([PATIENT])
    with pytest.raises(InputError, match="both named age"):
        scorer.score_table(pd.DataFrame([[1, 2]], columns=["age", "age"]))
