"""The linear encoder, written out in raw units."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Feature, Formula, Term
from sevscore_training import privacy
from sevscore_training.cohort import Cohort
from sevscore_training.model.additive import Additive
from sevscore_training.model.inputs import Inputs
from sevscore_training.model.layers import run
from sevscore_training.normal import Z


class Contrast(NamedTuple):
    """Two raw values of a feature whose scores differ by one term alone."""

    label: dict[str, object]
    start: float
    end: float
    size: float
    """How much the term grows from the first to the second."""
    values: Floats
    """The term's value in each training row."""
    at_fill: float = 0
    """Its value for the typical patient."""


def formula(cohort: Cohort, inputs: Inputs, fit: Additive, mean: float, spread: float) -> Formula:
    """For the score `(fit.score - mean) / spread`. A level's weight is against its feature's commonest level."""
    terms = []
    intercept = (run(inputs, inputs.fill[None])[0] @ fit.weights + fit.bias - mean) / spread
    for column, feature in enumerate(cohort.features):
        for term in _contrasts(feature, column, cohort.values[:, column], inputs):
            pair = np.tile(inputs.fill, (2, 1))
            pair[:, column] = term.start, term.end
            change = np.diff(run(inputs, pair), axis=0)[0] / (term.size * spread)
            weight, margin = change @ fit.weights, Z * np.sqrt(change @ fit.covariance @ change)
            # A weight that may not take one sign has an interval that stops at 0.
            sign = change @ inputs.directions
            interval = np.clip([weight - margin, weight + margin], 0 if sign > 0 else None, 0 if sign < 0 else np.inf)
            figures = {"interval": tuple(interval), "weight_per_sd": weight * _deviation(term.values, cohort.patients)}
            terms.append(Term.model_validate({"feature": feature.name, "weight": weight} | figures | term.label))
            intercept -= weight * term.at_fill
    incomplete = np.flatnonzero(np.isnan(cohort.values).any(axis=0))
    imputed = {cohort.features[column].name: inputs.fill[column] for column in incomplete}
    return Formula(intercept=intercept, terms=terms, imputed=imputed)


def _deviation(values: Floats, patients: Integers) -> float:
    """A term's standard deviation. That of a rare flag would tell how many patients have it."""
    if not np.isin(values, (0, 1)).all():
        return float(values.std())
    share = min(privacy.share(values == side, patients) for side in (0, 1))
    return float(np.sqrt(share * (1 - share)))


def _contrasts(feature: Feature, column: int, values: Floats, inputs: Inputs) -> Iterator[Contrast]:
    fill, missing = inputs.fill[column], np.isnan(values)
    filled = np.where(missing, fill, values)
    for _, start, end, _ in (ramp for ramp in inputs.ramps if ramp.feature == column):
        if not feature.normal:
            yield Contrast({}, start, end, end - start or 1, filled, fill)
        elif start != end:
            outward = np.sign(end - start)
            beyond, at_fill = (np.maximum(outward * (value - start), 0) for value in (filled, fill))
            yield Contrast({"above" if outward > 0 else "below": start}, start, end, abs(end - start), beyond, at_fill)
    for index, level in enumerate(feature.levels):
        if index != fill:
            yield Contrast({"level": level}, fill, index, 1, (filled == index).astype(float))
    if missing.any():
        yield Contrast({"missing": True}, fill, np.nan, 1, missing.astype(float))
