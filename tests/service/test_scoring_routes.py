import csv
import gzip
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import settings as limits
from hypothesis import strategies as st
from traffic import codes, load, metric, patient

from handmade import PATIENT, write_model
from server import serve, wait_for
from sevscore import Refused
from sevscore.artifact.sidecar import Card
from sevscore.service.routes.tabular import XLSX

TABLE = "bed,age,temperature,lactate,diabetes,pain\n007,60,37,1.5,no,None\n008,68,38,1.5,no,Mild\n009,68,100.4,,no,\n"
CSV = {"content-type": "text/csv"}


@pytest.fixture(scope="module")
def ward(model_folder):
    with serve(model_folder, "--access-log") as server:
        yield server


def same(found, expected):
    """Probabilities differ in their last bits with the size of the batch."""
    assert found == expected | {"probabilities": pytest.approx(expected["probabilities"], abs=1e-12)}


def test_score_gives_the_known_answer(ward, scorer):
    for path in "/score", "/models/ward/score":
        response = ward.post(path, json=patient("bed-12"))
        assert response.json() == {"id": "bed-12", **scorer.score(PATIENT)}
        assert (response.json()["score"], response.json()["category"]) == (0.75, "hospital")
        assert response.headers["cache-control"] == "no-store"
    assert ward.post("/score", json={"features": PATIENT}).json()["id"] is None


def test_explain_adds_to_the_answer(ward, scorer):
    assert ward.post("/explain", json=patient(7)).json() == {"id": 7, **scorer.explain(PATIENT)}
    assert codes(ward.post("/explain", json=patient(age=True))) == [("age", "wrong_type")]


def test_patients_who_come_together_get_their_own_answers(ward):
    def body(id):
        return patient(id, age=20 + id % 70 if id % 5 else 500)

    with load(ward.port, clients=16, body=body) as answers:
        wait_for(lambda: len(answers) > 1000)
    scored = [answer for status, answer in answers if status == 200]
    assert {status for status, _ in answers} == {200, 422}
    assert all(answer["id"] % 5 and answer["score"] == 0.5 + (answer["id"] % 70 - 40) / 32 for answer in scored)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        *(("68", text, ("age", "wrong_type")) for text in ["NaN", "-Infinity", "1e999", "true", '"68"', "[68]"]),
        ("68", "9" * 400, ("age", "wrong_type")),
        ("68", "null", ("age", "required")),
        ("38.0", "100.4", ("temperature", "outside_limits")),
        ("false", "0", ("diabetes", "wrong_type")),
        ("Mild", "Awful", ("pain", "unknown_level")),
        ("Mild", "\\ud800", ("pain", "unknown_level")),
        ("lactate", "lactat", ("lactat", "unknown_feature")),
        ("lactate", "\\ud800", ("?", "unknown_feature")),
        ('"age": 68', '"age": 30, "age": 68', ("age", "repeated_feature")),
        ('"age": 68', '"\\u0061ge": 68, "age": 68', ("age", "repeated_feature")),
        ('"features"', '"features": {}, "features"', ("features", "repeated_feature")),
        ('"id"', '"id": 1, "id"', ("id", "repeated_feature")),
        ('"id"', '"ID"', ("ID", "unknown_field")),
        *(('"bed-1"', id, ("id", "wrong_type")) for id in ["true", "1.5", "9" * 30, '"\\ud800"', f'"{"x" * 257}"']),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_patient_is_refused_by_name_and_alone(ward, old, new, expected):
    good = json.dumps(patient())
    bad = good.replace(old, new)
    response = ward.post("/score", content=bad)
    assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json")
    assert codes(response) == [expected]
    results = ward.post("/score/batch", content=f'{{"patients": [{good}, {bad}, {good}]}}').json()["results"]
    assert [result.get("score") for result in results] == [0.75, None, 0.75]
    assert results[1] == {"id": None if expected[0].lower() == "id" else "bed-1", "error": response.json()}


@pytest.mark.parametrize("path", ["/score", "/explain", "/score/batch", "/v2/models/ward/infer"])
def test_a_broken_body_gets_a_4xx(ward, path):
    bodies = [b"", b"{", b"null", b"[]", b"0", b"\xff\xfe\xfd", b"[" * 100_000, b"1" * 5000, b'{"\\ud800": 1}']
    bodies += [b'{"patients": {}}', b'{"patients": [], "patients": []}', b'{"patients": [], "more": 1}']
    assert {ward.post(path, content=body).status_code for body in bodies} <= {400, 422}


def test_json_as_windows_saves_it_is_read(ward):
    for encoding in "utf-8-sig", "utf-16":
        assert ward.post("/score", content=json.dumps(patient()).encode(encoding)).json()["score"] == 0.75


VALUES = st.one_of(st.none(), st.booleans(), st.integers(0, 130), st.floats(), st.sampled_from(["Severe", " mild", ""]))
CHANGES = st.dictionaries(st.sampled_from([*PATIENT, "agee"]), VALUES, max_size=2)
IDS = st.none() | st.integers(-(2**63), 2**63 - 1) | st.text(max_size=8) | st.just('%b:"},{\0')


