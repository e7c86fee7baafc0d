"""Users whom a sign-on proxy names."""

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select
from traffic import patient

from sevscore.service import Settings, create_app
from sevscore.store.schema import records
from sevscore.store.store import open_store

SECRET = "a-secret-of-some-length"
USER, WITH_SECRET = [("x-forwarded-user", "a.nurse")], [("x-sign-on-secret", SECRET)]
BY_ADDRESS, BY_SECRET = {"sign_on_proxies": "192.0.2.0/28"}, {"sign_on_secret": SECRET}


@pytest.mark.parametrize(
    ("trust", "address", "headers", "status", "callers"),
    [
        (BY_ADDRESS, "192.0.2.1", USER, 200, ["a.nurse"]),
        (BY_ADDRESS, "::ffff:192.0.2.1", USER, 200, ["a.nurse"]),
        (BY_ADDRESS, "192.0.2.99", [*USER, ("x-forwarded-for", "192.0.2.1")], 401, []),
        (BY_ADDRESS, "192.0.2.1", [], 401, []),
        (BY_ADDRESS, "192.0.2.1", USER * 2, 401, []),
        (BY_ADDRESS, "192.0.2.1", [*USER, ("origin", "https://other.example")], 403, []),
        (BY_ADDRESS | {"api_keys": "lab:k"}, "192.0.2.99", [*USER, ("authorization", "Bearer k")], 200, ["lab"]),
        (BY_SECRET, "192.0.2.99", USER + WITH_SECRET, 200, ["a.nurse"]),
        (BY_SECRET, "192.0.2.1", USER, 401, []),
        (BY_ADDRESS | BY_SECRET, "192.0.2.99", USER + WITH_SECRET, 401, []),
    ],
)
def test_the_header_counts_only_from_the_proxy(model_folder, tmp_path, trust, address, headers, status, callers):
    settings = Settings(models=model_folder, audit=tmp_path / "a.db", sign_on_header="X-Forwarded-User", **trust)
    # The test client opens no connection: the address is only what the app is told.
    with TestClient(create_app(settings), client=(address, 1)) as client:
        assert client.post("/score", json=patient(), headers=headers).status_code == status
    with open_store(settings.audit) as store:
        assert [caller for (caller,) in store.rows(select(records.c.caller))] == callers


@pytest.mark.parametrize(
    ("options", "cause"),
    [([], "--sign-on-proxies"), (["--sign-on-proxies", "0.0.0.0/0"], "anyone"), (["--sign-on-secret", "a"], "16")],
)
def test_a_header_that_anyone_could_send_stops_the_start(cli, model_folder, options, cause):
    status, _, message = cli("serve", model_folder, "--port", 0, "--sign-on-header", "X-User", *options)
    assert (status, cause in message) == (2, True)
