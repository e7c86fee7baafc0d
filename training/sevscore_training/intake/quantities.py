"""What a column of numbers measures, and which of its cells cannot be taken as they stand."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np

from sevscore.arrays import Flags, Floats
from sevscore.artifact.measurements import Measurement, Scale, catalogue, is_childhood, likely_scale, named, recognise
from sevscore.artifact.units import header_unit, same_unit
from sevscore.errors import InputError
from sevscore.tables.options import Decimal
from sevscore.tables.read.numbers import find_notations
from sevscore.tables.read.quantities import Quantities, read_quantities
from sevscore_training.config import NO_MEASURE, FeatureConfig
from sevscore_training.intake.sheet import Sheet

# Up to this many impossible values, or this share of a column, are slips. More show a unit or a code.
FEW_IMPOSSIBLE, FEW_IMPOSSIBLE_SHARE = 2, 0.01
# Five or more patients with like values are a group, however far from the others they lie.
MOST_WILD = 4
FEWEST_DISTINCT = 5
# Units that differ by less, as kilograms and pounds do, cannot be told apart by their values.
LEAST_FACTOR = 4


def measure_of(column: str, declared: FeatureConfig, present: Floats, children: bool) -> Scale | None:
    """The measurement and unit that the config declares, or else that the column's name and values show."""
    if declared.measure == NO_MEASURE or not len(present):
        return None
    if declared.measure:
        return _declared_scale(column, catalogue().measurements[declared.measure], declared.unit, present, children)
    scale = recognise(column, declared.unit, present, children)
    return None if scale and _runs_past_the_limits(scale, present) else scale


def facts_of(declared: FeatureConfig, scale: Scale | None, children: bool) -> dict[str, Any]:
    """What the config declares of a number and, where it is silent, what the catalogue knows."""
    if not scale:
        return {"limits": declared.limits, "normal": declared.normal}
    floors, ceilings = zip(scale.limits, declared.limits or scale.limits, strict=True)
    return {
        "measure": scale.measurement.name,
        "unit": declared.unit or scale.unit,
        "limits": (max(floors), min(ceilings)),
        "normal": declared.normal or (None if children else scale.normal),
        "fhir": declared.fhir or scale.fhir,
    }


def unit_of(column: str, declared: FeatureConfig, found: Quantities, children: bool) -> str | None:
    """The feature's unit: that of the config or the header, or else that in which most of the cells are."""
    stated = header_unit(column)
    if declared.unit and stated and not same_unit(declared.unit, stated):
        raise InputError(f"The header of {column} says {stated}, and the config says {declared.unit}. Correct one.")
    if declared.unit or stated or not found.units:
        return declared.unit or stated
    bare = np.isfinite(found.numbers)
    bare[np.concatenate([*found.units.values()])] = False
    commonest, positions = next(iter(found.units.items()))
    if len(positions) >= bare.sum():
        return commonest
    scale = measure_of(column, declared, found.numbers[bare], children)
    return scale.unit if scale else None


def two_units(measurement: Measurement, present: Floats) -> str | None:
    """The units of a column whose values fall in two groups, with a gap between, that a conversion would join."""
    logs = np.sort(np.log(present[present > 0]))
    if len(logs) < 20:
        return None
    # Otsu's method: the cut is where the variance between the two groups is greatest.
    below = np.arange(1, len(logs))
    cut = 1 + np.argmax(np.cumsum(logs - logs.mean())[:-1] ** 2 / (below * (len(logs) - below)))
    low, high, fewer = np.median(logs[:cut]), np.median(logs[cut:]), min(cut, len(logs) - cut)
    between = np.abs(logs - (low + high) / 2) < (high - low) / 10
    if fewer <= max(FEW_IMPOSSIBLE, FEW_IMPOSSIBLE_SHARE * len(logs)) or between.sum() > fewer / 5:
        return None
    if min(np.ptp(logs[:cut]), np.ptp(logs[cut:])) == 0:
        return None  # One repeated value is a code or a bound.
    scales = [scale for scale in measurement.scales if scale.code not in measurement.only_if_named]
    for small, large in permutations(scales, 2):
        factor = large.conversion_from(small).apply(1)
        usual = small.agreement(np.exp(logs[:cut]), False) and large.agreement(np.exp(logs[cut:]), False)
        if factor >= LEAST_FACTOR and usual and 0.5 < np.exp(high - low) / factor < 2:
            return f"{cut:,} values look like {small.unit or 'fractions'} and {len(logs) - cut:,} like {large.unit}"
    return None


