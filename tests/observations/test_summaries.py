"""Summaries and times, against plain Python."""

from datetime import UTC, datetime
from statistics import fmean
from typing import get_args

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sevscore.artifact.sidecar import Feature
from sevscore.artifact.timed import Summary, Take
from sevscore.errors import InputError
from sevscore.observations import history
from sevscore.observations.history import History, Readings
from sevscore.observations.plan import Plan
from sevscore.observations.times import BadTime, check_comparable, read_time
from sevscore.tables.read.labels import Coded
from sevscore.tables.times import read_times

PULSE = Feature(name="pulse", kind="number", typical=70, training_range=(0, 200), limits=(0, 200), normal=(50, 90))
SUMMARIES = [
    Summary(of=of, take=take, hours=hours)
    for of in ("pulse", "other")
    for take in get_args(Take)
    for hours in (1, 3, None)
]
PLAN = Plan([PULSE, PULSE.model_copy(update={"name": "other"})], SUMMARIES)
# Times fall on the windows' edges, and a fraction of a second to each side of them.
TIMES = st.builds(lambda halves, nudge: halves * 1800 + nudge, st.integers(-2, 9), st.sampled_from([0, 0, -0.25, 0.25]))
DELAYS = st.sampled_from([0, 0, 0.25, 1800])
READING = st.tuples(st.integers(0, 1), st.integers(0, 1), TIMES, DELAYS, st.sampled_from([30, 45, 70, 95, 140, 999]))
MOMENTS = st.lists(st.tuples(st.integers(0, 2), TIMES), min_size=1, max_size=4)


def summarise(readings, moments):
    stay, measurement, time, delay, value = np.array(readings, float).reshape(-1, 5).T
    stays, times = np.transpose(moments)
    found = History(PLAN, Readings(stay.astype(int), measurement.astype(int), time, time + delay, value))
    return found.at(stays.astype(int), times.astype(float))


def by_hand(readings, stay, moment, summary):
    chosen = sorted(
        (time, time + delay, max(50 - value, value - 90), value)
        for own, measurement, time, delay, value in set(readings)
        if (own, measurement) == (stay, summary.of == "other")
        and value <= 200
        and time + delay <= moment <= time + 3600 * (summary.hours or 99)
    )
    values = [value for *_, value in chosen]
    if not values:
        return 0 if summary.take == "count" else np.nan
    return {
        "latest": values[-1],
        "least": min(values),
        "most": max(values),
        "mean": fmean(values),
        "change": values[-1] - values[0],
        "below": fmean(max(50 - value, 0) for value in values),
        "above": fmean(max(value - 90, 0) for value in values),
        "count": len(values),
    }[summary.take]


@given(st.lists(READING, max_size=40), MOMENTS, st.sampled_from([3, 1000]))
def test_summaries_agree_with_their_definitions(readings, moments, at_once):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(history, "READINGS_AT_ONCE", at_once)
        found = summarise(readings, moments).values
    expected = [[by_hand(readings, *moment, summary) for summary in SUMMARIES] for moment in moments]
    np.testing.assert_allclose(found, expected, atol=1e-8)


@given(st.lists(READING, max_size=40), TIMES, st.randoms())
def test_neither_later_knowledge_nor_order_changes_anything(readings, moment, random):
    known = [reading for reading in readings if reading[2] + reading[3] <= moment]
    random.shuffle(readings)
    np.testing.assert_equal(tuple(summarise(readings, [(0, moment)])), tuple(summarise(known, [(0, moment)])))


@pytest.mark.parametrize(
    "text",
    [
        "2024-05-01 20:30",
        "2024-05-01T20:30:00Z",
        "2024-05-01T21:30:00.000+01:00",
        "2024/05/01 20:30:00 UTC",
        "1 May 2024 8:30 PM",
        "01-May-2024 20:30",
        "May 1, 2024 8:30pm",
        "01MAY2024:20:30:00",
        "2024-05-01 15:30:00 -0500",
    ],
)
def test_usual_spellings_are_one_time(text):
    expected = datetime(2024, 5, 1, 20, 30, tzinfo=UTC).timestamp()
    assert read_time(text).seconds == column([text]).seconds[0] == expected


@pytest.mark.parametrize("text", ["36:30", "36:30:00", "36.5h", "2190 min", "1 day, 12:30:00", "1 days 12:30:00"])
def test_times_since_admission(text):
    assert read_time(text).seconds == column([text]).seconds[0] == 131_400


def column(texts, header="time", times=None, zone=None):
    return read_times(Coded.of(pl.Series(header, texts)), times, zone, lambda position: f"row {position}")


@pytest.mark.parametrize(
    ("texts", "cure"),
    [
        (["01/05/2024 08:00", "02/05/2024 08:00"], "--times day-first"),
        (["13/05/2024 08:00", "05/14/2024 08:00"], "row 1"),
        (["36"], "--times hours"),
        (["01/05/24 08:00"], "in full"),
        (["2024-05-01 08:00 IST"], "offset"),
        (["2024-02-30 08:00"], "cannot be read"),
    ],
)
def test_an_ambiguous_time_is_refused_with_its_cure(texts, cure):
    with pytest.raises(InputError, match=cure):
        column(texts)


def test_a_column_or_its_header_can_show_how_to_read_it():
    may = read_time("2024-05-01 08:00").seconds
    assert column(["01/05/2024 08:00", "13/05/2024 08:00"]).seconds[0] == may
    assert column(["05/01/2024 08:00"], times="month-first").seconds[0] == may
    assert column([90], "offset_minutes").seconds[0] == column(["1.5"], "Time (h)").seconds[0] == 5400


def test_an_hour_that_occurs_twice_never_makes_a_reading_early():
    text, zone = "2024-10-27 01:30", "Europe/London"
    assert read_time(text, None, zone).seconds - read_time(text, None, zone, early=True).seconds == 3600


@pytest.mark.parametrize(
    ("moment", "reading"), [("dates", "local times"), ("zoned times", "local times"), ("since admission", "dates")]
)
def test_clocks_that_cannot_be_compared_are_refused(moment, reading):
    with pytest.raises(BadTime):
        check_comparable({moment}, {reading}, None)
