import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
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
    for file in (DEPLOY / "kubernetes").iterdir()
    for manifest in yaml.safe_load_all(file.read_text(encoding="utf-8"))
}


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
    env = {variable["name"]: variable["value"] for variable in container["env"]}
    assert env.keys() <= {f"SEVSCORE_{field.name.upper()}" for field in fields(Settings)}
    stopping = int(env["SEVSCORE_DRAIN_SECONDS"]) + int(env["SEVSCORE_SHUTDOWN_TIMEOUT"])
    assert stopping < template["spec"]["terminationGracePeriodSeconds"]
    assert MANIFESTS["Service"]["spec"]["selector"] == template["metadata"]["labels"]

    (keys := tmp_path / "keys").write_text("ward-3:key\n")
    env |= {"SEVSCORE_MODELS": str(model_folder), "SEVSCORE_API_KEYS_FILE": str(keys)}
    with serve("--host", "127.0.0.1", "--drain-seconds", 0, env=env) as server:
        for probe in "startupProbe", "readinessProbe", "livenessProbe":
            assert server.get(container[probe]["httpGet"]["path"]).status_code == 200
        assert server.post("/score", json=patient()).status_code == 401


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
