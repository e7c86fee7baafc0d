"""A file as users save it gives the result of the clean one, or a message that names the cause."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import openpyxl
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from ward_lists import HEADER, ROWS, SCORES, TABLE, as_csv, as_xlsx, changed, records, scores, typed

from sevscore import InputError
from sevscore.tables.body import TooLarge, score_body
from sevscore.tables.options import Reading
from sevscore.tables.read.opening import read_table

COMMAS = [[cell.replace(".", ",") for cell in row] for row in TABLE]
TITLE = [["Ward 4, morning; list"], [], ["Printed", "today"]]


def as_parquet(rows, **types):
    pl.DataFrame(rows[1:], rows[0], orient="row").cast(types).write_parquet(file := io.BytesIO())
    return file.getvalue()


def as_json_lines(rows):
    objects = [{k: v for k, v in zip(rows[0], row, strict=True) if v is not None} for row in rows[1:]]
    return "\n".join(map(json.dumps, objects))


TWINS = {
    "semicolons": as_csv(delimiter=";"),
    "tabs": as_csv(delimiter="\t"),
    "pipes": as_csv(delimiter="|"),
    "decimal commas": as_csv(COMMAS, delimiter=";"),
    "quoted decimal commas": as_csv(COMMAS),
    "all quoted": as_csv(quoting=1),
    "bom": as_csv().encode("utf-8-sig"),
    "utf-16": as_csv(delimiter="\t").encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + as_csv()).encode("utf-16-be"),
    "crlf": as_csv(lineterminator="\r\n"),
    "cr": as_csv(lineterminator="\r"),
    "doubled line ends": as_csv(lineterminator="\r\r\n"),
    "no last line end": as_csv().rstrip(),
    "blank rows": as_csv([[], HEADER, [], ROWS[0], [""] * 7, [" "] * 7, *ROWS[1:], []]),
    "rows of separators": as_csv([HEADER, ROWS[0], [""] * 7, [" "] * 7, *ROWS[1:]]),
    "title": as_csv(TITLE + TABLE),
    "padded title": as_csv([row + [""] * (7 - len(row)) for row in TITLE] + COMMAS, delimiter=";"),
    "sep line": "sep=;\n" + as_csv(delimiter=";"),
    "padded cells": as_csv([[f" {cell}\xa0 " for cell in row] for row in TABLE]),
    "empty columns": as_csv([["", *row, "", ""] for row in TABLE]),
    "separator after each row": as_csv([HEADER] + [[*row, ""] for row in ROWS]),
    "separator after the header": as_csv([[*HEADER, ""], *ROWS]),
    "other order": as_csv([[row[i] for i in (5, 0, 3, 2, 6, 1, 4)] for row in TABLE]),
    "other case": as_csv([["id", "Age ", "TEMPERATURE", *HEADER[3:]], *changed("pain", "mild ", "NONE")[1:]]),
    "YES": as_csv(changed("diabetes", "N", "YES", "y")),
    "True": as_csv(changed("diabetes", "FALSE", "True", "WAHR")),
    "1.0": as_csv(changed("diabetes", "0.0", "1", "1.0")),
    **{f"missing {m}": as_csv(changed("lactate", "1.5", m)) for m in ["NA", "N/A", "NULL", "?", ".", "#N/A", "99.0"]},
    "gzip": gzip.compress(as_csv().encode()),
    "xlsx": as_xlsx({"list": typed()}),
    "xlsx of text": as_xlsx({"list": TITLE + COMMAS}, start=(2, 1)),
    "xlsx with notes": as_xlsx({"notes": [["Read", "me"]], "empty": [], "list": typed()}),
    "parquet": as_parquet(typed()),
    "parquet of small types": as_parquet(typed(), age=pl.UInt8, temperature=pl.Float32, pain=pl.Categorical),
    "json lines": as_json_lines(typed()),
    "json lines with a numeric id": as_json_lines(typed()).replace('"1234567890123456789"', "1234567890123456789"),
}


def test_the_clean_table(score):
    status, out, messages = score(as_csv())
    assert (status, messages, scores(out)) == (0, "", SCORES)
    assert out.splitlines()[0] == (
        "id,note,score,category,distance_to_threshold,distance_to_worse,percentile_in_category,"
        "score_low,score_high,category_certainty,p_home,p_hospital,p_died,warnings,error"
    )
    assert [(row["id"], row["note"]) for row in records(out)] == [(row[0], row[6]) for row in ROWS]
    assert [row["category"] for row in records(out)] == ["hospital", "home", "died"]


@pytest.mark.parametrize("twin", TWINS)
def test_a_messy_twin_gives_the_same_table(score, twin):
    assert score(TWINS[twin]) == score(as_csv())


@pytest.mark.parametrize("content", [TWINS["decimal commas"].encode(), TWINS["xlsx"], TWINS["gzip"]], ids=range(3))
def test_standard_input(model_folder, content):
    command = [sys.executable, "-m", "sevscore", "score", model_folder, "-"]
    done = subprocess.run(command, input=content, capture_output=True, check=True)
    assert (scores(done.stdout.decode()), done.stderr) == (SCORES, b"")


def test_a_header_that_is_one_name_short_does_not_shift_columns(score):
    _, out, messages = score(as_csv([HEADER] + [[number, *row] for number, row in enumerate(ROWS, 1)]))
    assert scores(out) == SCORES
    assert "one name short" in messages


def test_columns_can_be_named(score):
    assert scores(score(as_csv(ROWS), "--names", ",".join(HEADER))[1]) == SCORES


def test_a_sheet_can_be_chosen(score):
    workbook = as_xlsx({"Monday": typed()[:2], "Tuesday": typed()})
    assert "Monday, Tuesday. Choose with --sheet" in score(workbook)[2]
    assert scores(score(workbook, "--sheet", "tuesday")[1]) == SCORES
    assert scores(score(workbook, "--sheet", "1")[1]) == SCORES[:1]
    assert "one of Monday, Tuesday" in score(workbook, "--sheet", "Friday")[2]


def test_a_sheets_errors_are_not_missing_and_its_merged_cells_repeat(score):
    with xlsxwriter.Workbook(packed := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate(typed()):
            sheet.write_row(number, 0, row)
        sheet.merge_range("A2:A4", "bed 1")
        sheet.write_formula("D2", "=1/0", None, "#DIV/0!")
        sheet.write_formula("D3", "=NA()", None, "#N/A")
    _, out, _ = score(packed.getvalue())
    assert scores(out) == [None, *SCORES[1:]]
    assert [row["id"] for row in records(out)] == ["bed 1"] * 3


@pytest.mark.parametrize("cell", ["30-35", "inf", "1e999", "true", "1.5 kg", "None", "1.2.3", "1_0", "1 2"])
def test_a_cell_that_is_no_number_refuses_its_row(score, cell):
    status, out, messages = score(as_csv(changed("lactate", cell)))
    assert (status, scores(out)) == (3, [None, *SCORES[1:]])
    assert "ward.csv, row 2: lactate must be a number from 0 to 30." in messages
    assert [name for name, value in records(out)[0].items() if value] == ["id", "note", "error"]


@pytest.mark.parametrize("save", [as_csv, lambda rows: as_xlsx({"list": rows})], ids=["csv", "xlsx"])
def test_a_late_bad_cell_is_named_by_row_and_column(score, save):
    rows = [HEADER, *typed()[1:2] * 1398, changed("age", "30-35")[1], ROWS[0]]
    status, out, messages = score(save(rows))
    assert (status, scores(out).count(None)) == (3, 1)
    assert "row 1400: age must be a number" in messages


@pytest.mark.parametrize(
    "line",
    [
        "x,68,38,5,1.5,no,Mild,",
        "x,68,38.5,no,Mild,",
        "x,68,38.5,1.5,no",
        "x",
        "x,68,38,5,1.5,no,Mild,\nx,68,38,1,no,Mild",
    ],
)
@pytest.mark.parametrize("rows", [TABLE, [row[:-1] + row[:1] for row in ROWS]], ids=["quotes", "plain"])
def test_a_ragged_row_is_refused_by_itself(score, line, rows):
    status, out, _ = score(as_csv([HEADER, *rows[-3:]]) + line + "\n" + as_csv(rows[-1:]))
    assert (status, scores(out)) == (3, [*SCORES, *[None] * len(line.split("\n")), SCORES[-1]])
    assert records(out)[3]["id"] == "x"
    assert records(out)[3]["error"].startswith("Row 5 has")


def test_one_row_with_an_extra_empty_cell_may_be_shifted(score):
    assert scores(score("diabetes,pain,age,temperature,lactate\nno,Mild,68,38,5,\n")[1]) == [None]


def test_an_absent_file_is_named(cli, model_folder, tmp_path):
    status, _, messages = cli("score", model_folder, tmp_path / "absent.csv", "--out", tmp_path / "out.csv")
    assert (status, [*tmp_path.iterdir()]) == (2, [])
    assert "absent.csv: No such file" in messages


def test_a_row_pushed_into_an_empty_column_is_refused(score):
    rows = [[*row[:6], ""] for row in [HEADER, *ROWS]] + [["x", "68", "38", "5", "1", "no", "Mild"]]
    assert scores(score(as_csv(rows))[1]) == [*SCORES, None]


def test_a_bad_json_line_is_refused_by_itself(score):
    good = as_json_lines(typed()).splitlines()
    nested = json.dumps({"id": "x", "features": dict(zip(HEADER[1:6], typed()[1][1:6], strict=True))})
    lines = [good[0], good[1][:-9], "[1]", good[0].replace("{", '{"age": 20, '), '{"id": "\\ud800"}', nested]
    assert scores(score("\n".join(lines))[1]) == [SCORES[0], None, None, None, None, SCORES[0]]


def far_corner():
    with xlsxwriter.Workbook(packed := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "age")
        sheet.write("XFD1048576", 1)
    return packed.getvalue()


def zipped():
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("ward.csv", as_csv())
        archive.writestr("other.csv", as_csv())
    return packed.getvalue()


REFUSED = {
    "columns 2 and 7 are both named Age": as_csv([[*HEADER[:6], "Age"], *ROWS]),
    "lactate (if that is the column lactat,": as_csv().replace("lactate", "lactat"),
    "the column Lactate (mmol/L) is in mmol/L": as_csv().replace("lactate", "Lactate (mmol/L)"),
    "no column age (the model cannot do without it": as_csv([row[2:] for row in TABLE]),
    "none of this model's features": "a,b\n1,2\n",
    "seems to have no header": as_csv(ROWS),
    "7 column names, but its rows have 8 cells": as_csv([HEADER] + [["x", *row] for row in ROWS]),
    "row 3: a quotation mark is not closed": as_csv(TABLE[:2]) + 'b,44,36,1,no,Mild,"open\n' + as_csv(ROWS),
    "line 5: this is not UTF-8": as_csv().encode() + as_csv(ROWS).encode("cp1252"),
    "line 5: this is not CP1252": as_csv().encode("cp1252") + as_csv(ROWS).encode(),
    "utf-16-le": as_csv(TABLE[:1]).encode("utf-16-le"),
    "column 7's name may not": as_csv().replace("note", "^note$"),
    "is empty": "\n\n",
    "incomplete gzip": TWINS["gzip"][:-20],
    "incomplete Parquet": TWINS["parquet"][:-20],
    "is damaged, or is no xlsx": TWINS["xlsx"][:-200],
    "zip archive of 2 files": zipped(),
    "password-protected": b"\xd0\xcf\x11\xe0\xa1\xb1",
    "is not JSON Lines": json.dumps({"age": 1}, indent=1),
    "incomplete JSON array": json.dumps([{"age": 1}] * 2)[:-1],
    "more than 5,000 columns": ",".join(f"c{number}" for number in range(5001)),
    "more than 131,072 characters": as_csv([*TABLE, [*ROWS[2][:6], "x" * 140_000]]),
    "line of more than 8 MB": "x" * (10 << 20),
    "reaches row 1,048,576 and column 16,384": far_corner(),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_table_that_cannot_be_read_is_refused_with_its_cause(score, cause):
    status, out, messages = score(REFUSED[cause])
    assert (status, out) == (2, "")
    assert cause in messages
    assert "ward.csv" in messages


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refused_body_is_not_repeated(scorer, cause):
    body = REFUSED[cause]
    with pytest.raises(InputError) as refusal:
        score_body(scorer, body if isinstance(body, bytes) else body.encode(), most_rows=100, most_bytes=1 << 20)
    assert not any(cell in str(refusal.value) for row in ROWS for cell in row if len(cell) > 3)


def test_a_body_has_limits(scorer):
    with pytest.raises(TooLarge, match="more than 2 rows"):
        score_body(scorer, as_csv().encode(), most_rows=2, most_bytes=1 << 20)
    with pytest.raises(TooLarge, match="unpacks to more than 1 MB"):
        score_body(scorer, gzip.compress(b"\n" * (2 << 20)), most_rows=2, most_bytes=1 << 20)


def test_a_workbooks_repeated_text_counts_toward_its_size(scorer):
    workbook = as_xlsx({"list": [HEADER] + [[*ROWS[0][:6], "x" * 30_000]] * 40})
    with pytest.raises(TooLarge, match="unpacks to more than 1 MB"):
        score_body(scorer, workbook, most_rows=100, most_bytes=1 << 20)


def test_an_encoding_is_found_from_a_late_line(score):
    rows = [HEADER, *ROWS[2:] * 4000, ROWS[0]]
    assert records(score(as_csv(rows).encode("cp1252"))[1])[-1]["note"] == ROWS[0][6]


def test_another_encoding_can_be_named(score):
    content = as_csv(changed("note", "Łódź")).encode("cp1250")
    assert records(score(content, "--encoding", "cp1250")[1])[0]["note"] == "Łódź"


def test_a_header_alone_gives_a_header(score):
    assert score(as_csv([HEADER]), "--sort")[:2] == (0, score(as_csv())[1].splitlines(True)[0])


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.text('a1é,;"\n\ufeff', max_size=4), max_size=4), max_size=12),
    st.sampled_from(",;"),
    st.integers(1, 60),
)
def test_each_row_comes_back_as_written_or_is_named_as_ragged(rows, separator, block):
    rows = [["x", "y", "z"]] * 13 + rows
    text = as_csv([["a", "b", "c"], *rows], delimiter=separator)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sevscore.tables.read.text.BLOCK", block)
        chunks = [*read_table("t", io.BytesIO(text.encode()), Reading(), "abc", 1 << 20, 1 << 20).chunks()]
    found = {
        number: None if position in chunk.faults else [cell or "" for cell in row]
        for chunk in chunks
        for position, (number, row) in enumerate(zip(chunk.rows, chunk.cells.rows(), strict=True))
    }
    assert found == {n: row if len(row) == 3 else None for n, row in enumerate(rows, 2) if "".join(row).strip()}


@pytest.mark.parametrize("swap", [(1, 2), (0, 1)])
def test_a_second_header_in_another_order_stops_the_file(score, swap):
    order = [dict([swap, swap[::-1]]).get(position, position) for position in range(len(HEADER))]
    status, out, message = score(as_csv([HEADER, *ROWS, *([row[at] for at in order] for row in [HEADER, *ROWS])]))
    assert (status, out) == (2, "")
    assert "row 5: this is a second header" in message
    assert scores(score(as_csv([HEADER, *ROWS] * 2))[1]) == [*SCORES, None, *SCORES]


def test_a_formula_that_was_never_calculated_is_not_missing(score):
    book = openpyxl.Workbook()
    for row in changed("lactate", "=1+0.5"):
        book.active.append(row)
    book.save(packed := io.BytesIO())
    status, _, message = score(packed.getvalue())
    assert status == 2
    assert "formulas without results" in message
