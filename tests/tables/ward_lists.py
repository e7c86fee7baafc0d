"""A small ward list for the handmade model, and ways to save it."""

import csv
import io

import xlsxwriter

HEADER = ["id", "age", "temperature", "lactate", "diabetes", "pain", "note"]
ROWS = [
    ["00123", "68", "38.5", "1.5", "no", "Mild", "café, 2nd floor"],
    ["1234567890123456789", "44", "36.25", "", "yes", "None", ""],
    ["c", "92", "39", "4.75", "yes", "Severe", "ok"],
]
SCORES = [0.875, -0.1875, 2.90625]  # By hand, from the model's weights.
TABLE = [HEADER, *ROWS]


def as_csv(rows=TABLE, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def as_xlsx(sheets, start=(0, 0)):
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, {"in_memory": True}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(start[0] + number, start[1], row)
    return packed.getvalue()


def changed(column, *cells):
    """The table, with these cells in a column's first rows."""
    rows = [[*row] for row in TABLE]
    for row, cell in zip(rows[1:], cells, strict=False):
        row[HEADER.index(column)] = cell
    return rows


def typed():
    """The table with numbers and truth values stored as such."""
    return [HEADER] + [
        [r[0], int(r[1]), float(r[2]), float(r[3]) if r[3] else None, r[4] == "yes", *r[5:]] for r in ROWS
    ]


def records(text):
    return [*csv.DictReader(io.StringIO(text))]


def scores(text):
    return [float(row["score"]) if row["score"] else None for row in records(text)]
