import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from server import serve

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel's files, ahead of the checkout on the path, with the training libraries made unimportable."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=CHECKOUT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    (folder / "site" / "sitecustomize.py").write_text(
        "import sys\nsys.modules.update(dict.fromkeys(['torch', 'onnx', 'lightgbm', 'sklearn', 'scipy', 'pandas']))"
    )
    return folder / "site"


def test_the_wheel_serves_its_demo_without_torch_beside_a_users_own_app(installed, tmp_path):
    for name in "app.py", "training.py":
        (tmp_path / name).write_text("raise SystemExit('the wrong module')")
    with serve(env={"PYTHONPATH": str(installed)}, cwd=tmp_path) as server:
        patient = {f["name"]: 40 if f["limits"] else False for f in server.get("/models/pathogen-a").json()["features"]}
        assert server.post("/score", json={"features": patient}).json()["model"]["name"] == "pathogen-a"
        assert [server.get(path).status_code for path in ["/", "/static/page.js", "/docs"]] == [200] * 3


def test_without_the_extra_train_says_what_to_install(installed, tmp_path):
    command = [sys.executable, "-m", "sevscore", "train", "x.csv", "--outcome", "y", "--order", "a,b", "--out", "m"]
    (tmp_path / "x.csv").write_text("x,y\n1,a\n2,b\n")
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(installed)}, cwd=tmp_path, capture_output=True)
    assert done.returncode == 2
    assert b"[train]" in done.stderr
