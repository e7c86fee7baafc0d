"""Telling the patients of training from new ones."""

import json
from dataclasses import replace

import numpy as np
import pytest
from judged import simulate

from sevscore_training.evidence import overlap


def part(cohort, rows):
    values = cohort.values[rows]
    return replace(cohort, values=values, outcomes=cohort.outcomes[rows], patients=np.arange(len(values)))


@pytest.fixture(scope="module")
def everyone(scorer):
    """The first half are trained on."""
    return simulate(scorer, 12_000)


@pytest.fixture(scope="module")
def stored(everyone):
    return json.loads(json.dumps(overlap.sketch(part(everyone, slice(6000)))))


@pytest.mark.parametrize(
    ("rows", "share"),
    [(slice(5999, None, -1), 1), (slice(0, 6000, 10), 1), (slice(5000, 9000), 0.25), (slice(6000, None), 0)],
    ids=["reversed", "a subset", "mixed", "new"],
)
def test_the_share_of_training_rows_is_estimated(everyone, stored, rows, share):
    assert overlap.sketched_share(stored, part(everyone, rows)) == pytest.approx(share, rel=0.3)


def test_a_file_in_single_precision_is_recognised(everyone, stored):
    rounded = replace(everyone, values=everyone.values.astype(np.float32).astype(float))
    assert overlap.sketched_share(stored, part(rounded, slice(500)))


def test_different_patients_with_identical_rows_are_no_overlap(everyone):
    coarse = replace(everyone, values=everyone.values.round() // [1, 2, 3, 1, 1])
    stored = overlap.sketch(part(coarse, slice(6000)))
    assert stored["chance_share"] > 0.15
    assert overlap.sketched_share(stored, part(coarse, slice(6000, None))) == 0
    assert overlap.sketched_share(stored, part(coarse, slice(3000)))


def test_one_patients_bit_says_little_of_them(everyone, stored, monkeypatch):
    monkeypatch.setattr(overlap, "STANDARD_ERRORS", 0)
    agrees = [overlap.sketched_share(stored, part(everyone, [row])) > 0 for row in range(5000, 7000)]
    assert np.mean(agrees[:1000]) == pytest.approx(0.7, abs=0.04)
    assert np.mean(agrees[1000:]) == pytest.approx(0.5, abs=0.04)


def test_the_sketch_is_small_and_does_not_depend_on_the_order_of_rows(everyone, stored):
    assert overlap.sketch(part(everyone, slice(5999, None, -1))) == stored
    assert len(json.dumps(overlap.sketch(everyone))) < 23_000