def _declared_scale(column: str, measurement: Measurement, unit: str | None, present: Floats, children: bool) -> Scale:
    by_name, in_header = named(column) or (None, None)
    if unit:
        scale = measurement.in_unit(unit)
    elif in_header and by_name is measurement:
        scale = in_header
    elif len({*measurement.units.values()}) == 1:
        scale = measurement.scales[0]
    else:
        scale = likely_scale(measurement, present, children)
    if not scale:
        units = ", ".join(dict.fromkeys(f'"{scale.unit or scale.code}"' for scale in measurement.scales))
        raise InputError(f"{column} is declared as {measurement.name}. Declare its unit too, as one of {units}.")
    return scale


def are_many(impossible: Flags, present: int) -> bool:
    return bool(impossible.sum() > max(FEW_IMPOSSIBLE, FEW_IMPOSSIBLE_SHARE * present))


def likely_cause(scale: Scale, impossible: Floats) -> str | None:
    """Why a column may hold these impossible values: a code, or another unit."""
    values, counts = np.unique(impossible, return_counts=True)
    if counts.max() >= 0.8 * len(impossible):
        return f"Most are {values[counts.argmax()]:g}, which may be a code: declare it with --missing or in the config"
    other = likely_scale(scale.measurement, impossible, children=False)
    if other and other.agreement(impossible, children=False) >= 0.8:
        return f"They look like {other.unit or 'fractions'}: give the whole column in one unit"
    middle = np.median(impossible)
    if np.ptp(impossible) <= 0.1 * abs(middle):
        return f"They all lie near {float(f'{middle:.2g}'):g}, as values do that were masked for privacy: replace them"
    return None


def _runs_past_the_limits(scale: Scale, present: Floats) -> bool:
    """Many values that pass a limit with no gap and no likely cause are another quantity, such as an age in days."""
    impossible = scale.is_impossible(present)
    if not are_many(impossible, len(present)) or likely_cause(scale, present[impossible]):
        return False
    if impossible.all():
        return True
    possible = present[~impossible]
    gaps = np.maximum(present[impossible] - possible.max(), possible.min() - present[impossible])
    return bool(len(np.unique(gaps)) > 2 and gaps.min() < np.ptp(possible))


def is_of_children(sheet: Sheet, declared: Mapping[str, FeatureConfig], decimal: Decimal | None) -> bool:
    """Whether any column of ages, feature or not, shows that most of the patients are children."""
    for column in sheet.table.columns:
        own = declared.get(column, FeatureConfig())
        measurement, _ = named(column) or (None, None)
        if (own.measure or (measurement and measurement.name)) != "age":
            continue
        found = read_quantities(sheet[column], find_notations(sheet.table, [column], decimal)[column], (), own.unit)
        own = own.model_copy(update={"unit": own.unit or header_unit(column) or next(iter(found.units), None)})
        ages = found.in_unit(own.unit, catalogue().measurements["age"])
        ages = ages[np.isfinite(ages) & (ages >= 0)]
        scale = measure_of(column, own, ages, children=False)
        if scale:
            return is_childhood(scale, float(np.median(ages)))
        # Ages that start like years and run on past them are months or days.
        if len(ages) and recognise(column, own.unit, ages, children=False):
            return True
    return False


def tame_range(present: Floats) -> tuple[float, float]:
    """The range of the values, without a few wild ones: those further from the rest than the rest are wide."""
    ordered = np.sort(present)
    if len(np.unique(ordered[MOST_WILD:-MOST_WILD])) < FEWEST_DISTINCT:
        return float(ordered[0]), float(ordered[-1])
    return -_tame_end(-ordered[::-1]), _tame_end(ordered)


def _tame_end(ordered: Floats) -> float:
    """The greatest value before the first such gap among the last few."""
    last = ordered[-MOST_WILD - 1 :]
    wide_gaps = np.flatnonzero(np.diff(last) > last[:-1] - ordered[MOST_WILD])
    return float(last[wide_gaps[0]] if len(wide_gaps) else last[-1])
