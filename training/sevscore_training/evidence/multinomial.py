"""What one score costs: multinomial regression, which has a score for each category, on the same folds."""

import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from sevscore.arrays import Floats, Integers
from sevscore.sidecar import Feature
from sevscore_training.cohort import Cohort, HeldOut
from sevscore_training.evidence import metrics
from sevscore_training.evidence.performance import Data, Predictions

MOST_CELLS = 20_000_000
"""Of one design matrix. Past it, the regression learns from a sample of the rows, and the report says so."""


class Design:
    """Standardised numbers with the mean for a missing one, and indicators of levels and of missing values."""

    def __init__(self, features: list[Feature], training: Floats) -> None:
        self._numbers = [column for column, feature in enumerate(features) if not feature.levels]
        self._gaps = [column for column, feature in enumerate(features) if feature.missing_share]
        self._columns = np.repeat(np.arange(len(features)), [len(feature.levels) for feature in features])
        self._levels = np.array([level for feature in features for level in range(len(feature.levels))])
        numbers = np.ma.masked_invalid(training[:, self._numbers])
        self._centre, spread = numbers.mean(axis=0).filled(0), numbers.std(axis=0).filled(0)
        self._spread = np.where(spread > 0, spread, np.inf)

    def __call__(self, values: Floats) -> NDArray[np.float32]:
        numbers = np.nan_to_num((values[:, self._numbers] - self._centre) / self._spread)
        parts = numbers, values[:, self._columns] == self._levels, np.isnan(values[:, self._gaps])
        return np.hstack(parts, dtype=np.float32)


def compare(cohort: Cohort, held_out: HeldOut, judged: Predictions, random: np.random.Generator) -> Data:
    """Each difference is ours minus the regression's, paired by row."""
    theirs, sampled_to = predict(cohort, held_out, random)
    outcomes, patients = judged.outcomes, judged.patients
    expected = metrics.ranks(theirs @ np.arange(theirs.shape[1]))
    pairs = {
        "orc": [metrics.concordance(places, outcomes) for places in (judged.ranks, expected)],
        "skill": [metrics.skill(p, outcomes) for p in (judged.probabilities, theirs)],
        "log_loss": [metrics.log_loss(p, outcomes) for p in (judged.probabilities, theirs)],
    }
    bounds = {"orc": (0, 1), "skill": (-np.inf, 100), "log_loss": (0, np.inf)}
    return {
        "figures": {key: other.interval(patients, *bounds[key]) for key, (_, other) in pairs.items()},
        "difference": {key: (ours - other).interval(patients) for key, (ours, other) in pairs.items()},
        "sampled_to": sampled_to,
    }


def predict(cohort: Cohort, held_out: HeldOut, random: np.random.Generator) -> tuple[Floats, int | None]:
    """The regression's probabilities for the held-out rows, and the size of its sample if it needed one."""
    width = sum(max(len(feature.levels), 1) + (feature.missing_share > 0) for feature in cohort.features)
    most_rows, sampled_to = MOST_CELLS // width, None
    probabilities = np.zeros(held_out.probabilities.shape)
    for fold in np.unique(held_out.folds):
        tested = np.flatnonzero(held_out.folds == fold)
        training: Integers = np.delete(np.arange(len(cohort.outcomes)), held_out.rows[tested])
        if len(training) > most_rows:
            training, sampled_to = random.choice(training, most_rows, replace=False), most_rows
        values, outcomes = cohort.values[training], cohort.outcomes[training]
        if np.ptp(outcomes) == 0:
            probabilities[tested, outcomes[0]] = 1
            continue
        design = Design(cohort.features, values)
        # Separable data stop at the limit of steps, long after the predictions have settled.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(max_iter=200, tol=3e-4).fit(design(values), outcomes)
        for block in np.array_split(tested, len(tested) // most_rows + 1):
            rows = design(cohort.values[held_out.rows[block]])
            probabilities[np.ix_(block, model.classes_)] = model.predict_proba(rows)
    return probabilities, sampled_to
