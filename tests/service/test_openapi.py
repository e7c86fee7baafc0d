import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from server import serve
from sevscore.service import create_app
from sevscore.service.app import ROUTERS
from sevscore.service.settings import Settings

TESTS = Path(__file__).parents[1]
DEMO = TESTS.parent / "models" / "pathogen-a"
KEY = {"authorization": "Bearer key"}


@pytest.fixture(scope="module")
def ward(model_folder, tmp_path_factory):
    """The default model has no FHIR mapping, and the other has."""
    models = tmp_path_factory.mktemp("served")
    for folder in model_folder, DEMO:
        shutil.copytree(folder, models / folder.name)
    with serve(models, "--default", "ward", "--api-keys", "key", "--audit", models / "audit.db") as server:
        server.client.headers.update(KEY)
        yield server


@pytest.fixture(scope="module")
def document(ward):
    return ward.get("/openapi.json").json()


def operations(document):
    return [(method, path, each) for path, item in document["paths"].items() for method, each in item.items()]


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from objects_in(each)


def test_the_document_shows_the_models_own_features(document):
    for path in "/score", "/models/ward/score":
        operation = document["paths"][path]["post"]
        features = operation["requestBody"]["content"]["application/json"]["schema"]["properties"]["features"]
        temperature = features["properties"]["temperature"]
        assert (temperature["minimum"], temperature["maximum"], temperature["description"]) == (25, 45, "Unit: °C")
        assert features["required"] == ["age", "temperature", "diabetes"]
        assert operation["security"] == [{"key": []}]


@pytest.mark.parametrize("authorization", ["", "Bearer wrong"])
def test_without_a_key_every_route_is_listed_and_nothing_of_a_model(ward, document, authorization):
    generic = ward.get("/openapi.json", headers={"authorization": authorization})
    routes = [route for router in ROUTERS if router.include_in_schema for route in router.routes]
    served = {(method.lower(), route.path) for route in routes for method in route.methods - {"HEAD"}}
    assert {(method, path) for method, path, _ in operations(generic.json())} == served
    assert served < {(method, path) for method, path, _ in operations(document)}
    version = ward.get("/models/ward").json()["version"]
    for detail in "/models/ward", '"example": "ward"', "pathogen-a", "lactate", "Severe", version:
        assert detail in json.dumps(document)
        assert detail not in json.dumps(generic.json())


def test_an_added_route_is_listed_and_a_service_without_keys_asks_for_none():
    app = create_app(Settings())
    app.get("/beds")(lambda: 12)
    with TestClient(app, base_url="http://localhost") as client:
        document = client.get("/openapi.json").json()
        rebound = client.get("/openapi.json", headers={"host": "other.example"})
    assert {"/beds", "/models/pathogen-a/score"} <= document["paths"].keys()
    assert not any("security" in operation for _, _, operation in operations(document))
    assert "pathogen-a" not in rebound.text


def test_every_example_works_unedited(ward, document):
    for method, path, operation in operations(document):
        examples = {each["name"]: each["example"] for each in operation.get("parameters", []) if each["required"]}
        url = path.format(**examples)
        if method == "get":
            assert ward.get(url).status_code == 200, path
            continue
        for kind, media in operation["requestBody"]["content"].items():
            if media["schema"].get("format") == "binary":
                continue
            body = media["example"] if kind == "text/csv" else json.dumps(media["example"])
            answer = ward.post(url, content=body, headers={"content-type": kind})
            assert answer.status_code == 200, (path, answer.text)
            # These three answer 200 even for a patient who is refused.
            if kind == "text/csv":
                assert float(answer.text.splitlines()[1].split(",")[1]) < 10
            elif path.endswith("/batch"):
                assert "score" in answer.json()["results"][0]
            elif path.startswith("/cds-services"):
                assert "Cannot score" not in answer.json()["cards"][0]["summary"]


def test_every_field_and_parameter_is_described(document):
    fields = [item for each in objects_in(document) for item in each.get("properties", {}).items()]
    fields += [(each["name"], each) for _, _, op in operations(document) for each in op.get("parameters", [])]
    assert len(fields) > 200
    assert [name for name, field in fields if not field.get("description")] == []


def test_every_answer_has_a_schema_and_every_reference_leads_somewhere(document):
    for _, path, operation in operations(document):
        for response in operation["responses"].values():
            assert all(media["schema"] for media in response["content"].values()), path
    names = {each["$ref"].rpartition("/")[2] for each in objects_in(document) if "$ref" in each}
    assert names == document["components"]["schemas"].keys()


def test_a_typescript_client_compiles_and_rejects_a_misspelt_feature(document, tmp_path):
    tools = TESTS / "typescript" / "node_modules" / ".bin"
    if not (shutil.which("node") and tools.exists()):
        pytest.skip("it needs Node.js and `npm install --prefix tests/typescript --no-package-lock`")
    (tmp_path / "api.json").write_text(json.dumps(document))
    shutil.copy(TESTS / "typescript" / "client.ts", tmp_path)
    for command in "openapi-typescript api.json -o api.ts", "tsc --strict --noEmit --lib es2022 client.ts":
        tool, *arguments = command.split()
        done = subprocess.run([tools / tool, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr


def test_schemathesis_finds_no_500_and_no_departure_from_the_schema(ward, document, tmp_path):
    # A request can fit the schema and still be refused, as a table's text may be no table.
    # A batch with a patient who does not fit is answered, since each patient is refused by themselves.
    (tmp_path / "schemathesis.toml").write_text(
        "[checks]\npositive_data_acceptance.enabled = false\n"
        '[[operations]]\ninclude-path-regex = "/score/batch$"\nchecks.negative_data_rejection.enabled = false\n'
    )
    (tmp_path / "api.json").write_text(json.dumps(document))
    command = [sys.executable, "-m", "schemathesis.cli", "run", "api.json", "--url", ward.url, "--no-color"]
    command += ["--max-examples", "10", "--seed", "1", "--header", "Authorization: Bearer key"]
    # The second model's own paths are the same routes again.
    command += ["--exclude-path-regex", "^/models/pathogen-a"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not ward.events("unexpected error")
