"""Time the service beside textbook FastAPI and KServe. Needs Linux, two cores and wrk.

    python benchmarks/serving.py [--kserve PYTHON] [--model FOLDER] [--seconds 3] [--rounds 3]
    python benchmarks/serving.py --soak 1000000

Each server has the first core and wrk the last. PYTHON is that of an environment with kserve and onnxruntime.
"""

import argparse
import csv
import io
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import psutil

from sevscore import Scorer
from sevscore.artifact.folder import demo_folder

SERVER_CORE, *_, CLIENT_CORE = sorted(os.sched_getaffinity(0))
PEERS = Path(__file__).with_name("serving_peers.py")
WARD, BATCH, LARGE_BATCH = 30, 1000, 20_000
SCRIPT = 'wrk.method = "POST"\nwrk.body = io.open([[{}]], "rb"):read("*a")\n'
MILLISECONDS = {"us": 1e-3, "ms": 1, "s": 1e3}


@dataclass
class Load:
    path: str
    body: bytes = b""
    connections: int = 1
    patients: int = 1
    headers: tuple[str, ...] = ("Content-Type: application/json",)


@dataclass
class Server:
    url: str
    process: psutil.Process
    start_seconds: float

    @property
    def megabytes(self):
        return self.process.memory_info().rss / 1e6

    @property
    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])


@contextmanager
def running(command, probe):
    """`command` ends where the port goes. The server is ready once it has scored the probe's patient."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with httpx.Client(trust_env=False, headers={"content-type": "application/json"}) as client:
        began = time.perf_counter()
        process = psutil.Popen(
            ["taskset", "-c", str(SERVER_CORE), *map(str, command), str(port)], stderr=subprocess.DEVNULL
        )
        try:
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    client.post(url + probe.path, content=probe.body).raise_for_status()
                    break
                time.sleep(0.01)
            else:
                sys.exit(f"{command} did not start")
            yield Server(url, process, time.perf_counter() - began)
        finally:
            process.terminate()
            process.wait()


@contextmanager
def wrk(server, load, seconds):
    """Runs in the background. The function that it gives waits, and returns requests, their rate and the p99 in ms."""
    with tempfile.TemporaryDirectory() as folder:
        (body := Path(folder, "body")).write_bytes(load.body)
        (script := Path(folder, "post.lua")).write_text(SCRIPT.format(body) if load.body else "")
        command = ["wrk", "-t1", f"-c{load.connections}", f"-d{seconds}", "--latency", "--timeout=30", f"-s{script}"]
        command += [f"-H{header}" for header in load.headers]
        with subprocess.Popen([*command, server.url + load.path], stdout=subprocess.PIPE, text=True) as process:

            def result():
                report = process.communicate()[0]
                if process.returncode or "Non-2xx" in report or "Socket errors" in report:
                    sys.exit(f"Requests to {load.path} failed:\n{report}")
                p99, unit = re.search(r"99%\s+([\d.]+)(\w+)", report).groups()
                requests, rate = re.search(r"(\d+) requests in.*Requests/sec:\s+([\d.]+)", report, re.DOTALL).groups()
                return int(requests), float(rate), float(p99) * MILLISECONDS[unit]

            yield result


def measure(server, load, seconds):
    """Patients a second, and the server's microseconds of CPU a patient."""
    before = server.cpu_seconds
    with wrk(server, load, seconds) as result:
        requests, rate, _ = result()
    return rate * load.patients, (server.cpu_seconds - before) * 1e6 / requests / load.patients


def made_up(scorer, count):
    rng, features = np.random.default_rng(0), scorer.sidecar.features
    columns = [
        rng.uniform(*f.training_range, count).round(1).clip(*f.training_range)
        if f.kind == "number"
        else rng.integers(len(f.choices), size=count)
        for f in features
    ]
    values = np.column_stack(columns)
    named = [{f.name: f.decode(x) for f, x in zip(features, row, strict=True)} for row in values.tolist()]
    return values, [{"id": f"bed-{index}", "features": features} for index, features in enumerate(named)]


def as_json(content):
    return json.dumps(content).encode()


def compared_loads(single, batch):
    return {
        "/score, 1 connection": Load(*single),
        "/score, 32 connections": Load(*single, connections=32),
        "/score/batch, 1,000 patients": Load(*batch, patients=BATCH),
    }


def other_loads(scorer, values, patients):
    table = io.StringIO()
    rows = ([patient["id"], *patient["features"].values()] for patient in patients)
    csv.writer(table).writerows([["id", *patients[0]["features"]], *rows])
    count, infer = len(patients), f"/v2/models/{scorer.name}/infer"
    tensor = {"name": "features", "datatype": "FP64", "shape": values.shape}
    binary = {"inputs": [tensor | {"parameters": {"binary_data_size": values.nbytes}}]}
    head = as_json(binary | {"parameters": {"binary_data_output": True}})
    return {
        "JSON": Load("/score/batch", as_json({"patients": patients}), patients=count),
        "CSV": Load("/score/batch", table.getvalue().encode(), patients=count, headers=("Content-Type: text/csv",)),
        "v2 JSON": Load(infer, as_json({"inputs": [tensor | {"data": values.ravel().tolist()}]}), patients=count),
        "v2 binary": Load(
            infer, head + values.tobytes(), patients=count, headers=(f"Inference-Header-Content-Length: {len(head)}",)
        ),
    }


