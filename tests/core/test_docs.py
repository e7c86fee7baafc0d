"""The README's and the docs' examples, against the demo."""

import json
import re
import subprocess

import pytest
from fastapi.testclient import TestClient

from pages import CHECKOUT, blocks
from server import serve

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def demo():
    with serve() as server:
        yield server


def curl(command, server):
    command = command.replace("http://127.0.0.1:8000", server.url).replace("curl", "curl --noproxy '*' --fail", 1)
    return subprocess.run(command, shell=True, cwd=CHECKOUT, check=True, capture_output=True, text=True).stdout


def test_the_readme_shows_the_answer_that_its_curl_gets(demo):
    (command,) = [block for block in blocks("README.md", "sh") if block.startswith("curl")]
    answer, shown = json.loads(curl(command, demo)), json.loads(blocks("README.md", "json")[0])
    assert answer.pop("probabilities") == pytest.approx(shown.pop("probabilities"), abs=5e-4)
    assert answer == shown


@pytest.mark.parametrize("page", ["docs/api.md", "docs/clinical.md"])
def test_each_curl_scores(demo, page):
    answers = [curl(block, demo) for block in blocks(page, "sh") if block.startswith("curl")]
    assert answers
    assert all("hospital" in answer for answer in answers)


@pytest.mark.parametrize(("page", "printed"), [("docs/python.md", "outside_limits"), ("docs/api.md", "hospital")])
def test_the_python_examples_run(demo, page, printed, monkeypatch, capsys):
    monkeypatch.chdir(CHECKOUT)
    exec(blocks(page, "python")[0].replace("127.0.0.1:8000", f"127.0.0.1:{demo.port}"), {})
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_mounted_app_of_the_operations_page_serves(monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    names = {}
    exec(blocks("docs/operations.md", "python")[0], names)
    assert TestClient(names["hospital"]).get("/severity/models").json()["default"] == "pathogen-a"
