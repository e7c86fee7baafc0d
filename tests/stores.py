"""Fixtures that give an empty store of each kind, with a real PostgreSQL in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil
import pytest

from server import wait_for


class Postgres:
    """A server that listens only on a socket in its own folder."""

    def __init__(self, folder):
        self.folder, self._names = Path(folder), (f"store_{number}" for number in count())
        # Debian keeps the server's programs off the path.
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        assert found, "These tests need PostgreSQL: apt-get install postgresql"
        self._programs = Path(found).resolve().parent
        # PostgreSQL refuses to run as root.
        self._options = {"cwd": folder, "user": "postgres" if os.geteuid() == 0 else None}
        if self._options["user"]:
            shutil.chown(folder, "postgres")
        create = [self._programs / "initdb", "-D", "data", "-U", "sevscore", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*create, "--locale", "C"], check=True, capture_output=True, **self._options)
        self.start()

    def start(self):
        command = [self._programs / "postgres", "-D", "data", "-k", self.folder, "-c", "listen_addresses="]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stderr=log, **self._options)
        wait_for(lambda: self._run("pg_isready").returncode == 0)

    def kill(self):
        """Send SIGKILL to the server and to each of its processes."""
        parent = psutil.Process(self.process.pid)
        parent.suspend()
        children = parent.children()
        for process in [*children, parent]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        wait_for(lambda: not any(map(_is_running, children)))

    def new_database(self):
        name = next(self._names)
        self._run("createdb", name).check_returncode()
        return f"postgresql://sevscore@/{name}?host={self.folder}"

    def _run(self, program, *words):
        command = [self._programs / program, "-h", self.folder, "-U", "sevscore", *words]
        return subprocess.run(command, capture_output=True, check=False)


def _is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture(scope="session")
def postgres():
    with tempfile.TemporaryDirectory(prefix="sevscore-pg-") as folder:
        server = Postgres(folder)
        yield server
        server.kill()


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def audit(request, tmp_path):
    """What `--audit` takes. A test that asks for it runs with each database."""
    return str(tmp_path / "audit.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")
