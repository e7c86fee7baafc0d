import io

import polars as pl
import pytest

from handmade import FEATURES, PATIENT, WEIGHTS, write_model
from sevscore import Scorer
from sevscore.store.entries import Entry
from sevscore.store.store import open_store

FEWER = {"age": 68, "temperature": 38.0}


def entry(request, scorer, features, **fields):
    return Entry(request, None, "/score", "ward", scorer.version, None, features, scorer.score(features), **fields)


@pytest.fixture
def ward(cli, tmp_path):
    """A model that was replaced by one of other weights and fewer features."""
    folder = write_model(tmp_path / "ward")
    new = write_model(tmp_path / "new", features=FEATURES[:2], weights=[2 * weight for weight in WEIGHTS[:2]])
    first, second = Scorer.load(folder), Scorer.load(new)
    assert cli("promote", folder, new, "--callers-ready")[0] == 0
    return folder, first, second


def record(audit, *entries):
    with open_store(audit, create=True) as store:
        store.add(entries)


def table(text):
    return pl.read_csv(io.StringIO(text), schema_overrides={"version": pl.String})


def test_each_answer_is_replayed_and_explained_with_its_own_version(cli, audit, ward):
    folder, first, second = ward
    shadows = entry("a", second, FEWER, shadow=True)
    record(audit, entry("a", first, PATIENT, patient="=1+1"), shadows, entry("b", second, FEWER))
    status, out, _ = cli("replay", audit, folder, "--explain")
    assert status == 0
    assert table(out).select("version", "replay", "score", "contribution_age", "contribution_pain").rows() == [
        (first.version, "same", 0.75, 0.25, 0.25),
        (second.version, "same", 1.0, 0.5, None),
    ]
    assert table(out)["patient"][0] == "'=1+1"
    for choice, score in (["--request", "b"], 1.0), (["--patient", "=1+1"], 0.75), (["--shadow"], 1.0):
        assert table(cli("replay", audit, folder, *choice)[1])["score"].to_list() == [score]


def test_no_other_version_stands_in_and_a_refusal_gets_no_score(cli, tmp_path, ward):
    folder, first, _ = ward
    sound, errors = entry("a", first, PATIENT), [{"feature": "", "code": "conflict", "message": "Two ages."}]
    record(
        audit := tmp_path / "audit.db",
        sound._replace(version="0123456789ab"),
        sound._replace(answer={"errors": errors}),
        sound._replace(features=PATIENT | {"age": 76}),
    )
    status, out, message = cli("replay", audit, folder, "--explain")
    assert status == 3
    assert "has no version 0123456789ab" in message
    assert table(out).select("replay", "score", "reference_score").rows() == [
        ("no version", None, None),
        ("was refused", None, None),
        ("differs", 1.0, None),
    ]
    assert table(out)["error"][1] == "Two ages."


def test_a_bad_call_writes_nothing_and_a_good_one_a_private_file(cli, tmp_path, ward):
    folder, first, _ = ward
    record(audit := tmp_path / "audit.db", entry("a", first, PATIENT))
    renamed, out = folder.rename(tmp_path / "renamed"), tmp_path / "replayed.csv"
    status, _, message = cli("replay", audit, renamed, "--out", out)
    assert (status, out.exists()) == (2, False)
    assert "the models with records are: ward" in message
    assert cli("replay", audit, renamed, "--name", "ward", "--out", audit)[0] == 2
    assert cli("replay", audit, renamed, "--name", "ward", "--out", out)[0] == 0
    assert out.stat().st_mode & 0o077 == 0
