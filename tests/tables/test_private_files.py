"""Patients' rows are private while they are written, and nothing is left behind."""

import os
import resource
import signal
import subprocess
import sys

import pytest
from ward_lists import HEADER, ROWS, as_csv

from server import wait_for


@pytest.mark.parametrize(("given", "expected"), [(0o600, 0o600), (0o640, 0o640), (0o444, 0o644)])
def test_an_output_is_no_more_open_than_its_input(cli, model_folder, tmp_path, given, expected):
    file, out = tmp_path / "in.csv", tmp_path / "out.csv"
    for path, mode in (file, given), (out, 0o666):
        path.write_text(as_csv(), encoding="utf-8")
        path.chmod(mode)
    cli("score", model_folder, file, "--out", out)
    assert out.stat().st_mode & 0o777 == expected


@pytest.mark.parametrize(
    ("name", "stop"), [("out.xlsx", signal.SIGTERM), ("out.parquet", signal.SIGHUP), ("out.xlsx", None)]
)
def test_a_signal_or_a_full_disk_leaves_nothing(model_folder, tmp_path, name, stop):
    file, folder = tmp_path / "in.csv", tmp_path / "work"
    file.write_text(as_csv([HEADER, *ROWS * 50_000]), encoding="utf-8")
    folder.mkdir()

    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        if not stop:
            resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    command = [sys.executable, "-m", "sevscore", "score", model_folder, file, "--out", folder / name]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(folder)}, preexec_fn=prepare) as process:
        if stop:
            # The output's draft has a folder, and so have the parts of Parquet. A workbook's file has no name.
            wait_for(lambda: len([*folder.glob("*/")]) == 1 + name.endswith("parquet"))
            assert {path.stat().st_mode & 0o077 for path in folder.iterdir()} == {0}
            process.send_signal(stop)
    assert process.returncode == (128 + stop if stop else 2)
    assert not [*folder.iterdir()]


def test_a_signal_that_falls_inside_a_finaliser_still_stops_the_command():
    script = """
import signal, time, weakref
from sevscore.cli import _exit_on_signals

_exit_on_signals()
watch = weakref.ref(set(), lambda _: signal.raise_signal(signal.SIGTERM))
for _ in range(200):
    time.sleep(0.05)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 128 + signal.SIGTERM
