import subprocess
import sys

import pytest

from server import serve


@pytest.fixture(scope="module")
def ward(model_folder):
    with serve(model_folder, "--api-keys", "key") as server:
        server.client.headers["authorization"] = "Bearer key"
        yield server


def test_the_document_shows_the_models_own_features(ward):
    document = ward.get("/openapi.json").json()
    body = document["paths"]["/score"]["post"]["requestBody"]["content"]["application/json"]
    features = body["schema"]["properties"]["features"]
    temperature = features["properties"]["temperature"]
    assert (temperature["minimum"], temperature["maximum"], temperature["description"]) == (25, 45, "Unit: °C")
    assert features["required"] == ["age", "temperature", "diabetes"]
    assert document["security"] == [{"key": []}]


def test_every_example_is_scored(ward):
    paths = ward.get("/openapi.json").json()["paths"]
    for path in (prefix + route for prefix in ("", "/models/ward") for route in ("/score", "/score/batch", "/explain")):
        content = paths[path]["post"]["requestBody"]["content"]
        assert '"score":0.0' in ward.post(path, json=content["application/json"]["example"]).text
    table = paths["/score/batch"]["post"]["requestBody"]["content"]["text/csv"]["example"]
    assert "bed-12,0.0," in ward.post("/score/batch", content=table, headers={"content-type": "text/csv"}).text


def test_schemathesis_finds_no_500_and_no_departure_from_the_schema(ward, tmp_path):
    # A request can fit the schema and still be refused, as a table's text may be no table.
    options = "--checks all --exclude-checks positive_data_acceptance --max-examples 25 --seed 1 --no-color"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{ward.url}/openapi.json", "--url", ward.url]
    command += [*options.split(), "--exclude-path-regex", "^/models/ward/", "--header", "Authorization: Bearer key"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not ward.events("unexpected error")
