"""The options of the table route that let a client show a list and ask about it."""

import pytest
from fastapi.testclient import TestClient

from handmade import PATIENT
from sevscore.service import create_app
from sevscore.service.settings import Settings

TABLE = "bed,age,Fieber,lactate,diabetes,pain\n1,68,38,1.5,no,Mild\n2,90,40,,yes,Severe\n3,50,37,1,no,awful\n"


@pytest.fixture(scope="module")
def post(model_folder):
    headers = {"Content-Type": "text/csv", "Accept": "application/json"}
    with TestClient(create_app(Settings(models=model_folder)), base_url="http://localhost") as client:
        yield lambda query: client.post(f"/score/batch?{query}", content=TABLE, headers=headers).json()


def test_features_follow_the_sorted_rows_and_an_unreadable_cell_is_not_missing(post):
    table = post("match=temperature=Fieber&details=true&sort=true")
    assert [row[0] for row in table["rows"]] == [4, 3, 2]
    assert [features["pain"] for features in table["features"]] == ["(unreadable)", "Severe", "Mild"]
    assert table["features"][1]["lactate"] is None
    assert table["features"][2] == PATIENT
    assert "features" not in post("match=temperature=Fieber")


def test_columns_are_offered_only_on_request(post):
    assert [error["code"] for error in post("")["errors"]] == ["required"]
    offered = [(error["code"], error["message"]) for error in post("details=true")["errors"][1:]]
    assert offered == [("unused_column", "bed"), ("unused_column", "Fieber")]


@pytest.mark.parametrize(
    ("match", "cause"),
    [
        ("fever=Fieber", "a feature that this model does not have"),
        ("temperature=Puls", "has no column Puls"),
        ("temperature", "has no column"),
        ("temperature=age", "could be age or temperature"),
    ],
)
def test_a_wrong_match_is_refused(post, match, cause):
    assert cause in post(f"match={match}")["detail"]


def test_a_list_is_explained_as_its_patients_are(post, scorer):
    table = post("match=temperature=Fieber&explain=true")
    first, _, refused = (dict(zip(table["columns"], row, strict=True)) for row in table["rows"])
    expected = scorer.explain(PATIENT)["contributions"]
    assert {name: first[f"contribution_{name}"] for name in expected} == expected
    assert refused["contribution_age"] is None


def test_only_a_short_table_is_explained(model_folder):
    header, row, *_ = TABLE.replace("Fieber", "temperature").splitlines(keepends=True)
    with TestClient(create_app(Settings(models=model_folder)), base_url="http://localhost") as client:
        long = client.post(
            "/score/batch?explain=true", content=header + row * 501, headers={"Content-Type": "text/csv"}
        )
        assert (long.status_code, "500 rows" in long.text) == (413, True)
        for query in "explain=true", "history=false":
            assert client.post(f"/score/batch?{query}", json={"patients": []}).status_code == 400


@pytest.mark.parametrize(("query", "body"), [("names=", "-770"), ("names=,", "1,2"), ("", "{}\n"), ("", "[{}]")])
def test_a_table_without_a_column_is_refused(model_folder, query, body):
    with TestClient(create_app(Settings(models=model_folder)), base_url="http://localhost") as client:
        answer = client.post(f"/score/batch?{query}", content=body, headers={"Content-Type": "text/csv"})
    assert answer.status_code == 422
