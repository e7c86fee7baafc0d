"""Time `sevscore score` as a whole process: against a pandas and ONNX Runtime script, and as tables grow.

python benchmarks/tables.py [--quick]
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from sevscore import Scorer
from sevscore.artifact.folder import demo_folder
from sevscore.artifact.sidecar import Feature

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from handmade import write_model

PEER = Path(__file__).with_name("tables_peer.py")
PART = 100_000
# A child's peak memory starts at its parent's, so each command is started from a small process.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def write_patients(model: Path, rows: int, path: Path, **dialect) -> Path:
    """Random patients inside the model's training range, with an id."""
    features, random = Scorer.load(model).sidecar.features, np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, PART):
            count = min(PART, rows - start)
            columns = {
                feature.name: random.uniform(feature.training_range[0] + 0.01, feature.training_range[1] - 0.01, count)
                if feature.training_range
                else random.choice(feature.choices, count)
                for feature in features
            }
            frame = pl.DataFrame({"id": np.arange(start, start + count), **columns})
            frame.write_csv(file, include_header=start == 0, float_precision=2, **dialect)
    return path


def measure(*command, repeats: int = 1) -> tuple[float, float, float]:
    """The median run's seconds, CPU seconds and peak megabytes."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-Sc", LAUNCHER, *map(str, command)], check=True, stdout=subprocess.PIPE)
        cpu, kilobytes = map(float, done.stdout.split())
        runs.append((time.perf_counter() - start, cpu, kilobytes / 1024))
    return sorted(runs)[repeats // 2]


def report(case: str, seconds: float, cpu: float, megabytes: float) -> None:
    print(f"| {case} | {seconds:.2f} | {cpu:.2f} | {megabytes:.0f} |", flush=True)


def main(folder: Path, quick: bool) -> None:
    demo, table, out = demo_folder(), folder / "patients.csv", folder / "scored.csv"

    def score(case: str, model: Path, *options, source: Path = table, target: Path = out, repeats: int = 1) -> float:
        command = sys.executable, "-m", "sevscore", "score", model, source, "--out", target, *options
        figures = measure(*command, repeats=repeats)
        report(case, *figures)
        return figures[0]

    print(f"| Case ({len(os.sched_getaffinity(0))} cores) | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
    write_patients(demo, 20, table)
    score("20 rows", demo, repeats=5)
    write_patients(demo, 1_000_000, table)
    ours = score("1 million rows", demo, repeats=3)
    peer = measure(sys.executable, PEER, demo, table, folder / "peer.csv", repeats=1 if quick else 3)
    report("1 million rows, pandas and ONNX Runtime", *peer)
    theirs, own = (pl.read_csv(path) for path in (folder / "peer.csv", out))
    assert np.allclose(theirs["score"], own["score"], atol=1e-6), "the two do not give the same scores"
    write_patients(demo, 1_000_000, table, separator=";", decimal_comma=True)
    score("1 million rows, semicolons and decimal commas", demo)
    if not quick:
        write_patients(demo, 10_000_000, table)
        score("10 million rows", demo)
        score("10 million rows, `--sort`", demo, "--sort")
        parquet = folder / "patients.parquet"
        pl.scan_csv(table).sink_parquet(parquet)
        score("10 million rows, Parquet in and out", demo, source=parquet, target=folder / "scored.parquet")
    for count in (20, 200):
        number = {"kind": "number", "limits": (0, 100), "training_range": (0, 100), "typical": 50}
        features = [Feature(name=f"x{index}", **number) for index in range(count)]
        wide = write_model(folder / "wide", features=features, weights=[0.03 / count**0.5] * count)
        write_patients(wide, 300_000, table)
        score(f"300,000 rows, {count} features, linear", wide)
    print(f"\nOn a million rows, sevscore is {peer[0] / ours:.1f} times as fast as the pandas script.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch), "--quick" in sys.argv)
