"""Default models of real cohorts against a script of pandas and LightGBM, each timed as a whole process.

SEVSCORE_PUBLIC_DATA=... python benchmarks/real_models.py [--models FOLDER] [COHORT ...]

Patients are drawn from the cohort with replacement. FOLDER keeps the trained models from one run to the next.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import pandas as pd
import polars as pl

from sevscore import Scorer
from tables import measure

COHORTS = Path(os.environ["SEVSCORE_PUBLIC_DATA"], "data", "cohorts")
SEVSCORE = sys.executable, "-m", "sevscore"
CASES = {
    "A million rows, CSV to CSV": (1_000_000, "scored.csv", []),
    "Contributions for 20,000 rows": (20_000, "scored.csv", ["--explain"]),
    "100,000 rows to xlsx": (100_000, "scored.xlsx", []),
}
# The peer has 100 trees on all cores, and checks no input.
PEER = """
import sys, lightgbm, numpy as np, pandas as pd
booster, source, target, *explain = sys.argv[1:]
booster, table = lightgbm.Booster(model_file=booster), pd.read_csv(source)
x = table.drop(columns="id")
x = x.astype(dict.fromkeys(x.select_dtypes(exclude=["number", "bool"]), "category"))
scored = table[["id"]].assign(score=booster.predict(x))
cuts = np.array([0.5, 1.5])
scored["category"] = np.array(["low", "middle", "high"])[cuts.searchsorted(scored.score)]
scored["distance_to_threshold"] = abs(scored.score.to_numpy()[:, None] - cuts).min(axis=1)
if explain:
    scored[[*x.columns, "reference"]] = booster.predict(x, pred_contrib=True)
scored.to_excel(target, index=False) if target.endswith("xlsx") else scored.to_csv(target, index=False)
"""


def compare(name: str, models: Path, work: Path) -> None:
    order, cohort = json.loads((COHORTS / "cohorts.json").read_text())[name]["order"], COHORTS / f"{name}.csv"
    if not (models / name).exists():
        options = "--outcome", "outcome", "--order", ",".join(order), "--ignore", "fold", "--out", models / name
        subprocess.run([*SEVSCORE, "train", cohort, *options], check=True, capture_output=True)
    x = pd.read_csv(cohort).drop(columns="fold")
    y = x.pop("outcome").map(order.index)
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude=["number", "bool"]), "category"))
    lightgbm.train({"verbose": -1}, lightgbm.Dataset(x, y), 100).save_model(work / "peer.txt")
    patients = pl.read_csv(cohort, infer_schema=False).drop("fold", "outcome")
    patients = patients.filter(Scorer.load(models / name).score_table(patients)["error"].is_null())
    for case, (rows, out, options) in CASES.items():
        patients.sample(rows, with_replacement=True, seed=0).with_row_index("id").write_csv(work / "patients.csv")
        ours, _, megabytes = measure(
            *SEVSCORE, "score", models / name, work / "patients.csv", "--out", work / out, *options
        )
        peer, *_ = measure(sys.executable, "-c", PEER, work / "peer.txt", work / "patients.csv", work / out, *options)
        print(f"| `{name}` | {case} | {ours:.1f} | {megabytes:.0f} | {peer:.1f} | {peer / ours:.2f}× |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cohorts", nargs="*", default=["covid_mexico", "stroke_ist", "support2"])
    parser.add_argument("--models", type=Path)
    arguments = parser.parse_args()
    print(
        "| Cohort | Case | Seconds | Peak MB | Peer's seconds | Speed against the peer |\n|---|---|---:|---:|---:|---:|"
    )
    with TemporaryDirectory() as work:
        for cohort in arguments.cohorts:
            compare(cohort, arguments.models or Path(work), Path(work))
