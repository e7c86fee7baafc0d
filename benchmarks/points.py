"""`sevscore train --encoder points` against the default, on public cohorts: skill, and CPU seconds on one core.

    SEVSCORE_PUBLIC_DATA=... python benchmarks/points.py [--only COHORT,...] [--no-default]

The test patients are those of accuracy.py. The time covers reading the frame, the fit, its validation, the report and
the card, but not Python's start-up.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from accuracy import measure, public_cohorts, read, timed

from sevscore_training import SeverityClassifier

COHORTS = "heart_attack_gusto,covid_mexico,stroke_ist,support2,triage_ktas"


def sevscore(train, outcomes, test, encoder="auto"):
    order = np.unique(outcomes).tolist()
    model = SeverityClassifier(order=order, encoder=encoder)
    with TemporaryDirectory() as folder:
        _, seconds = timed(lambda: model.fit(train, outcomes).save(Path(folder, "model")))
    probabilities = model.score_table(test)[[f"p_{label}" for label in order]].to_numpy(float, na_value=np.nan)
    # A refused patient counts as the category shares.
    return np.where(np.isnan(probabilities), np.bincount(outcomes) / len(outcomes), probabilities), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default=COHORTS, help="cohorts, separated by commas")
    parser.add_argument("--no-default", action="store_true", help="train only the card, which is much quicker")
    options = parser.parse_args()
    folder, cohorts = public_cohorts()
    print("| Cohort | Card's skill | CPU time | Default's skill | Share |\n|---|---:|---:|---:|---:|")
    for name in options.only.split(","):
        cohort = read(folder, name, cohorts[name]["order"])
        skill, seconds = measure(partial(sevscore, encoder="points"), *cohort)
        compared = "|"
        if not options.no_default:
            default, _ = measure(sevscore, *cohort)
            compared = f"{default:.2f} | {skill / default:.0%}"
        print(f"| `{name}` | {skill:.2f} | {seconds:.1f} s | {compared} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
