"""The commands and the config of the docs, as a new user would run them."""

import json
import re
import shlex
import subprocess
from contextlib import ExitStack

from python_calamine import CalamineWorkbook

from pages import blocks
from server import serve
from sevscore_training.config import Config


def test_from_a_spreadsheet_to_a_served_model(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    messages, url = "", None
    with ExitStack() as stack:
        for command in re.split(r"\n(?=\w)", "".join(blocks("docs/tutorial.md", "sh"))):
            program, *words = shlex.split(command)
            if program == "curl":
                words = [word.replace("http://127.0.0.1:8000", url) for word in words]
                answer = json.loads(subprocess.check_output(["curl", "--noproxy", "*", *words]))
            elif words[0] == "serve":
                url = stack.enter_context(serve(*words[1:])).url
            else:
                status, _, said = cli(*words)
                assert status == 0, said
                messages += said
    assert (answer["id"], answer["model"]["name"]) == ("bed-12", "ward")
    for line in blocks("docs/tutorial.md", "text")[0].splitlines():
        assert line.strip(" …") in messages
    with CalamineWorkbook.from_path("scored.xlsx") as workbook:
        header, *rows = workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()
    scores = [row[header.index("score")] for row in rows]
    assert (len(rows), scores) == (12, sorted(scores, reverse=True))


def test_the_example_config_is_valid(tmp_path):
    (path := tmp_path / "config.toml").write_text(blocks("docs/training.md", "toml")[0], encoding="utf-8")
    assert Config.load(path).features["temperature"].missing == ["99"]
