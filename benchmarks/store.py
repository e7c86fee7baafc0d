"""Time the store: /score with history, and look-ups among many records. Needs Linux, two cores and wrk.

    python benchmarks/store.py [--format-1 CHECKOUT] [--postgres URL] [--records 10000000] [--seconds 3] [--rounds 3]

CHECKOUT is a copy of a release that writes audit format 1. URL is that of an empty database, which is left filled.
Ten million records take about 8 GB in each store.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import httpx
from serving import CLIENT_CORE, Load, as_json, made_up, running, show
from sqlalchemy import BigInteger, Text, cast, false, func, insert, literal, select

from sevscore import Scorer
from sevscore.artifact.folder import demo_folder
from sevscore.store.schema import records, stays
from sevscore.store.store import open_store

BEDS, BEDS_PER_WARD, SCORES_PER_STAY, SECONDS_BETWEEN_SCORES = 1000, 50, 36, 7200
RECORDS_PER_INSERT = 500_000
LOOK_UPS = 100
# Each request is for the next bed. Format 1 knows no `patient`, so there the key is the id.
SCRIPT = """
local number = 0
request = function()
  number = number + 1
  local bed = number %% %d
  return wrk.format("POST", "/score", nil, string.format([[%s]], bed, bed %% %d))
end
"""
WITH_HISTORY = '{"patient": "stay-%%d", "ward": "ward-%%d", "features": %s}'
WITHOUT_HISTORY = '{"id": "stay-%%d on ward-%%d", "features": %s}'


def serve_command(audit, checkout=None):
    command = [sys.executable, "-m", "sevscore", "serve", "--audit", audit]
    if checkout:
        command = ["env", f"PYTHONPATH={checkout / 'app'}", *command, checkout / "models" / "pathogen-a"]
    return [*command, "--port"]


def requests_a_second(command, probe, body, seconds):
    with running(command, probe) as server, tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "beds.lua")
        script.write_text(SCRIPT % (BEDS, body, BEDS // BEDS_PER_WARD))
        load = ["taskset", "-c", str(CLIENT_CORE), "wrk", "-t1", "-c32", f"-d{seconds}", f"-s{script}", server.url]
        report = subprocess.run(load, capture_output=True, text=True, check=True).stdout
    if "Non-2xx" in report or "Socket errors" in report:
        sys.exit(f"Requests failed:\n{report}")
    return float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1])


def compare_scoring(options, folder, probe, features):
    """The servers take turns, and each round has new files."""
    rates = {}
    for turn in range(options.rounds):
        runs = {"SQLite, with history": (serve_command(folder / f"history-{turn}.db"), WITH_HISTORY)}
        if options.format_1:
            runs["Format 1"] = serve_command(folder / f"old-{turn}.db", options.format_1), WITHOUT_HISTORY
        if options.postgres:
            runs["PostgreSQL, with history"] = serve_command(options.postgres), WITH_HISTORY
        for title, (command, body) in runs.items():
            rate = requests_a_second(command, probe, body % json.dumps(features), options.seconds)
            rates.setdefault(title, []).append(rate)
    old = median(rates["Format 1"]) if options.format_1 else None
    rows = [[title, f"{median(r):,.0f}", f"{median(r) / old:.2f}×" if old else ""] for title, r in rates.items()]
    show(["/score, 32 connections", "Requests a second", "Against format 1"], rows)


def fill(audit, count, scorer, features):
    """A hospital whose beds are each scored every two hours, so that a patient's records lie far apart."""
    answer, now = scorer.score(features), time.time()
    del answer["model"]
    with open_store(audit, create=True) as store:
        for start in range(0, count, RECORDS_PER_INSERT):
            numbers = select(cast(literal(start), BigInteger).label("n")).cte(recursive=True)
            last = min(start + RECORDS_PER_INSERT, count) - 1
            numbers = numbers.union_all(select(numbers.c.n + 1).where(numbers.c.n < last))
            bed, rounds_ago = numbers.c.n % BEDS, (count - 1 - numbers.c.n) // BEDS
            when = now - rounds_ago * SECONDS_BETWEEN_SCORES - bed
            same = {"request_id": "made-up", "route": "/score", "model": scorer.name, "version": scorer.version}
            same |= {"score": answer["score"], "category": answer["category"]}
            same |= {"features": json.dumps(features), "answer": json.dumps(answer)}
            columns = {name: literal(value) for name, value in same.items()}
            columns |= {"recorded": when, "time": when, "shadow": false()}
            columns["patient"] = "made-up-" + cast(rounds_ago // SCORES_PER_STAY * BEDS + bed, Text)
            columns["ward"] = "made-up-" + cast(bed // BEDS_PER_WARD, Text)
            with store.database.writing() as connection:
                connection.execute(insert(records).from_select([*columns], select(*columns.values())))
        latest = func.max(records.c.time)
        each = select(records.c.patient, latest, func.max(records.c.ward), latest).group_by(records.c.patient)
        each = each.where(records.c.request_id == "made-up", records.c.patient.is_not(None))
        with store.database.writing() as connection:
            connection.execute(insert(stays).from_select(["patient", "time", "ward", "ward_time"], each))
            if store.database.engine.name == "postgresql":
                connection.exec_driver_sql("ANALYZE")  # The server would have done so by itself, in time.


def milliseconds(client, path, bodies, field, expected):
    taken = []
    for body in bodies:
        began = time.perf_counter()
        response = client.post(path, json=body)
        taken.append((time.perf_counter() - began) * 1000)
        if len(response.raise_for_status().json()[field]) != expected:
            sys.exit(f"{path} did not give {expected} {field}.")
    return f"{median(taken):.1f} ({quantiles(taken, n=20)[-1]:.1f})"


def time_look_ups(audit, count, probe):
    whole_stays = count // (BEDS * SCORES_PER_STAY) * BEDS
    patients = [{"patient": f"made-up-{whole_stays * place // LOOK_UPS}"} for place in range(LOOK_UPS)]
    wards = [{"ward": f"made-up-{place % (BEDS // BEDS_PER_WARD)}"} for place in range(LOOK_UPS)]
    with running(serve_command(audit), probe) as server, httpx.Client(base_url=server.url, trust_env=False) as client:
        return [
            milliseconds(client, "/history", patients, "scores", SCORES_PER_STAY),
            milliseconds(client, "/ward", wards, "patients", BEDS_PER_WARD),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--format-1", type=Path)
    parser.add_argument("--postgres")
    parser.add_argument("--records", type=int, default=10_000_000, help="0 leaves the look-ups out")
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    scorer = Scorer.load(demo_folder())
    (patient,) = made_up(scorer, 1)[1]
    probe, features = Load("/score", as_json(patient)), patient["features"]
    with tempfile.TemporaryDirectory() as folder:
        compare_scoring(options, Path(folder), probe, features)
        rows = []
        for title, audit in {"SQLite": Path(folder, "large.db"), "PostgreSQL": options.postgres}.items():
            if audit and options.records:
                fill(audit, options.records, scorer, features)
                rows.append([title, *time_look_ups(audit, options.records, probe)])
        show([f"Among {options.records:,} records: median ms (95th percentile)", "/history", "/ward"], rows)


if __name__ == "__main__":
    main()
