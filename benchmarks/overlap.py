"""How often the sketch of training patients gives a false alarm, and how often it notices an overlap.

python benchmarks/overlap.py COHORT.csv ...

Each file has the columns `outcome` and `fold`. Each fold in turn stands for new patients, and the rest for training.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from sevscore.arrays import Floats
from sevscore.artifact.sidecar import Outcome
from sevscore_training.cohort import Cohort
from sevscore_training.evidence.overlap import sketch, sketched_share

DRAWS = 4


def cohort_of(values: Floats) -> Cohort:
    """The sketch reads only the values and the patients."""
    return Cohort([], [], Outcome(column="outcome"), values, np.zeros(len(values), np.intp), np.arange(len(values)))


def trials(training: Floats, new: Floats, outcomes: Floats) -> Iterator[tuple[str, Floats]]:
    """Files to test, each with its kind. New patients of one outcome stand for a site with another case mix."""
    shuffled = np.random.default_rng(0).permutation
    yield "new", new
    for outcome in np.unique(outcomes):
        yield "new", new[outcomes == outcome]
    for _ in range(DRAWS):
        for rows in 100, 300:
            yield "new", shuffled(new)[:rows]
        for rows in 100, 200, 1000:
            yield f"{rows} of training", shuffled(training)[:rows]
        half = min(len(new), 500)
        yield "half and half", np.vstack([shuffled(training)[:half], shuffled(new)[:half]])
    yield "training and new", np.vstack([training, new])


def measure(path: Path) -> str:
    table = pl.read_csv(path, infer_schema_length=None).with_columns(pl.col(pl.String).rank("dense")).cast(pl.Float64)
    values, outcomes, folds = table.drop("outcome", "fold").to_numpy(), table["outcome"].to_numpy(), table["fold"]
    alarms = defaultdict(list)
    for fold in folds.unique().sort():
        new = (folds == fold).to_numpy()
        stored = sketch(cohort_of(values[~new]))
        for kind, rows in trials(values[~new], values[new], outcomes[new]):
            alarms[kind].append(sketched_share(stored, cohort_of(rows)) > 0)
    return "; ".join(f"{kind}: {sum(found)} of {len(found)}" for kind, found in alarms.items())


if __name__ == "__main__":
    for file in map(Path, sys.argv[1:]):
        print(f"{file.stem}: {measure(file)}")
