"""What one score costs: multinomial regression, which has a score for each category, on the same folds."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from sevscore.arrays import Floats, Integers
from sevscore_training.cohort import Cohort, HeldOut
from sevscore_training.evidence import metrics
from sevscore_training.evidence.design import Design, width
from sevscore_training.evidence.performance import Data, Predictions

MOST_CELLS = 20_000_000
"""A design matrix holds at most this many cells. Past it, the regression learns from a sample of the rows."""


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
    most_rows, sampled_to = MOST_CELLS // width(cohort.features), None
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
