"""The rule that keeps single patients out of a model: nothing stored or shown rests on fewer than five of them.

Patients are counted, not rows. Everywhere here, `patients` gives each row's patient as a number from 0.
"""

import math
import re
from collections.abc import Callable
from decimal import Decimal

import numpy as np

from sevscore.arrays import Flags, Floats, Integers

FEWEST_PATIENTS = 5
FIRST_ROWS = 64
"""So many rows nearly always show that a large group is large enough, which spares sorting it."""

_ROW_NUMBERS = re.compile(r"\brow(s?) \d+(?:,\d{3})*(?:(?:, | and )\d+(?:,\d{3})*(?: more)?)*", re.IGNORECASE)


def are_enough(patients: Integers) -> bool:
    return any(len(np.unique(some)) >= FEWEST_PATIENTS for some in (patients[:FIRST_ROWS], patients))


def are_few(patients: Integers) -> bool:
    """Whether these rows are of one to four patients. That there are none gives nobody away."""
    return len(patients) > 0 and not are_enough(patients)


def common(codes: Integers, patients: Integers, size: int) -> Flags:
    """For each code from 0 to `size` - 1, whether enough patients have it."""
    rows = np.bincount(codes[codes >= 0], minlength=size)
    return np.array(
        [rows[code] >= FEWEST_PATIENTS and are_enough(patients[codes == code]) for code in range(size)], bool
    )


def count(rows: Flags, patients: Integers) -> int | None:
    """The number of these rows; None if they are of too few patients to show."""
    return None if are_few(patients[rows]) else int(rows.sum())


def share(rows: Flags, patients: Integers) -> float:
    """The share of these rows, where a number is needed. Too few patients are all given the share of five."""
    if are_few(patients[rows]):
        return min(FEWEST_PATIENTS / len(np.unique(patients)), 1)
    return float(rows.mean())


def quantiles(values: Floats, patients: Integers, levels: Floats | list[float]) -> Floats:
    """Each quantile is a value that enough patients share, or else a round number near it."""
    found = np.quantile(values, levels, method="inverted_cdf")
    lower, upper = np.quantile(np.unique(values), [0.25, 0.75])
    step = _round_step((upper - lower or abs(upper)) / 20)
    return np.array([x if are_enough(patients[values == x]) else _to_multiple(x, step, round) for x in found])


def cuts(values: Floats, patients: Integers, candidates: Floats) -> Floats:
    """Those of the candidates that leave enough patients in every bin. A value on a cut is in the bin above."""
    kept = [-np.inf]
    for cut in np.unique(candidates):
        above = values >= cut
        if are_enough(patients[~above & (values >= kept[-1])]) and are_enough(patients[above]):
            kept.append(cut)
    return np.array(kept[1:])


def outer_range(values: Floats, patients: Integers, typical: float) -> tuple[float, float]:
    """The range, with each end rounded outward unless enough patients share it.

    An end moves by less than a fifth of its own distance from the typical value. One step for both ends would take a
    skewed feature's lower end to 0, and a value in the wrong unit would then pass.
    """

    def outward(end: float, direction: Callable[[Decimal], int]) -> float:
        if are_enough(patients[values == end]):
            return end
        return _to_multiple(end, _round_step(abs(end - typical) / 5), direction)

    return outward(float(values.min()), math.floor), outward(float(values.max()), math.ceil)


def blurred(values: Floats, patients: Integers) -> Floats:
    """The values in rising order, each replaced by the mean of a run of enough patients (microaggregation).

    Too few patients for one run give no values.
    """
    if not are_enough(patients):
        return np.empty(0)
    order = values.argsort(kind="stable")
    ends, seen = [], set()
    for end, patient in enumerate(patients[order].tolist(), 1):
        seen.add(patient)
        if len(seen) == FEWEST_PATIENTS:
            ends.append(end)
            seen.clear()
    starts = np.array([0, *ends[:-1]])  # The last run takes in those who are left over.
    sizes = np.diff([*starts, len(values)])
    means: Floats = np.add.reduceat(values[order], starts) / sizes
    return means.clip(values.min(), values.max()).repeat(sizes)


def without_row_numbers(notice: str) -> str:
    """A row's number helps whoever has the file to mend it, but in a model or a report it points at a patient."""
    return _ROW_NUMBERS.sub(lambda found: "some rows" if found[1] else "a row", notice)


def _round_step(most: float) -> Decimal:
    """The largest of ... 0.5, 1, 2, 5, 10 ... that is at most this; 0 for 0."""
    exact = Decimal(str(most))
    steps = (Decimal(digit).scaleb(exact.adjusted()) for digit in (0, 1, 2, 5))
    return max(step for step in steps if step <= exact)


def _to_multiple(value: float, step: Decimal, direction: Callable[[Decimal], int]) -> float:
    """Decimal arithmetic gives 0.3, where floats would give 0.30000000000000004."""
    return float(direction(Decimal(str(value)) / step) * step) if step else value