def show(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(row), "|")
    print(flush=True)


def compare(options, ours, patients):
    loads = compared_loads(("/score", as_json(patients[0])), ("/score/batch", as_json({"patients": patients})))
    contenders = {
        "sevscore": (ours, loads),
        "Textbook FastAPI": ([sys.executable, PEERS, "fastapi", options.model], loads),
    }
    if options.kserve:
        bodies = (("/v1/models/peer:predict", as_json({"instances": some})) for some in (patients[:1], patients))
        contenders["KServe"] = [options.kserve, PEERS, "kserve", options.model], compared_loads(*bodies)
    found = {name: {title: [] for title in loads} for name in contenders}
    starts, memory = {name: [] for name in contenders}, {}
    for _ in range(options.rounds):
        for name, (command, own) in contenders.items():
            with running(command, next(iter(own.values()))) as server:
                for title, load in own.items():
                    found[name][title].append(measure(server, load, options.seconds))
                starts[name].append(server.start_seconds)
                memory[name] = server.megabytes
    medians = {name: np.median([*results.values()], axis=1) for name, results in found.items()}
    rows = [
        [
            name,
            *(
                f"{rate:,.0f} ({rate / base:.1f}×; {cpu:.3g} µs)"
                for (rate, cpu), (base, _) in zip(figures, medians["Textbook FastAPI"], strict=True)
            ),
            f"{median(starts[name]):.2f}",
            f"{memory[name]:.0f}",
        ]
        for name, figures in medians.items()
    ]
    show(["Patients a second (against FastAPI; CPU a patient)", *loads, "Start, s", "Memory, MB"], rows)


def alone(options, ours, scorer, values, patients):
    single = Load("/score", as_json(patients[0]))
    sizes = {size: other_loads(scorer, values[:size], patients[:size]) for size in (1, BATCH, LARGE_BATCH)}
    with running(ours, single) as server:
        rows = []
        for kind, large in sizes[LARGE_BATCH].items():
            measure(server, sizes[1][kind], 1)  # The first table imports polars.
            rates = [measure(server, loads[kind], options.seconds)[0] for loads in sizes.values()]
            with ExitStack() as stack:
                beside = single, Load("/health/ready"), large
                results = [stack.enter_context(wrk(server, load, options.seconds)) for load in beside]
                delays = [result()[2] for result in results]
            rows.append([kind, *(f"{rate:,.0f}" for rate in rates), *(f"{delay:.1f}" for delay in delays[:2])])
        header = ["Patients a second, by body", *(f"{size:,} a request" for size in sizes)]
        show([*header, f"p99 of /score beside {LARGE_BATCH:,}, ms", "p99 of a probe, ms"], rows)
    rows = []
    with (
        tempfile.TemporaryDirectory() as folder,
        running([*ours[:-1], "--audit", Path(folder, "audit.db"), ours[-1]], single) as server,
    ):
        for count in 1, 32:
            rate, _ = measure(server, Load(single.path, single.body, count), options.seconds)
            rows.append([f"/score with --audit, {count} at a time", rate])
    show(["Route", "Requests a second"], [[title, f"{rate:,.0f}"] for title, rate in rows])


def explanations(options, ours, scorer, values, patients):
    table = other_loads(scorer, values[:WARD], patients[:WARD])["CSV"]
    loads = {
        "/explain": Load("/explain", as_json(patients[0])),
        f"A list of {WARD} with ?explain=true": Load("/score/batch?explain=true", table.body, headers=table.headers),
    }
    with running(ours, loads["/explain"]) as server:
        rows = []
        for title, load in loads.items():
            measure(server, load, 1)  # The first table imports polars.
            rows.append([title, f"{1000 / measure(server, load, options.seconds)[0]:.1f}"])
    show(["Route", "ms"], rows)


def soak(requests, ours, patient):
    single, done, rows = Load("/score", as_json(patient), connections=32), 0, []
    with running(ours, single) as server:
        for fifth in range(1, 6):
            while done < requests * fifth / 5:
                with wrk(server, single, 1) as result:
                    done += result()[0]
            rows.append([f"{done:,}", f"{server.megabytes:.1f}"])
    show(["Requests", "Memory, MB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", type=Path, default=demo_folder())
    parser.add_argument("--kserve", metavar="PYTHON")
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--soak", type=int, metavar="REQUESTS", help="follow the memory, and do nothing else")
    parser.add_argument("--only", choices=["peers", "formats", "explanations"])
    options = parser.parse_args()
    os.sched_setaffinity(0, {CLIENT_CORE})
    scorer = Scorer.load(options.model)
    values, patients = made_up(scorer, LARGE_BATCH)
    ours = [sys.executable, "-m", "sevscore", "serve", options.model, "--port"]
    if options.soak:
        return soak(options.soak, ours, patients[0])
    if options.only in (None, "peers"):
        compare(options, ours, patients[:BATCH])
    if options.only in (None, "formats"):
        alone(options, ours, scorer, values, patients)
    if options.only in (None, "explanations"):
        explanations(options, ours, scorer, values, patients)
    return None


if __name__ == "__main__":
    main()
