"""Decimal marks and thousands separators."""

import io
from math import inf

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ward_lists import as_csv, as_xlsx, changed, records

from sevscore.tables.options import Reading
from sevscore.tables.read.numbers import find_notations, read_numbers
from sevscore.tables.read.opening import read_table


def read(cells, beside="1", decimal=None, save=lambda rows: as_csv(rows, delimiter="\t").encode()):
    content = save([["x", "y"]] + [[cell, beside] for cell in cells])
    table = read_table("t", io.BytesIO(content), Reading(), "xy", 1 << 20, 1 << 20)
    notation = find_notations(table, ["x", "y"], decimal)["x"]
    return [number for chunk in table.chunks() for number in read_numbers(chunk.cells["x"], notation)]


@pytest.mark.parametrize(
    ("cells", "options", "numbers"),
    [
        (["1,234", "12"], {}, [inf, 12]),
        (["1,234"], {"decimal": "point"}, [1234]),
        (["1,234", "1.234"], {"decimal": "comma"}, [1.234, 1234]),
        (["1.234", "950"], {}, [inf, 950]),
        (["1.234"], {"beside": "36.6"}, [1.234]),
        (["1.234"], {"save": lambda rows: as_csv(rows).encode()}, [1.234]),
        (["1,234", "0,500"], {}, [1.234, 0.5]),
        (["1,234", "1,234,567.5"], {}, [1234, 1234567.5]),
        (["1.234", "2.000,5"], {}, [1234, 2000.5]),
        (["1,234"], {"beside": "36,6"}, [1.234]),
        (["1.234"], {"beside": "36,6"}, [inf]),
        (["1,234"], {"beside": "36.6"}, [inf]),
        (["1,234", "2.5"], {}, [inf, 2.5]),
        (["1,234", "2,5", "1,000,000"], {}, [inf, 2.5, 1e6]),
        (["36.6", "37,2", "−1,5", "1\u202f234,5", "1'234.5", "1,5E-3"], {}, [36.6, 37.2, -1.5, 1234.5, 1234.5, 0.0015]),
        (["３６．６", "－１２", "10²"], {}, [36.6, -12, inf]),
        (["250.000"], {"save": lambda rows: as_csv(rows, delimiter=";").encode()}, [inf]),
        (["1.234"], {"beside": "0.5", "save": lambda rows: as_csv(rows, delimiter=";").encode()}, [1.234]),
        ([1.234, "1,234"], {"decimal": "comma", "save": lambda rows: as_xlsx({"s": rows})}, [1.234, 1.234]),
    ],
)
def test_what_a_mark_means(cells, options, numbers):
    assert read(cells, **options) == numbers


@pytest.mark.parametrize(("last", "first"), [("2,5", 1.234), ("2,500.5", 1234), ("2", inf)])
def test_the_last_row_settles_the_first(small_blocks, last, first):
    assert read(["1,234", *["7"] * 200, last])[0] == first


def test_a_late_decimal_comma_unsettles_an_early_point(small_blocks):
    assert read(["1.234", *["7"] * 200, "2,5"])[0] == inf


def test_the_refusal_names_the_column_and_the_option(score):
    content = as_csv(changed("lactate", "1,234", "", "2"))
    error = records(score(content)[1])[0]["error"]
    assert error.startswith("lactate must be")
    assert "--decimal" in error
    assert score(content, "--decimal", "comma") == score(as_csv(changed("lactate", "1.234", "", "2")))


def test_a_32_bit_number_is_the_one_that_was_written():
    assert read_numbers(pl.Series([38.2], dtype=pl.Float32))[0] == 38.2


@settings(max_examples=60)
@given(
    st.lists(st.integers(-(10**8), 10**8) | st.integers(0, 10**4), min_size=1, max_size=4),
    st.integers(0, 4),
    st.sampled_from([",.", ".,", " ,", "'.", "_.", "_,"]),
)
def test_no_locale_is_misread(units, places, marks):
    numbers = [unit / 10**places for unit in units]
    written = [f"{n:,.{places}f}".translate(str.maketrans(",.", marks)).replace("_", "") for n in numbers]

    def save(rows):
        return as_csv(rows, delimiter=";").encode()

    assert all(found in (number, inf) for found, number in zip(read(written, save=save), numbers, strict=True))
    assert read(written, decimal="point" if marks[1] == "." else "comma", save=save) == numbers
