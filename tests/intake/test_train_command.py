"""`sevscore train`, and its config."""

import io
import subprocess
import sys
import tomllib

import numpy as np
import polars as pl
import pytest
from admissions import ORDER, ROWS, admissions, save, with_cells

from sevscore import InputError, Scorer
from sevscore_training.config import Config
from sevscore_training.intake import read_cohort, read_cohort_for

CALL = ["--outcome", "outcome", "--order", ",".join(ORDER)]


def test_an_awkward_table_is_shown_trained_and_scored(cli, tmp_path):
    random = np.random.default_rng(0)
    table = with_cells("pain", dict.fromkeys(range(6), "Colic")).sort("outcome")
    table = table.with_columns(
        mrn=pl.Series([f"MRN-{7_000_000 + number}" for number in range(ROWS)]),
        large=1e9 + random.normal(size=ROWS),
        small=1e-9 * random.random(ROWS),
        in_morgue=pl.col("outcome") == "died",
        site=pl.Series(["A", "B"] * (ROWS // 2)),
        age=pl.when(pl.col("age") == 50).then(999).otherwise("age"),
        outcome=table["outcome"].clone().scatter([100], [None]),
    )
    (config := tmp_path / "config.toml").write_text('seed = 3\n[card]\ntitle = "Ward"\n[features.age]\nmissing = [999]')
    options = "--encoder", "linear", "--config", config, "--subgroups", "site", "--ignore", "site"
    status, _, messages = cli("train", save(table, tmp_path), *CALL, *options, "--out", folder := tmp_path / "model")
    assert status == 0, messages
    for words in ["299 rows, 7 features", "no outcome: 1", "an identifier: mrn", "Likely leakage: in_morgue"]:
        assert words in messages
    assert not any(b"MRN-" in path.read_bytes() for path in folder.iterdir())
    sidecar = Scorer.load(folder).sidecar
    assert (sidecar.card.title, sidecar.provenance.seed, sidecar.encoder) == ("Ward", 3, "linear")
    assert read_cohort_for(Scorer.load(folder), tmp_path / "admissions.csv").leaking == ["in_morgue"]

    status, out, _ = cli("score", folder, tmp_path / "admissions.csv")
    scored = pl.read_csv(io.StringIO(out))
    assert status == 0
    assert scored["score"].is_finite().all()
    assert scored["warnings"].str.contains("age is missing").sum() == (table["age"] == 999).sum() > 0
    assert ((scored["category"] == "died") == (table["in_morgue"])).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--out must name"),
        (["--out", "taken"], "taken"),
        (["--out", "model", "--thresholds", "-1,0,1"], "thresholds"),
        (["--out", "model", "--seed", "-1"], "--seed"),
        (["--out", ".", "--replace"], "would replace the table"),
        (["--write-config", "taken.toml"], "--replace"),
    ],
)
def test_a_bad_call_fails_before_the_table_is_read(cli, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "model.json").touch()
    (tmp_path / "taken.toml").touch()
    status, _, messages = cli("train", "absent.csv", *CALL, *options)
    assert status == 2
    assert cause in messages


def test_torch_is_not_loaded_for_a_table_that_is_refused(tmp_path):
    words = ["train", str(save(with_cells("age", {0: "??"}), tmp_path)), *CALL, "--out", str(tmp_path / "model")]
    code = f"import sys, sevscore.cli as cli; print(cli.run({words}), 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, "??" in done.stderr, (tmp_path / "model").exists()) == ("2 False\n", True, False)


def test_a_written_config_gives_the_same_cohort(cli, tmp_path):
    odd = 'a "b".\\c\nd'
    table = admissions(patient=np.arange(ROWS) // 2, note=["x"] * ROWS, **{odd: ["1\n=", "#"] * (ROWS // 2)})
    (given := tmp_path / "given.toml").write_text(
        'outcome = "outcome"\norder = ["well", "died"]\nmissing = ["??"]\nsubgroups = ["pain"]\nthresholds = [0.5]\n'
        '[merge]\nwell = ["home", "hospital"]\n[card]\nhorizon_days = 30\n'
        '[features.Age]\nunit = "years"\nlimits = [0, 120]\nfhir = { patient = "age" }'
    )
    path, written = save(table, tmp_path), tmp_path / "written.toml"
    assert cli("train", path, "--config", given, "--write-config", written)[:2] == (0, "")
    before, after = Config.load(given), Config.load(written)
    assert (after.id, after.ignore, after.card, after.thresholds) == ("patient", ["note"], before.card, "0.5")
    first, second = read_cohort(path, before), read_cohort(path, after)
    assert (first.features, first.outcome) == (second.features, second.outcome)
    assert np.array_equal(first.patients, second.patients)


def test_a_config_is_written_for_a_table_that_cannot_be_trained_on_yet(cli, tmp_path):
    path, written = save(with_cells("age", {0: "??"}), tmp_path), tmp_path / "written.toml"
    status, _, messages = cli("train", path, "--outcome", "outcome", "--write-config", written)
    assert (status, messages.count("To settle")) == (0, 2)
    text = written.read_text(encoding="utf-8")
    assert tomllib.loads(text)["order"] == []
    assert '"home" (150)' in text
    assert len(read_cohort(path, Config.load(written, order=ORDER, missing=["??"])).features) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("outcome = ", "not valid TOML"),
        ('outcom = "x"', "outcom: there is no such setting. Write outcome"),
        ("[features.age]\nlimit = [1, 2]", "features.age.limit: .* Write limits"),
        ("[features.age]\nlimits = [2, 1]", r"features.age: limits are \[lowest, highest\]"),
        ('[features.age]\nkind = "text"', "features.age.kind: .*'number', 'boolean' or 'level'"),
        ("[card]\nseed = 1", "belongs at the top"),
        ("[features.age]\n[features.Age]", "same column"),
    ],
)
def test_a_bad_config_is_explained(tmp_path, text, message):
    (path := tmp_path / "config.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        Config.load(path)
