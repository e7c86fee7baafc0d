"""Simulated patients of the handmade model, whose probabilities are therefore the true ones."""

import numpy as np

from sevscore.scoring.assessment import categorise
from sevscore_training.cohort import Cohort, HeldOut


def draw_outcomes(probabilities, random):
    return (random.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)


def simulate(scorer, rows=1500, seed=0, **fields):
    random, sidecar = np.random.default_rng(seed), scorer.sidecar
    columns = []
    for feature in sidecar.features:
        if feature.training_range:
            column = random.uniform(*feature.training_range, rows)
        else:
            column = random.integers(len(feature.choices), size=rows)
        columns.append(np.where(random.random(rows) < feature.missing_share, np.nan, column))
    values = np.column_stack(columns)
    made = {
        "values": values,
        "outcomes": draw_outcomes(scorer.graph.run(values)[1], random),
        "patients": np.arange(rows),
    }
    return Cohort(sidecar.features, sidecar.categories, sidecar.outcome, **made | fields)


def held_out(cohort, scorer):
    scores, probabilities = scorer.graph.run(cohort.values)
    assigned = categorise(scores, np.array(scorer.sidecar.thresholds))
    return HeldOut(np.arange(len(scores)), scores, probabilities, assigned, cohort.patients % 3, "three folds")
