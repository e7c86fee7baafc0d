"""Other programs' formats, and what stands around a table, give the clean file's scores or are named."""

import io
import json
import sys
import zipfile

import polars as pl
import pyreadstat
import pytest
import xlsxwriter
import xlwt
from ward_lists import HEADER, ROWS, SCORES, TABLE, as_csv, as_xlsx, changed, records, scores, typed

from sevscore import InputError
from sevscore.tables.body import TooLarge, as_frame, score_body
from sevscore.tables.options import Reading
from sevscore.tables.read.opening import read_table

SAVES = pytest.mark.parametrize(
    "save", [lambda r: as_csv(r).encode(), lambda r: as_xlsx({"a": r})], ids=["csv", "xlsx"]
)
FRAME = pl.DataFrame(typed()[1:], HEADER, orient="row").drop("note").cast({"diabetes": pl.Float64})
ARRAY = [dict(zip(HEADER, row, strict=True)) for row in typed()[1:]]
TOTAL = ["Total", "68", "38", "2", "no", "Mild", ""]


def read(content, expected=HEADER[1:6], most_bytes=1 << 20):
    table = read_table("t", io.BytesIO(content), Reading(), expected, most_bytes, 1 << 20, local=True)
    return table, pl.concat(chunk.cells for chunk in table.chunks())


def post(scorer, body):
    return as_frame(score_body(scorer, body, most_rows=100, most_bytes=1 << 20))


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/ward.csv", content)
        archive.writestr("__MACOSX/export/._ward.csv", "")
    return packed.getvalue()


def written(write, tmp_path, frame=FRAME, **options):
    write(frame, str(tmp_path / "written"), **options)
    return (tmp_path / "written").read_bytes()


def formatted(kind, rows, formats=(), hidden=None):
    """A workbook whose columns have these number formats."""
    packed = io.BytesIO()
    book = xlwt.Workbook() if kind == "xls" else xlsxwriter.Workbook(packed, {"in_memory": True})
    sheet = book.add_sheet("a") if kind == "xls" else book.add_worksheet()
    for top, row in enumerate(rows):
        for left, cell in enumerate(row):
            code = dict(formats).get(left, "General")
            style = xlwt.easyxf(num_format_str=code) if kind == "xls" else book.add_format({"num_format": code})
            sheet.write(top, left, cell, style)
    if kind == "xls":
        sheet.row(hidden or 0).hidden = bool(hidden)
        book.save(packed)
    else:
        sheet.set_row(hidden or 0, options={"hidden": bool(hidden)})
        book.close()
    return packed.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        zipped(as_csv()),
        zipped(as_xlsx({"a": typed()})),
        json.dumps(ARRAY).encode(),
        json.dumps(ARRAY, indent=2).encode(),
    ],
    ids=["zip", "zip of xlsx", "array", "indented array"],
)
def test_a_zip_or_a_json_array_is_the_clean_table(score, scorer, content):
    assert score(content) == score(as_csv())
    assert post(scorer, content)["score"].to_list() == SCORES


def test_an_xls_workbook_is_the_clean_table(score):
    assert score(formatted("xls", typed())) == score(as_csv())


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta, pyreadstat.write_xport])
def test_a_statistics_file_is_the_clean_table_within_limits(score, scorer, tmp_path, write):
    content = written(write, tmp_path)
    assert scores(score(content)[1]) == SCORES
    with pytest.raises(TooLarge):
        read(content, most_bytes=100)
    with pytest.raises(InputError, match="not taken over HTTP"):
        post(scorer, zipped(content))
    assert "damaged SPSS, Stata or SAS" in score(content[:150])[2]


def test_value_labels_and_missing_codes_apply(tmp_path):
    frame = pl.DataFrame({"sex": [1.0, 2.0, 9.0], "pain": [0.0, 4.0, 99.0]})
    labels = {"sex": {1: "F", 2: "M", 9: "unknown"}, "pain": {0: "none", 10: "worst"}}
    options = {"variable_value_labels": labels, "missing_ranges": {"sex": [9], "pain": [{"lo": 97, "hi": 99}]}}
    table, cells = read(written(pyreadstat.write_sav, tmp_path, frame, **options))
    assert cells.rows() == [("F", 0), ("M", 4), (None, None)]
    assert "Only some values have labels in pain" in table.notices[0]