@limits(max_examples=150)
@given(st.lists(st.tuples(IDS, CHANGES, st.sets(st.sampled_from([*PATIENT]), max_size=1)), max_size=5))
def test_a_batch_answers_as_the_scorer_does(ward, scorer, drawn):
    patients = [
        {"id": id, "features": {name: value for name, value in (PATIENT | changes).items() if name not in absent}}
        for id, changes, absent in drawn
    ]
    answer = ward.post("/score/batch", content=json.dumps({"patients": patients})).json()
    assert answer["model"] == scorer.id
    expected = scorer.score_many([one["features"] for one in patients])
    for one, found, result in zip(patients, answer["results"], expected, strict=True):
        if isinstance(result, Refused):
            assert (found["id"], found["error"]["errors"]) == (one["id"], result.errors)
        else:
            same(found, {"id": one["id"], **result})


@pytest.mark.parametrize("id", ["bed-{}", "urn:{}", '{}}},{{"}}, {{'])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_long_batch_is_cut_only_between_patients(ward, id, indent):
    patients = [patient(id.format(at), age=20 + at % 70) for at in range(5000)]
    patients[4321]["features"]["twice"] = 1
    text = json.dumps({"patients": patients}, indent=indent).replace("twice", "age")
    results = ward.post("/score/batch", content=text).json()["results"]
    assert [result["id"] for result in results] == [one["id"] for one in patients]
    assert [result.get("score") for result in results] == [
        None if at == 4321 else 0.5 + (at % 70 - 40) / 32 for at in range(5000)
    ]


@pytest.mark.parametrize("ending", ['], "patients": []}', '], "more": []}', ",]}", "]", "]}]}"])
def test_a_long_batch_that_ends_badly_is_refused_whole_and_not_counted(ward, ending):
    before = metric(ward, "patients_scored_total")
    response = ward.post("/score/batch", content=json.dumps({"patients": [patient()] * 2000})[:-2] + ending)
    assert response.status_code in (400, 422)
    assert metric(ward, "patients_scored_total") == before


def test_a_table_is_answered_as_the_command_line_does(ward, cli, model_folder, tmp_path):
    (file := tmp_path / "ward.csv").write_text(TABLE)
    _, expected, _ = cli("score", model_folder, file)
    for body in TABLE, gzip.compress(TABLE.replace(",", ";").encode("utf-16")):
        response = ward.post("/score/batch", content=body, headers=CSV)
        assert response.headers["content-type"] == "text/csv; charset=utf-8"
        assert response.content.decode("utf-8-sig") == expected.removeprefix("\ufeff")
    assert [row["score"] for row in csv.DictReader(io.StringIO(expected))] == ["0.0", "0.75", ""]


def test_a_workbook_is_sorted_and_answered_as_json_or_xlsx(ward):
    book = openpyxl.Workbook()
    for line in TABLE.splitlines():
        book.active.append(line.split(","))
    book.save(file := io.BytesIO())

    def post(accept):
        headers = {"content-type": XLSX, "accept": accept}
        return ward.post("/score/batch?sort=true", content=file.getvalue(), headers=headers)

    table = post("text/csv;q=0.5, application/json").json()
    assert table["columns"][:3] == ["row", "bed", "score"]
    assert [row[:3] for row in table["rows"]] == [[4, "009", None], [3, "008", 0.75], [2, "007", 0]]
    sheet = openpyxl.load_workbook(io.BytesIO(post(XLSX).content)).active
    assert [row[:2] for row in sheet.values][1:] == [tuple(row[1:3]) for row in table["rows"]]


def test_the_query_chooses_the_order(ward):
    def beds(sort):
        response = ward.post(f"/score/batch?sort={sort}", content=TABLE + "010,90,40,6,yes,Mild\n", headers=CSV)
        return [row["bed"] for row in csv.DictReader(io.StringIO(response.content.decode("utf-8-sig")))]

    assert beds("true") == beds("1") == beds("score") == ["009", "010", "008", "007"]
    assert beds("closeness") == ["009", "008", "007", "010"]
    assert beds("false") == ["007", "008", "009", "010"]
    assert codes(ward.post("/score/batch?sort=age", content=TABLE, headers=CSV)) == [("sort", "wrong_type")]


def test_a_table_without_a_column_is_refused_until_the_query_names_it(ward):
    renamed = TABLE.replace("lactate", "q7")
    refusal = ward.post("/score/batch", content=renamed, headers=CSV)
    assert (refusal.status_code, codes(refusal)) == (422, [("lactate", "absent_column")])
    assert refusal.json()["detail"].endswith("?absent=lactate")
    assert ",0.75,hospital," in ward.post("/score/batch?absent=lactate", content=renamed, headers=CSV).text
    assert ward.post("/score/batch?absent=lactate", json={"patients": []}).status_code == 400


