"""A real `sevscore serve` process, for tests."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx


class Server:
    def __init__(self, process, log_file):
        self.process, self._log_file = process, log_file
        self.url = wait_for(self._listening)
        self.port = int(self.url.rpartition(":")[2])
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.get, self.post = self.client.get, self.client.post

    @property
    def log(self):
        return self._log_file.read_text(encoding="utf-8")

    def events(self, event):
        entries = map(json.loads, self.log.split("\n")[:-1])
        return [entry for entry in entries if entry["event"] == event]

    def _listening(self):
        assert self.process.poll() is None, self.log
        return '"listening"' in self.log and next((entry["url"] for entry in self.events("listening")), None)


@contextmanager
def serve(*arguments, env=None, **popen):
    """Run `sevscore serve ARGUMENTS` on a free port of loopback, and stop it afterwards."""
    port = [] if "--port" in arguments else ["--port", "0"]
    command = [sys.executable, "-m", "sevscore", "serve", *map(str, arguments), *port]
    clean = {name: value for name, value in os.environ.items() if not name.startswith("SEVSCORE_")}
    with tempfile.TemporaryDirectory() as folder, (log_file := Path(folder, "log")).open("wb") as log:
        process = subprocess.Popen(command, stderr=log, env=clean | (env or {}), **popen)
        try:
            server = Server(process, log_file)
            with server.client:
                yield server
        finally:
            process.terminate()
            process.wait()


def wait_for(condition, seconds=60):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return result
