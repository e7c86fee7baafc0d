"""The linear encoder, written out in raw units."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from sevscore.arrays import Floats
from sevscore.sidecar import Feature, Formula, Term
from sevscore_training.cohort import Cohort
from sevscore_training.model.additive import Additive
from sevscore_training.model.inputs import Inputs
from sevscore_training.model.layers import run

Z_95 = float(ndtri(0.975))


def formula(cohort: Cohort, inputs: Inputs, fit: Additive, mean: float, spread: float) -> Formula:
    """For the score `(fit.score - mean) / spread`. A level's weight is against its feature's commonest level."""
    terms = []
    intercept = (run(inputs, inputs.fill[None])[0] @ fit.weights + fit.bias - mean) / spread
    for column, feature in enumerate(cohort.features):
        fill = inputs.fill[column]
        for label, start, end, size, term_values in _contrasts(feature, cohort.values[:, column], fill):
            pair = np.tile(inputs.fill, (2, 1))
            pair[:, column] = start, end
            contrast = np.diff(run(inputs, pair), axis=0)[0] / (size * spread)
            weight, margin = contrast @ fit.weights, Z_95 * np.sqrt(contrast @ fit.covariance @ contrast)
            figures = {"interval": (weight - margin, weight + margin), "weight_per_sd": weight * term_values.std()}
            terms.append(Term.model_validate({"feature": feature.name, "weight": weight} | figures | label))
            intercept -= 0 if label else weight * fill
    imputed = {cohort.features[column].name: inputs.fill[column] for column in inputs.flagged.columns}
    return Formula(intercept=intercept, terms=terms, imputed=imputed)


def _contrasts(
    feature: Feature, values: Floats, fill: float
) -> Iterator[tuple[dict[str, object], float, float, float, Floats]]:
    """Each term's label, two raw values that differ by it alone, that difference, and the term's training values."""
    missing = np.isnan(values)
    filled = np.where(missing, fill, values)
    if not feature.levels:
        yield {}, filled.min(), filled.max(), float(np.ptp(filled)) or 1, filled
    for index, level in enumerate(feature.levels):
        if index != fill:
            yield {"level": level}, fill, index, 1, (filled == index).astype(float)
    if missing.any():
        yield {"missing": True}, fill, np.nan, 1, missing.astype(float)
