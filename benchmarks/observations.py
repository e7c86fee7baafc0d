"""Timed observations on the PhysioNet 2012 stays: training, refusals, summaries against pandas, growth and a request.

python benchmarks/observations.py FOLDER [--model DIR]

FOLDER holds stays.csv and observations.csv.gz. With --model, only the speeds of scoring are measured.
"""

import argparse
import http.client
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

from sevscore import Scorer
from sevscore.tables.options import AS_IT_COMES, Timing
from sevscore.tables.read.opening import open_table
from sevscore.tables.timeline import Timeline
from tables import measure

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from server import serve

TRAINING = "--layout Time,Parameter,Value --id RecordID --at scored_at --outcome outcome --order survived,died"


def train(stays: Path, observations: Path, out: Path) -> tuple[float, float, float]:
    options = [*TRAINING.split(), "--ignore", "saps,sofa", "--out", out]
    quiet = ["sh", "-c", '"$@" >/dev/null', "-"]
    return measure(*quiet, sys.executable, "-m", "sevscore", "train", stays, "--observations", observations, *options)


def ours(model: Scorer, stays: Path, observations: Path) -> np.ndarray:
    with open_table(stays, AS_IT_COMES, []) as table:
        timeline = Timeline.open(model, table, Timing(observations=observations), AS_IT_COMES, None)
        parts = []
        for chunk in timeline.table.chunks():
            parts.append(np.full((len(chunk.cells), len(model.typical)), np.nan))
            timeline.complete(chunk.cells, parts[-1])
    return np.vstack(parts)


def in_pandas(model: Scorer, stays: Path, observations: Path) -> np.ndarray:
    """The same summaries, by a group-by for each window. Names are categories, and each time is read once."""

    def hours(times: pd.Series) -> pd.Series:
        return times.map(lambda text: int(text[:-3]) + int(text[-2:]) / 60).astype(float)

    rows = pd.read_csv(stays, dtype={"scored_at": "category"}).set_index("RecordID")
    long = pd.read_csv(observations, dtype={"Time": "category", "Parameter": "category"}, keep_default_na=False)
    long["age"] = long.RecordID.map(hours(rows.scored_at)) - hours(long.Time)

    def of_each(fact: str, end: int) -> pd.Series:
        ends = {each.name: (getattr(each, fact) or (-np.inf, np.inf))[end] for each in model.subjects}
        return long.Parameter.map(ends).astype(float)

    long["below"] = (of_each("normal", 0) - long.Value).clip(lower=0)
    long["above"] = (long.Value - of_each("normal", 1)).clip(lower=0)
    long = long[(long.age >= 0) & long.Value.between(of_each("limits", 0), of_each("limits", 1))]
    long = long.drop_duplicates(["RecordID", "Time", "Parameter", "Value"]).sort_values(
        ["age", "Value"], ascending=[False, True]
    )
    takes = {"latest": "last", "first": "first", "least": "min", "most": "max", "mean": "mean"}
    wanted = {take: ("Value", how) for take, how in takes.items()} | {
        side: (side, "mean") for side in ("below", "above")
    }
    summaries, windows = [feature.summary for feature in model.sidecar.features], {}
    for window in {summary.hours for summary in summaries}:
        names = {summary.of for summary in summaries if summary.hours == window}
        inside = long[(long.age <= (window or np.inf)) & long.Parameter.isin(names)]
        found = inside.groupby(["RecordID", "Parameter"], observed=True).agg(**wanted)
        windows[window] = found.assign(change=found.latest - found["first"]).unstack().reindex(rows.index)
    return np.column_stack([windows[summary.hours][summary.take, summary.of] for summary in summaries])


def timed(function, *arguments, repeats: int = 3) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*arguments)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def time_a_request(folder: Path, observations: pl.DataFrame) -> float:
    stay = observations["RecordID"].value_counts().filter(pl.col("count") >= 500)["RecordID"].min()
    rows = observations.filter(RecordID=stay).head(500).iter_rows()
    body = json.dumps({"time": "48:00", "observations": [{"name": n, "time": t, "value": v} for _, t, n, v in rows]})
    with serve(folder) as server:
        connection = http.client.HTTPConnection("127.0.0.1", server.port)

        def post() -> None:
            connection.request("POST", "/score", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            assert response.status == 200, response.read()
            response.read()

        return timed(post, repeats=500)


def main(data: Path, folder: Path | None, work: Path) -> None:
    packed, stays = data / "observations.csv.gz", pl.read_csv(data / "stays.csv")
    observations = pl.read_csv(packed, schema_overrides={"Value": pl.Float64})
    if not folder:
        seconds, _, megabytes = train(data / "stays.csv", packed, folder := work / "all")
        auc = Scorer.load(folder).sidecar.metrics["overall"]["orc"]["value"]
        print(f"train: {seconds:.0f} s, {megabytes:.0f} MB; cross-validated AUC {auc:.4f}", flush=True)
        held_out = np.arange(len(stays)) % 4 == 0
        stays.filter(~held_out).write_csv(work / "some.csv")
        train(work / "some.csv", packed, work / "some")
        scored = Scorer.load(work / "some").score_table(stays.filter(held_out), observations=observations)
        print(f"refused: {scored['error'].count()} of {len(scored)} held-out stays", flush=True)

    model, files = Scorer.load(folder), {}
    for copies in (1, 10):
        files[copies] = work / f"stays-{copies}.csv", work / f"observations-{copies}.csv"
        for table, path in zip((stays, observations), files[copies], strict=True):
            pl.concat(table.with_columns(pl.col("RecordID") + copy * 10**6) for copy in range(copies)).write_csv(path)
    numbers = [feature.kind == "number" for feature in model.sidecar.features]
    agree = np.isclose(ours(model, *files[1]), in_pandas(model, *files[1]), equal_nan=True)[:, numbers].mean()
    # Taking turns gives both the same share of a machine's slow spells.
    turns = [[timed(way, model, *files[1], repeats=1) for way in (ours, in_pandas)] for _ in range(9)]
    (one, peer), ten = np.median(turns, axis=0), timed(ours, model, *files[10])
    print(f"files to features: {one:.2f} s; pandas {peer:.2f} s, or {peer / one:.1f} times that; {agree:.2%} agree")
    print(f"ten times the observations: {ten:.2f} s, or {ten / one:.1f} times as long")
    print(f"POST /score with 500 observations: {1000 * time_a_request(folder, observations):.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as work:
        main(arguments.data, arguments.model, Path(work))
