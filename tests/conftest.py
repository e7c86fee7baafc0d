import logging
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from handmade import write_model
from sevscore import Scorer
from sevscore.cli import run
from stores import audit, postgres, postgres_url  # noqa: F401 (they are fixtures)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder that holds `data/` and `interop/`."""
    if not (folder := os.environ.get("SEVSCORE_PUBLIC_DATA")):
        pytest.skip("SEVSCORE_PUBLIC_DATA does not name the folder of public data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "ward")


@pytest.fixture(scope="session")
def scorer(model_folder):
    return Scorer.load(model_folder)


@pytest.fixture(autouse=True)
def _own_log_handlers(monkeypatch):
    """A service that is started in this process adds a handler, whose stream closes with its test."""
    for logger in logging.getLogger(), logging.getLogger("sevscore"):
        monkeypatch.setattr(logger, "handlers", [*logger.handlers])


@pytest.fixture
def cli(capfd):
    """Run a command in this process; gives its status, output and messages."""

    def call(*words):
        status = run([str(word) for word in words])
        return status, *capfd.readouterr()

    return call
