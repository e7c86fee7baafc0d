"""`sevscore monitor` on a store of a million records: its wall time, CPU time and peak memory.

    python benchmarks/monitor.py [--records N] [--scores-per-stay N] [--audit FILE_OR_URL]

The demo model scores random patients. Stays begin evenly over a year, and every one has an outcome. The command is
a process of its own, so the figures include Python's start-up. A store that `--audit` names must be empty.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sevscore import Scorer
from sevscore.errors import Refused
from sevscore.store.entries import Entry, Outcome
from sevscore.store.store import open_store

MODEL = Path(__file__).parents[1] / "models/pathogen-a"
HOUR, YEAR = 3600, 365 * 86_400
STAYS_PER_COMMIT = 2000


def sevscore(*words):
    return subprocess.run(
        [sys.executable, "-m", "sevscore", *map(str, words)], check=True, stdout=subprocess.PIPE
    ).stdout


def scored_patients(scorer, random):
    """Patients whose features are drawn from training's ranges, with their answers."""
    features = scorer.sidecar.features
    low, high = np.array([feature.training_range or (0, len(feature.choices)) for feature in features], float).T
    values = random.uniform(low, high, (50_000, len(features)))
    patients = [{f.name: f.decode(x) for f, x in zip(features, row, strict=True)} for row in values.tolist()]
    pairs = zip(patients, scorer.score_many(patients), strict=True)
    return [(patient, answer) for patient, answer in pairs if not isinstance(answer, Refused)]


def fill(audit, stays, scores_per_stay):
    scorer, random = Scorer.load(MODEL), np.random.default_rng(0)
    pool, first_day = scored_patients(scorer, random), time.time() - 2 * YEAR
    with open_store(audit, create=True) as store:
        for first in range(0, stays, STAYS_PER_COMMIT):
            entries, outcomes = [], []
            for stay in range(first, min(first + STAYS_PER_COMMIT, stays)):
                key, start = f"stay-{stay:09}", first_day + YEAR * stay / stays
                course = [pool[place] for place in random.integers(len(pool), size=scores_per_stay)]
                for turn, (features, answer) in enumerate(course):
                    origin = f"{stay:024x}{turn:08x}", None, "/score", scorer.name, scorer.version, None
                    entries.append(Entry(*origin, features, answer, start + 2 * HOUR * turn, key))
                chances = np.array([*course[0][1]["probabilities"].values()])
                outcome = scorer.sidecar.categories[random.multinomial(1, chances / chances.sum()).argmax()]
                outcomes.append(Outcome(key, outcome, start + 2 * HOUR * scores_per_stay))
            store.add(entries, first_day)
            store.add_outcomes(outcomes)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--scores-per-stay", type=int, default=20)
    parser.add_argument("--audit", help="the store to fill; a temporary SQLite file by default")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        audit = options.audit or Path(folder, "audit.db")
        fill(audit, options.records // options.scores_per_stay, options.scores_per_stay)
        started = time.perf_counter()
        stays = json.loads(sevscore("monitor", audit, MODEL, "--json"))["stays"]
        seconds, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{stays['records']:,} records of {stays['closed']:,} stays: {seconds:.1f} s, "
        f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1024:,.0f} MB"
    )


if __name__ == "__main__":
    main()
