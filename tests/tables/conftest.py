import pytest


@pytest.fixture
def score(cli, model_folder, tmp_path):
    """Run `sevscore score` on this content."""

    def call(content, *options):
        (path := tmp_path / "ward.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return cli("score", model_folder, path, *options)

    return call


@pytest.fixture
def small_blocks(monkeypatch):
    """A short file then takes the path of a long one."""
    monkeypatch.setattr("sevscore.tables.read.text.BLOCK", 64)
    monkeypatch.setattr("sevscore.tables.read.table.CELLS_PER_CHUNK", 64)
