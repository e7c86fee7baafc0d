"""Recorded answers, in the form in which `evidence` judges a model."""

import numpy as np
import polars as pl

from sevscore import Scorer
from sevscore.arrays import Floats
from sevscore.store.monitoring import Served
from sevscore_training.cohort import Cohort, HeldOut
from sevscore_training.evidence import rival_folds


def as_cohort(served: Served, closed: pl.DataFrame, scorer: Scorer, left_out: dict[str, int]) -> tuple[Cohort, HeldOut]:
    """The features that were sent and the answers that were given, for one record of each closed stay."""
    sidecar, rows = scorer.sidecar, np.arange(len(closed))
    values = [scorer.reader.read_many(page)[0] for page in served.features(closed["number"].to_list())]
    cohort = Cohort(
        sidecar.features,
        sidecar.categories,
        sidecar.outcome,
        scorer.rules.without_missing_codes(np.vstack(values)),
        closed["outcome"].to_numpy(),
        rows,
        left_out=left_out,
        leaking=sidecar.metrics.get("cohort", {}).get("leaking", []),
    )
    held_out = HeldOut(
        rows=rows,
        scores=closed["score"].to_numpy(),
        probabilities=stated_probabilities(served, closed["number"], sidecar.categories),
        assigned=closed["assigned"].to_numpy(),
        folds=rival_folds(rows, np.random.default_rng(0)),
        method="the first answer that was served in each stay",
    )
    return cohort, held_out


def stated_probabilities(served: Served, numbers: pl.Series, categories: list[str]) -> Floats:
    """(answers, categories). NaN stands where an answer has no such category."""
    pages = served.probabilities(numbers.to_list())
    return np.vstack([np.array([[*map(chances.get, categories)] for chances in page], float) for page in pages])
