"""The service as an ASGI app among others."""

import logging
import os
import subprocess
import sys

import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from traffic import codes, free_port, patient

from handmade import write_model
from server import serve, wait_for
from sevscore import InputError
from sevscore.scoring.model import Model
from sevscore.service import Settings, create_app

PAGE = "https://ward.example.org"


def app_of(models, **settings):
    return create_app(Settings(models=models, **settings))


def test_with_no_argument_it_serves_the_demo_or_the_variables_models(model_folder, monkeypatch):
    assert TestClient(create_app()).get("/models").json()["default"] == "pathogen-a"
    monkeypatch.setenv("SEVSCORE_MODELS", str(model_folder))
    with TestClient(create_app()) as client:
        assert client.post("/score", json=patient()).json()["score"] == 0.75
    monkeypatch.setenv("SEVSCORE_MAX_BATCH", "many")
    with pytest.raises(InputError, match="SEVSCORE_MAX_BATCH"):
        create_app()


def test_a_users_middleware_sees_every_request(model_folder):
    app, seen = app_of(model_folder), []

    @app.middleware("http")
    async def note(request, call_next):
        response = await call_next(request)
        seen.append((request.scope["route"].path, response.status_code))
        return response

    table = "age,temperature,lactate,diabetes,pain\n68,38,1,no,Mild\n"
    with TestClient(app) as client:
        client.post("/score", json=patient())
        client.post("/models/ward/score", json=patient(age=None))
        client.post("/score/batch", content=table, headers={"content-type": "text/csv"})
    assert seen == [("/score", 200), ("/models/{name}/score", 422), ("/score/batch", 200)]


def test_mounted_in_another_app_it_scores_records_and_follows_its_folder(tmp_path):
    host = FastAPI()
    host.mount("/severity", app_of(write_model(tmp_path / "ward"), audit=tmp_path / "audit.db", api_keys="k"))
    with TestClient(host, headers={"authorization": "Bearer k"}) as client:
        assert client.post("/severity/score", json=patient()).json()["score"] == 0.75
        assert client.post("/severity/score", json=patient(), headers={"authorization": ""}).status_code == 401
        assert client.get("/severity/v2/nothing").json() == {"error": "There is no such path. See /docs."}
        assert client.get("/severity/").status_code == 200
        write_model(tmp_path / "ward", thresholds=(0.0, 0.5))
        wait_for(lambda: client.post("/severity/explain", json=patient()).json()["category"] == "died")


@pytest.mark.parametrize("prefix", ["/severity", ""], ids=["passed on", "stripped"])
def test_behind_a_path_prefix(model_folder, prefix):
    with serve(model_folder, "--root-path", "severity/") as server:
        assert server.post(f"{prefix}/score", json=patient()).json()["score"] == 0.75
        assert server.get(f"{prefix}/models/ward").json()["name"] == "ward"


def test_under_uvicorns_own_command(model_folder):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "--factory", "sevscore.service:create_app", "--port", str(port)]
    environment = os.environ | {"SEVSCORE_MODELS": str(model_folder)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Uvicorn running" in line for line in process.stderr)
            assert httpx.post(f"http://127.0.0.1:{port}/score", json=patient(), trust_env=False).json()["score"] == 0.75
        finally:
            process.terminate()


def test_under_any_server_no_keys_means_this_machine_only(model_folder):
    # The test client opens no socket: the address only fills the request's scope.
    elsewhere = "http://192.0.2.1"
    assert codes(TestClient(app_of(model_folder), elsewhere).post("/score", json=patient())) == [("", "no_keys")]
    assert TestClient(app_of(model_folder, anonymous=True), elsewhere).post("/score", json=patient()).is_success


def test_cors_is_off_but_for_listed_origins(model_folder):
    asking = {"origin": PAGE, "access-control-request-method": "POST", "access-control-request-headers": "content-type"}
    closed, listed = TestClient(app_of(model_folder)), TestClient(app_of(model_folder, cors_origins=f"{PAGE}/"))
    assert "access-control-allow-origin" not in closed.options("/score", headers=asking).headers
    assert listed.options("/score", headers=asking).headers["access-control-allow-origin"] == PAGE
    for body, status in (patient(), 200), (patient(age=None), 422):
        response = listed.post("/score", json=body, headers={"origin": PAGE, "sec-fetch-site": "cross-site"})
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (status, PAGE)
    assert listed.post("/score", json=patient(), headers={"origin": "https://other.example"}).status_code == 403
    with pytest.raises(InputError, match="list each origin"):
        Settings.load(cors_origins="*")


def test_several_models_and_no_default_is_not_ready(tmp_path):
    for name in "ab":
        write_model(tmp_path / name)
    client = TestClient(app_of(tmp_path))
    assert codes(client.get("/health/ready")) == [("", "no_default_model")]
    assert client.post("/models/a/score", json=patient()).is_success
    assert TestClient(app_of(tmp_path, default="b")).get("/health/ready").is_success


@pytest.mark.parametrize("path", ["/score", "/score/batch"])
def test_an_unexpected_error_reaches_no_log_with_its_message(model_folder, monkeypatch, caplog, path):
    client = TestClient(app_of(model_folder))

    def fail(*_):
        raise RuntimeError("Mrs Example")

    monkeypatch.setattr(Model, "score_matrix", fail)
    monkeypatch.setattr(logging.getLogger("sevscore"), "handlers", [caplog.handler])
    response = client.post(path, json=patient() if path == "/score" else {"patients": [patient()]})
    assert codes(response) == [("", "internal_error")]
    assert "unexpected error" in caplog.text
    assert "Mrs Example" not in caplog.text + response.text
