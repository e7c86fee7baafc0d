import socket
import ssl
import subprocess

import httpx
import pytest
from traffic import codes, metric, patient

from handmade import write_model
from server import serve, wait_for

OPEN = ["/", "/static/page.js", "/docs", "/openapi.json", "/health/live", "/health/ready", "/v2/health/ready"]
GUARDED = [("GET", path) for path in ("/models", "/models/ward", "/metrics", "/v2", "/v2/models/ward")]
GUARDED += [("POST", path) for path in ("/score", "/score/batch", "/explain", "/models/ward/score")]
GUARDED += [("POST", "/v2/models/ward/infer"), ("GET", "/cds-services")]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_keys_guard_all_but_probes_and_pages_and_follow_their_file(model_folder, tmp_path):
    (file := tmp_path / "keys").write_text("# Ward 3\r\nward-3: from-file\r\n", encoding="utf-8-sig")
    keys = {"SEVSCORE_API_KEYS": "records:first, second=="}
    with serve(model_folder, "--api-keys-file", file, "--anonymous", "--access-log", env=keys) as server:
        assert {server.get(path).status_code for path in OPEN} == {200}
        for headers in {}, bearer("firs"), bearer("records:first"), {"authorization": "Basic first"}:
            for method, path in GUARDED:
                response = server.client.request(method, path, headers=headers)
                assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
        for key in "first", "second==", "from-file":
            assert server.post("/score", json=patient(), headers=bearer(key) | {"host": "a.example"}).status_code == 200

        file.write_text("rotated")
        wait_for(lambda: server.get("/models", headers=bearer("rotated")).is_success)
        assert server.get("/models", headers=bearer("from-file")).status_code == 401
        named = [entry["key"] for entry in server.events("request") if entry["key"]]
        assert named[:3] == ["records", "key-2", "ward-3"]
        assert "from-file" not in server.log


def test_without_keys_other_sites_are_kept_out(model_folder):
    with serve(model_folder, "--allowed-hosts", "Score.Hospital.example") as server:

        def post(**headers):
            return server.post("/score", json=patient(), headers={k.replace("_", "-"): v for k, v in headers.items()})

        for host in "localhost:8000", "[::1]:80", "sevscore", "sevscore.ward.svc", "score.hospital.example:443":
            assert post(host=host).status_code == post(host=host, origin=f"http://{host}").status_code == 200
        assert post(origin="https://proxied.example", sec_fetch_site="same-origin").status_code == 200
        assert post(origin="http://score.hospital.example").status_code == 200
        for host in "rebound.example:8000", "localhost.rebound.example", "127.0.0.1.rebound.example":
            assert codes(post(host=host, sec_fetch_site="same-origin")) == [("", "unknown_host")]
        for more in {}, {"sec_fetch_site": "cross-site"}, {"sec_fetch_site": "same-site"}:
            assert codes(post(origin="http://localhost:3000", **more)) == [("", "cross_site")]
        assert post(origin="null").status_code == 403


def test_tls_with_client_certificates(model_folder, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    make += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    stranger, known = ssl.create_default_context(cafile=cert), ssl.create_default_context(cafile=cert)
    known.load_cert_chain(cert, key)
    with serve(model_folder, "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert) as server:
        assert server.url.startswith("https://")
        assert httpx.post(f"{server.url}/score", json=patient(), verify=known, trust_env=False).json()["score"] == 0.75
        with pytest.raises(httpx.TransportError):
            httpx.get(f"{server.url}/health/live", verify=stranger, trust_env=False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent", "absent is no folder"),
        ("empty", "holds no model"),
        ("mixed", "model.onnx is damaged"),
        ("ward --default other", "none of the models: ward"),
        ("ward --host 0.0.0.0", "has no API keys"),
        ("ward --host 0.0.0.0 --anonymous", "Address already in use"),
        ("ward --host 0.0.0.0 --api-keys key", "Address already in use"),
        ("ward --api-keys-file blank", "hold no key"),
        ("ward --api-keys-file absent", "Cannot read absent"),
        ("ward --api-keys name:", "Line 1 of --api-keys is malformed"),
        ("ward --tls-cert blank", "Cannot load the TLS files"),
        ("ward --tls-key blank", "need --tls-cert"),
        ("ward --workers 0", "--workers or SEVSCORE_WORKERS: it must be at least 1"),
    ],
)
def test_a_bad_start_is_refused_with_its_cause(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    for name in "ward", "mixed/good", "mixed/bad":
        write_model(name)
    (tmp_path / "mixed/bad/model.onnx").write_bytes(b"half")
    (tmp_path / "empty").mkdir()
    (tmp_path / "blank").write_text("\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, message = cli("serve", *arguments.split(), "--port", taken.getsockname()[1])
    assert status == 2
    assert cause in message


def test_a_removed_key_is_revoked_whatever_is_left_in_the_file(model_folder, tmp_path):
    file = tmp_path / "keys"
    file.write_text("a:one\nb:two\nc:three\nd:fo#ur\n")
    with serve(model_folder, "--api-keys-file", file, "--api-keys", "monitor") as server:
        server.client.headers.update(bearer("monitor"))

        def working():
            keys = ["one", "two", "three", "fo#ur", "Tuesday"]
            return [key for key in keys if server.get("/models", headers=bearer(key)).is_success]

        file.write_bytes(b"a: withdrawn by phone, Tuesday\nb:two # for now\n# c:three\n\xff\nd:fo#ur\n")
        wait_for(lambda: working() == ["two", "fo#ur"])
        assert metric(server, "key_lines_skipped") == 2
        assert "Line 1 of" in server.log
        assert "withdrawn" not in server.log
        file.unlink()
        wait_for(lambda: working() == [])
        file.write_text("a:one\n")
        wait_for(lambda: working() == ["one"])
        assert metric(server, "key_lines_skipped") == 0
