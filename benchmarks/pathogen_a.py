"""Each encoder, and LightGBM, on Pathogen A: accuracy and order inside a category on fresh patients.

python benchmarks/pathogen_a.py
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from lightgbm import LGBMClassifier

from sevscore import Scorer
from sevscore_training.pipeline import train
from sevscore_training.studies.simulate import nearness, order_inside, simulate

RUNS = [("linear", 100_000), ("additive", 100_000), ("auto", 5000), ("auto", 20_000), ("auto", 100_000)]


def ours(encoder, cohort, values):
    with TemporaryDirectory() as folder:
        train(cohort, Path(folder), encoder=encoder)
        assessed, _ = Scorer.load(folder).score_matrix(values)
    return assessed.score, assessed.category


def lightgbm(cohort, values):
    """Its score is the expected category."""
    model = LGBMClassifier(n_estimators=500, n_jobs=1, random_state=0, verbose=-1).fit(cohort.values, cohort.outcomes)
    probabilities = model.predict_proba(values)
    return probabilities @ np.arange(3), probabilities.argmax(axis=1)


def main():
    fresh = simulate(50_000, seed=2)
    near = nearness(fresh.values)

    def show(name, rows, scores, categories):
        accuracy, order = np.mean(categories == fresh.outcomes), order_inside(scores, fresh.outcomes, near)
        print(f"| {name} | {rows:,} | {accuracy:.1%} | {order:.2f} |", flush=True)

    print("| Scorer | Training patients | Accuracy | Order inside |\n|---|---:|---:|---:|")
    for encoder, rows in RUNS:
        show(f"`{encoder}`", rows, *ours(encoder, simulate(rows, seed=1), fresh.values))
    show("LightGBM", 100_000, *lightgbm(simulate(100_000, seed=1), fresh.values))


if __name__ == "__main__":
    main()