def test_an_absent_pyreadstat_is_named(score, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert "Install sevscore[train]" in score(b"$FL2")[2]


def test_a_body_is_bounded_or_refused(scorer):
    with pytest.raises(TooLarge, match="unpacks to more than 1 MB"):
        post(scorer, zipped("\n" * (2 << 20)))
    with pytest.raises(InputError, match="not taken over HTTP"):
        post(scorer, formatted("xls", typed()))


@SAVES
def test_a_footer_is_passed_over_or_named(score, scorer, save):
    content = save([*TABLE, TOTAL, [], ["Source: the ward's list"], ["(3 rows)"]])
    status, out, messages = score(content)
    assert (status, scores(out)) == (0, SCORES)
    assert "passed over: row 5, 7, 8." in messages
    assert post(scorer, content)["score"].to_list() == [*SCORES, None, None, None]


def test_a_total_among_the_patients_is_refused(score):
    _, out, messages = score(as_csv([*TABLE, TOTAL, *ROWS]))
    assert scores(out) == [*SCORES, None, *SCORES]
    assert "Row 5 is a total" in messages


@pytest.mark.parametrize("row", [["bed 4", *[""] * 6], ["Maria de la Cruz y Soto", "68"], ["d", *["n/a"] * 6]])
def test_a_first_or_last_patient_without_values_keeps_a_row(score, row):
    assert scores(score(as_csv([HEADER, row, *ROWS, row]))[1]) == [None, *SCORES, None]


def test_a_level_or_a_name_like_a_total_is_a_patient():
    assert len(read(b"name,age\nAnn,70\nMax,80\n")[1]) == 2
    assert len(read(b"hip,age\nPartial,70\nTotal,80\n", ["hip", "age"])[1]) == 2
    assert len(read(b"hip,age\n" + b"Partial,70\nTotal,80\n" * 2, ["age"])[1]) == 4


@SAVES
def test_a_units_row_joins_the_names(save):
    table, cells = read(save([HEADER, ["", "years", "°F", "[mmol/L]", "yes/no", "", ""], *ROWS]))
    assert table.columns == ["id", "age (years)", "temperature (°F)", "lactate (mmol/L)", *HEADER[4:]]
    assert (len(cells), table.notices) == (3, ["Rows 1 and 2 are read together as the header."])


@SAVES
def test_a_units_row_of_dashes_is_no_patient(score, save):
    assert score(save([HEADER, ["", "-", "-", "-", "", "", ""], *ROWS]))[:2] == score(as_csv())[:2]


@SAVES
@pytest.mark.parametrize("end", [4, 6])
def test_a_split_header_is_joined(score, save, end):
    upper = ["id", "Findings", *[""] * (end - 2), *HEADER[end:]]
    lower = ["", *HEADER[1:end], *[""] * (7 - end)]
    assert score(save([upper, lower, *ROWS]))[:2] == score(as_csv())[:2]


def test_a_repeated_name_that_is_not_used_does_no_harm(score):
    status, out, messages = score(as_csv([[*HEADER, "Complete?", "Complete?"], *([*row, "a", "b"] for row in ROWS)]))
    assert (status, scores(out), records(out)[0]["Complete? in column 9"]) == (0, SCORES, "b")
    assert "Several columns are named Complete?" in messages


@pytest.mark.parametrize(("encoding", "note"), [("cp1252", "café"), ("gbk", "男")])
def test_a_guessed_encoding_is_named(score, encoding, note):
    content = as_csv(changed("note", note)).encode(encoding)
    _, out, messages = score(content)
    assert scores(out) == SCORES
    assert "read as Windows-1252" in messages
    assert "--encoding" in messages
    assert score(content, "--encoding", encoding) == score(as_csv(changed("note", note)))
    assert (note in out) == (encoding == "cp1252")


@pytest.mark.parametrize("kind", ["xlsx", "xls"])
def test_a_workbook_is_read_as_shown(kind):
    rows = [["id", "share", "label"], [123, 0.55, 55], [4, 0.071, 7]]
    table, cells = read(formatted(kind, rows, {0: "000000", 1: "0%", 2: '0"%"'}, hidden=2))
    assert cells.rows() == [("000123", "55%", "55"), ("000004", "7.1%", "7")]
    assert table.notices == ["Hidden or filtered rows are read like the others: row 3."]


def test_a_placeholder_is_refused_and_a_calculated_zero_is_read():
    content = as_xlsx({"a": [["id", "age"], ["a", "=1-1"]]})
    with pytest.raises(InputError, match="formulas without results, first in row 2"):
        read(content)
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(saved := io.BytesIO(), "w") as target:
        for part in source.namelist():
            target.writestr(part, source.read(part).replace(b' fullCalcOnLoad="1"', b""))
    assert read(saved.getvalue())[1].rows() == [("a", "0")]
