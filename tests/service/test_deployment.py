import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml
from traffic import free_port, load, metric, patient, statuses

from server import serve, wait_for
from sevscore.service.settings import Settings

DEPLOY = Path(__file__).parents[2] / "deploy"
MANIFESTS = {
    manifest["kind"]: manifest
    for file in (DEPLOY / "kubernetes").glob("*.yaml")
    for manifest in yaml.safe_load_all(file.read_text(encoding="utf-8"))
}
MANIFESTS["NetworkPolicy for PostgreSQL"] = yaml.safe_load(
    (DEPLOY / "kubernetes/postgresql/network-policy.yaml").read_text(encoding="utf-8")
)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.mark.parametrize("kind", sorted(MANIFESTS))
def test_a_manifest_fits_the_kubernetes_schema(kind):
    kubernetes_validate.validate(MANIFESTS[kind], "1.34", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(MANIFESTS[kind] | {"spec": {"misspelt": 1}}, "1.34", strict=True)


def test_the_pod_runs_as_the_manifest_configures_it(model_folder, tmp_path):
    template = MANIFESTS["Deployment"]["spec"]["template"]
    (container,) = template["spec"]["containers"]
    env = {variable["name"]: variable.get("value") for variable in container["env"]}
    assert env.keys() <= {f"SEVSCORE_{name.upper()}" for name in Settings.model_fields}
    stopping = int(env["SEVSCORE_DRAIN_SECONDS"]) + int(env["SEVSCORE_SHUTDOWN_TIMEOUT"])
    assert stopping < template["spec"]["terminationGracePeriodSeconds"]
    assert MANIFESTS["Service"]["spec"]["selector"] == template["metadata"]["labels"]

    (keys := tmp_path / "keys").write_text("ward-3:key\n")
    env |= {"SEVSCORE_MODELS": str(model_folder), "SEVSCORE_API_KEYS_FILE": str(keys)}
    del env["SEVSCORE_AUDIT"]  # Its secret is optional.
    with serve("--host", "127.0.0.1", "--drain-seconds", 0, env=env) as server:
        for probe in "startupProbe", "readinessProbe", "livenessProbe":
            assert server.get(container[probe]["httpGet"]["path"]).status_code == 200
        assert server.post("/score", json=patient()).status_code == 401


def health_check(process, env=None):
    """Run the Dockerfile's own command, on this process instead of a container's first."""
    dockerfile = (DEPLOY.parent / "Dockerfile").read_text(encoding="utf-8")
    _, *arguments = json.loads(re.search(r"HEALTHCHECK .* CMD (.*)", dockerfile)[1])
    command = [sys.executable, *arguments, str(process.pid)]
    return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True)


@pytest.fixture
def pem(tmp_path):
    """A key and its certificate, made out to a name that is not this machine's."""
    file = tmp_path / "ward.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ward.example.org"
    subprocess.run([*make.split(), "-out", file, "-keyout", file], check=True, capture_output=True)
    return file


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the health check reads /proc")


@on_linux
@pytest.mark.parametrize("given_as", ["options", "variables"])
def test_the_health_check_follows_the_port_tls_and_root_path(model_folder, pem, given_as):
    settings = {"port": str(free_port()), "tls-cert": str(pem), "root-path": "/severity"}
    variables = {f"SEVSCORE_{name.upper().replace('-', '_')}": value for name, value in settings.items()}
    options = [word for name, value in settings.items() for word in (f"--{name}", value)]
    # An option wins over its variable.
    arguments, env = (options, {"SEVSCORE_PORT": "0"}) if given_as == "options" else ([], variables)
    command = [sys.executable, "-m", "sevscore", "serve", model_folder, *arguments]
    with subprocess.Popen(command, env=os.environ | env, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any('"listening"' in line for line in process.stderr)
            wait_for(lambda: health_check(process, env).returncode == 0, seconds=20)
        finally:
            process.terminate()


@on_linux
def test_with_client_certificates_the_health_check_tells_a_running_service_from_a_stuck_one(model_folder, pem):
    with serve(model_folder, "--port", free_port(), "--tls-cert", pem, "--tls-client-ca", pem) as server:
        wait_for(lambda: health_check(server.process).returncode == 0, seconds=20)
        server.process.send_signal(signal.SIGSTOP)
        stuck = health_check(server.process)
        server.process.send_signal(signal.SIGCONT)
    assert stuck.returncode == 1
    assert "No answer" in stuck.stderr


@on_linux
def test_the_health_check_says_that_several_models_need_a_default(model_folder, tmp_path):
    for name in "ward", "clinic":
        shutil.copytree(model_folder, tmp_path / "models" / name)
    with serve(tmp_path / "models", "--port", free_port()) as server:
        assert server.get("/health/live").is_success
        check = health_check(server.process)
    assert check.returncode == 1
    assert "no_default_model" in check.stderr


@needs("promtool")
def test_the_alerts_fire_when_they_should_on_metrics_that_exist(model_folder):
    subprocess.run(["promtool", "test", "rules", DEPLOY / "prometheus/alerts.test.yml"], check=True)
    with serve(model_folder) as server:
        server.post("/score", json=patient(age=500))
        text = server.get("/metrics").text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    used = re.findall(r"(?<!:)\bsevscore_\w+", (DEPLOY / "prometheus/alerts.yml").read_text())
    assert set(used) <= set(re.findall(r"^\w+", text, re.MULTILINE))


@contextmanager
def nginx(folder, ports):
    site = re.sub(r"(?<=127.0.0.1:)\d+", lambda port: str(ports[port[0]]), (DEPLOY / "nginx.conf").read_text())
    paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {paths}\n{site} }}"
    (folder / "nginx.conf").write_text(main)

    def is_up():
        with suppress(httpx.ConnectError):
            return httpx.get(f"http://127.0.0.1:{ports['8080']}/health/ready", trust_env=False).is_success

    with subprocess.Popen(["nginx", "-e", folder / "errors", "-c", folder / "nginx.conf"]) as process:
        try:
            wait_for(is_up)
            yield
        finally:
            process.terminate()


@needs("nginx")
def test_a_rolling_restart_behind_nginx_fails_no_request(model_folder, tmp_path):
    with ExitStack() as stack:

        def replica(port):
            return stack.enter_context(serve(model_folder, "--port", port, "--drain-seconds", 1))

        def serving(server):
            wait_for(lambda: metric(server, "patients_scored_total") > 100)

        old, port = [replica(0), replica(0)], free_port()
        with nginx(tmp_path, {"8080": port, "8001": old[0].port, "8002": old[1].port}), load(port, 8) as answers:
            for server in old:
                serving(server)
                server.process.terminate()
                assert server.process.wait() == 0
                serving(replica(server.port))
    assert statuses(answers) == {200}
