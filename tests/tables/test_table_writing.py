"""The scored table, and how it is saved."""

import gzip
import resource
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from python_calamine import CalamineWorkbook
from ward_lists import HEADER, ROWS, SCORES, TABLE, as_csv, changed, records, scores

from handmade import PATIENT
from sevscore.tables.body import as_frame, score_body
from sevscore.tables.write.formats import write_table

FORMULAS = ["=1+1", "+1+cmd|' /C calc'!A0", "-2+3", "@SUM(A1)", "\t=1"]


def sheet_rows(path):
    with CalamineWorkbook.from_path(path) as workbook:
        return workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()


def test_each_format_holds_the_same_table(score, tmp_path, small_blocks):
    content = as_csv([*TABLE, ["bad"], *ROWS])
    expected = score(content)[1]
    for name in ["out.csv", "out.tsv", "out.csv.gz", "out.parquet", "out.XLSX"]:
        assert score(content, "--out", tmp_path / name)[:2] == (3, "")
    assert (tmp_path / "out.csv").read_text(encoding="utf-8") == expected
    assert gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode() == expected
    frame = pl.read_parquet(tmp_path / "out.parquet")
    assert frame.write_csv() == expected
    assert_frame_equal(pl.read_csv(tmp_path / "out.tsv", separator="\t", schema=frame.schema), frame)
    header, *rows = sheet_rows(tmp_path / "out.XLSX")
    assert header == frame.columns
    for row, wanted in zip(rows, frame.rows(), strict=True):
        assert row == pytest.approx(["" if cell is None else cell for cell in wanted])


def test_a_formula_stays_text(score, tmp_path):
    numbers = ["-1", "+1.5", "-1,5", "-1e-3"]
    content = as_csv([[*HEADER[:6], "=note"]] + [[*ROWS[0][:6], note] for note in FORMULAS + numbers])
    assert [row["'=note"] for row in records(score(content)[1])] == [f"'{f.strip()}" for f in FORMULAS] + numbers
    score(content, "--out", tmp_path / "out.xlsx")
    assert [row[1] for row in sheet_rows(tmp_path / "out.xlsx")] == ["=note", *map(str.strip, FORMULAS), *numbers]


def test_columns_of_any_type_are_passed_on(cli, model_folder, tmp_path):
    extra = {"id": 1234567890123456789, "tags": ["a"], "seen": np.datetime64("2020-01-31").item()}
    pl.DataFrame([PATIENT | extra]).write_parquet(source := tmp_path / "in.parquet")
    written = ["1234567890123456789", "['a']", "2020-01-31"]
    assert [*records(cli("score", model_folder, source)[1])[0].values()][:3] == written
    cli("score", model_folder, source, "--out", tmp_path / "out.xlsx")
    assert sheet_rows(tmp_path / "out.xlsx")[1][:3] == written


def test_input_columns_with_the_names_of_results_are_kept_apart(score):
    rows = [[*HEADER, "Score", "input_score", "error"]] + [[*row, "7", "8", "old"] for row in ROWS]
    status, out, messages = score(as_csv(rows))
    first = records(out)[0]
    assert (status, scores(out), first["error"]) == (0, SCORES, "")
    assert (first["input_input_Score"], first["input_score"], first["input_error"]) == ("7", "8", "old")
    assert "error is passed on as input_error" in messages


@pytest.mark.parametrize(("by", "options"), [("score", ["--sort"]), ("closeness", ["--sort-by", "closeness"])])
def test_sorting_puts_the_refused_first(score, scorer, small_blocks, monkeypatch, by, options):
    monkeypatch.setattr("sevscore.tables.write.sorting.ROWS_IN_MEMORY", 7)
    ages = np.random.default_rng(0).choice([18, 30, 43, 60, 61, 75, 76, 95, 500], 60)
    content = as_csv([HEADER] + [[number, age, 38, 1.5, "no", "Mild", ""] for number, age in enumerate(ages)])

    def place(row):
        if row["error"]:
            return -1, 0
        if by == "closeness" and row["distance_to_worse"]:
            return 0, float(row["distance_to_worse"])
        return 1, -float(row["score"])

    expected = [row["id"] for row in sorted(records(score(content)[1]), key=place)]
    assert [row["id"] for row in records(score(content, *options)[1])] == expected
    frame = as_frame(score_body(scorer, content.encode(), most_rows=60, most_bytes=9999), sort=by, numbered=True)
    assert frame["id"].to_list() == expected
    assert frame["row"].to_list() == [int(number) + 2 for number in expected]


def test_contributions_are_those_of_explain(score, scorer):
    first, refused, _ = records(score(as_csv(changed("age", "68", "old")), "--explain")[1])
    explained = scorer.explain(PATIENT | {"temperature": 38.5})
    assert {name: float(first[f"contribution_{name}"]) for name in PATIENT} == explained["contributions"]
    assert float(first["reference_score"]) == explained["reference_score"]
    assert refused["contribution_age"] == refused["reference_score"] == ""


def test_explaining_changes_no_other_column(score, monkeypatch):
    monkeypatch.setattr("sevscore.tables.scoring.ROWS_EXPLAINED", 2)
    content = as_csv([*TABLE, ["ragged"], *ROWS])
    plain, explained = (records(score(content, *options)[1]) for options in ([], ["--explain"]))
    for name in ["id", "score", "warnings", "error"]:
        assert [row[name] for row in explained] == [row[name] for row in plain]


def test_the_input_is_not_overwritten(score, tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "ward.csv")
    for name in ["ward.csv", "link.csv"]:
        status, _, messages = score(as_csv(), "--out", tmp_path / name)
        assert (status, (tmp_path / "ward.csv").read_text(encoding="utf-8")) == (2, as_csv())
        assert "--out is the input" in messages


@pytest.mark.parametrize(("name", "cause"), [("out.xls", ".xlsx"), ("no/out.csv", "does not exist"), (".", "folder")])
def test_a_bad_destination_is_named(score, tmp_path, name, cause):
    status, _, messages = score(as_csv(), "--out", tmp_path / name)
    assert status == 2
    assert cause in messages


def test_a_late_failure_writes_nothing(score, tmp_path, small_blocks):
    content = as_csv([HEADER, *ROWS * 20]) + 'x,"open\nmore\n'
    (out := tmp_path / "out.csv").write_text("earlier")
    assert score(content)[:2] == score(content, "--out", out)[:2] == (2, "")
    assert out.read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "ward.csv"]


def test_an_interruption_leaves_the_earlier_file(tmp_path):
    def frames():
        yield pl.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    (out := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_table(frames(), out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_full_disk_leaves_the_earlier_file(model_folder, tmp_path, name):
    (source := tmp_path / "in.csv").write_text(as_csv([HEADER, *ROWS * 30]), encoding="utf-8")
    (out := tmp_path / name).write_text("earlier")
    done = subprocess.run(
        [sys.executable, "-Bm", "sevscore", "score", model_folder, source, "--out", out],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, out.read_text(), len([*tmp_path.iterdir()])) == (2, "earlier", 2)
    assert f"{name} could not be written" in done.stderr


def test_a_replaced_file_stays_private(score, tmp_path):
    (out := tmp_path / "out.csv").touch(0o600)
    score(as_csv(), "--out", out)
    assert (out.stat().st_mode & 0o777, scores(out.read_text(encoding="utf-8"))) == (0o600, SCORES)


def test_progress_shows_on_a_terminal(score, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    _, out, messages = score(as_csv())
    assert scores(out) == SCORES
    assert "Scoring" in messages