def test_a_table_that_cannot_be_read_gets_the_cause(ward):
    response = ward.post("/score/batch", content="bed,age\n1,60\n", headers=CSV)
    assert response.status_code == 422
    assert "temperature" in response.json()["detail"]
    assert codes(ward.post("/score/batch?srot=true", content=TABLE, headers=CSV)) == [("srot", "unknown_field")]
    assert "Content-Type: text/csv" in ward.post("/score/batch", content=TABLE).json()["detail"]
    assert ward.post("/score/batch?sort=true", json={"patients": []}).status_code == 400


def test_a_table_is_read_as_its_charset_and_query_say(ward):
    def post(text, encoding, charset, query=""):
        headers = {"content-type": f'text/csv; charset="{charset}"'}
        return ward.post(f"/score/batch{query}", content=text.encode(encoding), headers=headers)

    polish = TABLE.replace("007", "Łódź")
    assert "Łódź,0.0," in post(polish, "cp1250", "Windows-1250").text
    assert "Łódź,0.0," in post(polish, "utf-8", "ISO-8859-1").text
    assert post(polish, "utf-8", "unheard-of").status_code == 422
    header, _, rest = TABLE.partition("\n")
    assert "008,0.75," in post(rest, "ascii", "utf-8", f"?names={header}").text
    assert "?encoding=" in post(polish, "cp1250", "utf-8", "?encoding=utf-8").json()["detail"]


def test_what_would_be_ignored_is_refused(ward):
    for path in "/score", "/explain":
        assert codes(ward.post(f"{path}?model=other", json=patient())) == [("", "invalid_query")]
    assert codes(ward.post("/score/batch?model=other", json={"patients": []})) == [("model", "unknown_field")]
    assert "--data-binary" in ward.post("/score/batch", files={"file": TABLE}).json()["detail"]


def test_no_patient_data_reaches_errors_logs_or_metrics(ward):
    bad = patient("SECRET-id", age=7777.25, pain="SECRET-level", diabetes="SECRET-flag")
    responses = [
        ward.post("/score", json=bad, headers={"x-request-id": "SECRET-mrn"}),
        ward.post("/score", content=json.dumps(bad)[:-1]),
        ward.post("/score", json={"SECRET": PATIENT}),
        ward.post("/score/batch", content="SECRET,7777.25\nSECRET,1\n", headers=CSV),
        ward.get("/patients/SECRET?name=SECRET"),
        ward.get("/models/SECRET"),
    ]
    ward.post("/score", json=patient(SECRET=1))
    for text in [*(response.text for response in responses), ward.get("/metrics").text, ward.log]:
        assert "SECRET" not in text
        assert "7777.25" not in text
    logged = {entry["request_id"]: entry for entry in ward.events("request")}
    assert [logged[response.headers["x-request-id"]]["status"] for response in responses] == [
        422,
        400,
        422,
        422,
        404,
        404,
    ]


def test_a_proxys_request_id_is_kept(ward):
    id = "0123456789abcdef0123456789abcdef"
    assert ward.get("/models", headers={"x-request-id": id}).headers["x-request-id"] == id


def test_pages_are_served_under_a_strict_policy(ward):
    for path, kind in {"/": "text/html", "/static/page.js": "text/javascript"}.items():
        headers = ward.get(path).headers
        assert headers["content-type"].startswith(kind)
        assert headers["content-security-policy"].startswith("default-src 'none'; script-src 'self'; style-src 'self';")
        assert (headers["x-content-type-options"], headers["referrer-policy"]) == ("nosniff", "no-referrer")
    assert ward.get("/static/..%2Fapp.py").status_code == ward.get("/static/%00").status_code == 404
    assert "//" not in ward.get("/docs").text.partition("<!--")[0]
    assert ward.get("/docs/swagger-ui-bundle.js").status_code == ward.client.head("/health/live").status_code == 200
    assert ward.get("/score").headers["allow"] == "POST"


def test_several_models_are_named_and_never_guessed(tmp_path):
    write_model(tmp_path / "ward")
    write_model(tmp_path / "démo 1", thresholds=(0.0, 0.5), categories=["a", "50%", '"c"'], card=Card(demo=True))
    write_model(tmp_path / ".in-training")
    (tmp_path / "lost+found").mkdir()
    with serve(tmp_path) as server:
        listed = server.get("/models").json()
        assert [(model["name"], model["demo"]) for model in listed["models"]] == [("démo 1", True), ("ward", False)]
        assert listed["default"] is None
        assert codes(server.post("/score", json=patient())) == [("", "no_default_model")]
        (result,) = server.post("/models/démo 1/score/batch", json={"patients": [patient()]}).json()["results"]
        assert (result["category"], result["nearest_threshold"]["neighbour"]) == ('"c"', "50%")
        described = server.get("/models/démo 1").json()
        assert (described["thresholds"], described["features"][1]["unit"]) == ([0, 0.5], "°C")
        for text in described["notice"], server.get("/openapi.json").json()["info"]["description"], server.log:
            assert "not for patient care" in text
    with serve(env={"SEVSCORE_MODELS": str(tmp_path), "SEVSCORE_DEFAULT": "ward"}) as server:
        assert server.post("/score", json=patient()).json()["model"]["name"] == "ward"
