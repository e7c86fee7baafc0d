"""The linear fit against statsmodels' OrderedModel, and the default `sevscore train` on large cohorts.

    SEVSCORE_PUBLIC_DATA=... python benchmarks/training_speed.py [--wide]

--wide adds a million rows of 200 features and 10 categories, which needs 2 GB of disk.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from accuracy import public_cohorts, read, statsmodels, timed
from threadpoolctl import threadpool_limits

from sevscore.tables.write.formats import write_table
from sevscore_training.config import Config
from sevscore_training.intake import read_cohort
from sevscore_training.model.fitting import fit
from sevscore_training.model.folds import Folds
from sevscore_training.model.members import Members

SEVSCORE = [sys.executable, "-m", "sevscore"]
BLOCK = 50_000


def linear_fits():
    """Ours includes imputation, scaling, the choice of shrinkage and the intervals; theirs is the bare fit."""
    folder, cohorts = public_cohorts()
    print("| Linear fit, CPU time | sevscore | statsmodels | Ratio |\n|---|---:|---:|---:|")
    for name in ("covid_mexico", "stroke_ist"):
        order = cohorts[name]["order"]
        cohort = read_cohort(folder / f"{name}.csv", Config(outcome="outcome", order=order, ignore=["fold"]))
        table, outcomes, _ = read(folder, name, order)
        with threadpool_limits(1):
            _, ours = timed(lambda cohort=cohort: fit(Members(cohort, Folds.of(cohort, 0, 0), 0), "linear"))
            _, theirs = statsmodels(table, outcomes, table)
        print(f"| `{name}` | {ours:.3f} s | {theirs:.1f} s | {theirs / ours:.0f}× |", flush=True)


def write_pathogen_a(rows, file):
    subprocess.run([*SEVSCORE, "simulate", "--rows", str(rows), "--out", file], check=True)
    return "home,hospital,died"


def write_wide(rows, file):
    """200 numbers, a tenth of them partly missing, with bends and interactions behind 10 categories."""
    random = np.random.default_rng(0)
    weights = random.normal(size=200) / np.arange(1, 201)

    def block():
        x = random.normal(size=(BLOCK, 200)).round(2)
        risk = x @ weights + np.abs(x[:, 0]) + x[:, 1] * x[:, 2] + random.logistic(size=BLOCK) / 2
        x[:, ::10] = np.where(random.random((BLOCK, 20)) < 0.1, np.nan, x[:, ::10])
        return pl.DataFrame(x, nan_to_null=True).with_columns(outcome=np.linspace(-2, 4, 9).searchsorted(risk))

    write_table((block() for _ in range(rows // BLOCK)), file)
    return ",".join(map(str, range(10)))


def train(write, rows):
    """Seconds and peak gigabytes."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "cohort.csv")
        order = write(rows, file)
        options = ["--outcome", "outcome", "--order", order, "--out", Path(folder, "model")]
        start = time.perf_counter()
        process = subprocess.Popen(
            [*SEVSCORE, "train", file, *options], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        messages = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(messages)
        return time.perf_counter() - start, usage.ru_maxrss / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--wide", action="store_true")
    runs = [(write_pathogen_a, 100_000), (write_pathogen_a, 1_000_000), (write_wide, 100_000)]
    runs += [(write_wide, 1_000_000)] * parser.parse_args().wide
    linear_fits()
    print("\n| Default `train` | Rows | Time | Peak memory |\n|---|---:|---:|---:|")
    for write, rows in runs:
        seconds, gigabytes = train(write, rows)
        shape = "8 features, 3 categories" if write is write_pathogen_a else "200 features, 10 categories"
        print(f"| {shape} | {rows:,} | {seconds:.0f} s | {gigabytes:.1f} GB |", flush=True)


if __name__ == "__main__":
    main()
