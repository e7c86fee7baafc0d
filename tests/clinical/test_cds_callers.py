import json
import time
from uuid import uuid4

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from fhir_checks import valid
from fhir_samples import hook_call, write_mapped_model
from jwt.algorithms import ECAlgorithm, RSAAlgorithm

from server import serve, wait_for

ISSUER, BASE = "https://ehr.example/", "https://cds.example/base"
EC, STRANGER = (ec.generate_private_key(ec.SECP384R1()) for _ in range(2))
RSA = rsa.generate_private_key(65537, 2048)
EC_JWK = ECAlgorithm.to_jwk(EC.public_key(), as_dict=True) | {"kid": "ec"}
RSA_JWK = RSAAlgorithm.to_jwk(RSA.public_key(), as_dict=True) | {"kid": "rsa"}
TRUST = ["--cds-issuers", f"https://second.example,{ISSUER}", "--public-url", f"{BASE}/"]


def bearer(key=EC, alg="ES384", kid="ec", **changes):
    now = int(time.time())
    claims = {"iss": ISSUER, "aud": f"{BASE}/cds-services", "iat": now, "exp": now + 60, "jti": str(uuid4())} | changes
    token = jwt.encode({name: value for name, value in claims.items() if value is not None}, key, alg, {"kid": kid})
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_mapped_model(tmp_path_factory.mktemp("callers") / "ward")


@pytest.fixture(scope="module")
def key_file(model):
    path = model.parent / "keys.json"
    path.write_text(json.dumps({"keys": [EC_JWK, RSA_JWK]}))
    return path


@pytest.fixture(scope="module")
def server(model, key_file):
    with serve(model, "--cds-keys", key_file, *TRUST, "--api-keys", "k", "--workers", 2) as running:
        yield running


def test_a_signed_call_is_answered_without_an_api_key(server):
    (service,) = server.get("/cds-services", headers=bearer()).json()["services"]
    headers = bearer(RSA, "RS384", "rsa", aud=[f"{BASE}/cds-services/ward"])
    assert "hospital" in server.post("/cds-services/ward", json=hook_call(service), headers=headers).text
    valid(server.post("/cds-services/ward", json=hook_call(service), headers=bearer()), 401)
    valid(server.get("/fhir/metadata", headers=bearer(aud=f"{BASE}/fhir/metadata")), 401)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"key": STRANGER}, "signature"),
        ({"kid": "other"}, "kid"),
        ({"kid": "rsa"}, "alg"),
        ({"key": None, "alg": "none"}, "alg"),
        ({"key": "x" * 64, "alg": "HS256"}, "alg"),
        ({"iss": "https://ehr.example"}, "iss"),
        ({"aud": BASE}, f"aud is not {BASE}/cds-services"),
        ({"exp": 1}, "expired"),
        ({"iat": 2**33}, "not valid yet"),
        ({"iat": 1}, "over 300 seconds ago"),
        ({"exp": float("inf")}, "refused"),
        *(({claim: None}, "lacks") for claim in ["iss", "aud", "exp", "iat", "jti"]),
    ],
)
def test_a_bad_token_is_refused(server, changes, cause):
    assert cause in valid(server.get("/cds-services", headers=bearer(**changes)), 401)["issue"][0]["details"]["text"]


@pytest.mark.parametrize("header", [b"", b"Bearer k", b"Bearer a.b.c", b"Bearer \xff"])
def test_anything_but_a_token_is_refused(server, header):
    valid(server.post("/cds-services/ward", json={}, headers={"Authorization": header}), 401)


def test_a_token_works_once_among_all_workers(server):
    headers, statuses, workers = bearer(), [], set()

    def try_once_more():
        with httpx.Client(base_url=server.url, trust_env=False, verify=False) as new_connection:
            response = new_connection.get("/cds-services", headers=headers)
        statuses.append(response.status_code)
        workers.add(response.headers["x-request-id"].partition("-")[0])
        return len(workers) == 2

    wait_for(try_once_more)
    assert statuses == [200] + [401] * (len(statuses) - 1)


def test_a_token_works_once_among_replicas_that_share_a_store(model, key_file, audit):
    options = model, "--cds-keys", key_file, *TRUST, "--audit", audit
    with serve(*options) as one, serve(*options) as two:
        headers = bearer()
        assert [each.get("/cds-services", headers=headers).status_code for each in (one, two)] == [200, 401]


def test_a_withdrawn_key_stops_working_at_once(server, key_file):
    original = key_file.read_text()
    for content, status in (json.dumps({"keys": [RSA_JWK]}), 401), ("{", 503), (original, 200):
        key_file.write_text(content)
        assert server.get("/cds-services", headers=bearer()).status_code == status


def test_a_key_of_an_unknown_kind_is_passed_over(server, key_file):
    original = key_file.read_text()
    unknown = [{"kty": "OKP", "crv": "Ed25519", "x": "AA", "kid": "b"}, RSA_JWK | {"alg": "RSA-OAEP"}]
    key_file.write_text(json.dumps({"keys": [*unknown, EC_JWK]}))
    statuses = [server.get("/cds-services", headers=bearer(kid=kid)).status_code for kid in ("ec", "b")]
    key_file.write_text(original)
    assert statuses == [200, 401]


def test_without_a_key_set_the_routes_are_not_open(model):
    with serve(model, "--api-keys", "k") as keyed:
        valid(keyed.get("/cds-services"), 401)
        valid(keyed.post("/cds-services/ward", json={}, headers=bearer()), 401)
        assert keyed.get("/cds-services", headers={"Authorization": "Bearer k"}).status_code == 200
    with serve(model, "--anonymous") as anonymous:
        valid(anonymous.get("/cds-services"), 403)
        valid(anonymous.post("/cds-services/ward", json={}), 403)


@pytest.mark.parametrize(
    "keys",
    [
        [],
        [EC_JWK, EC_JWK],
        [{"kty": "oct", "kid": "a", "k": "c2VjcmV0"}],
        [EC_JWK | {"alg": "none"}],
        [ECAlgorithm.to_jwk(EC, as_dict=True) | {"kid": "private"}],
        [RSAAlgorithm.to_jwk(rsa.generate_private_key(65537, 1024).public_key(), as_dict=True) | {"kid": "weak"}],
    ],
)
def test_an_unsafe_key_set_stops_the_start(cli, model, tmp_path, keys):
    (tmp_path / "keys.json").write_text(json.dumps({"keys": keys}))
    status, _, message = cli("serve", model, "--port", 0, "--cds-keys", tmp_path / "keys.json", *TRUST)
    assert (status, "JWK Set" in message) == (2, True)


def test_a_key_set_needs_issuers_and_an_address(cli, model, key_file):
    for options in TRUST, ["--cds-keys", key_file, *TRUST[:2]], ["--cds-keys", key_file, *TRUST[2:]]:
        status, _, message = cli("serve", model, "--port", 0, *options)
        assert (status, "give all of" in message) == (2, True)
