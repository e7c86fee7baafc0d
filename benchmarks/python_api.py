"""Time `Scorer` on one patient, beside a bare ONNX Runtime call: python benchmarks/python_api.py [MODEL ...]"""

import sys
from statistics import median
from time import perf_counter

import numpy as np

from sevscore import Scorer
from sevscore.artifact.folder import demo_folder
from sevscore.scoring.runtime import onnxruntime

ROUNDS = 9


def microseconds(call, inputs):
    started = perf_counter()
    for given in inputs:
        call(given)
    return (perf_counter() - started) / len(inputs) * 1e6


def row(scorer):
    random, features = np.random.default_rng(0), scorer.sidecar.features
    columns = [
        random.uniform(*f.training_range, 1000) if f.training_range else random.integers(len(f.choices), size=1000)
        for f in features
    ]
    values = np.column_stack(columns).astype(float)
    patients = [{f.name: f.decode(x) for f, x in zip(features, patient, strict=True)} for patient in values]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(scorer.onnx, options)
    calls = [
        (lambda feed: session.run(None, feed), [{"features": patient[None]} for patient in values]),
        (scorer.score, patients),
        (scorer.explain, patients[:20]),
    ]
    rounds = [[microseconds(*call) for call in calls] for _ in range(ROUNDS)]
    bare, score, explain = map(median, zip(*rounds, strict=True))
    return (
        f"| {scorer.name} ({scorer.sidecar.encoder}, {len(features)} features) | {bare:.1f} µs | {score:.1f} µs"
        f" | {score / bare:.1f}× | {explain / 1000:.1f} ms |"
    )


if __name__ == "__main__":
    print("| Model | Bare ONNX Runtime | `score` | Ratio | `explain` |\n|---|---|---|---|---|")
    for folder in sys.argv[1:] or [demo_folder()]:
        print(row(Scorer.load(folder)))
