"""Small model folders with known weights, made without the training package."""

import hashlib
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from sevscore import Scorer
from sevscore.artifact.sidecar import FORMAT_VERSION, Feature, Outcome, Provenance, Sidecar
from sevscore.scoring.assessment import categorise, score_quantiles
from sevscore.scoring.runtime import Graph

CATEGORIES = ["home", "hospital", "died"]
FEATURES = [
    Feature(name="age", kind="number", unit="years", limits=(0, 120), training_range=(18, 95), typical=60),
    Feature(name="temperature", kind="number", unit="°C", limits=(25, 45), training_range=(34, 42), typical=37),
    Feature(
        name="lactate",
        kind="number",
        limits=(0, 30),
        training_range=(0.5, 12),
        typical=1.5,
        missing_share=0.2,
        missing_codes=["99"],
    ),
    Feature(name="diabetes", kind="boolean", typical=0),
    Feature(name="pain", kind="level", levels=["None", "Mild", "Severe"], typical=0, missing_share=0.1),
]
WEIGHTS = [0.03125, 0.25, 0.125, 0.5, 0.25]
PATIENT = {"age": 68, "temperature": 38.0, "lactate": 1.5, "diabetes": False, "pain": "Mild"}  # Scores 0.75.


def write_model(folder, *, features=FEATURES, weights=WEIGHTS, thresholds=(0.0, 1.0), categories=CATEGORIES, **fields):
    """score = weights · (values − typical), with values clipped to the training range and missing ones typical."""
    typical = np.array([f.typical for f in features], float)
    low, high = np.array([f.training_range or (0, len(f.choices) - 1) for f in features], float).T
    constants = {
        "typical": typical,
        "low": low,
        "high": high,
        "weights": np.array(weights, float)[:, None],
        "slopes": np.arange(len(categories), dtype=float)[None],
        "biases": -np.cumsum([0.0, *thresholds]),
        "flat": np.array([-1]),
    }
    steps = [
        ("IsNaN", "features", "absent"),
        ("Where", "absent typical features", "filled"),
        ("Max", "filled low", "floored"),
        ("Min", "floored high", "clipped"),
        ("Sub", "clipped typical", "centred"),
        ("MatMul", "centred weights", "column"),
        ("Reshape", "column flat", "score"),
        ("Gemm", "column slopes biases", "logits"),
        ("Softmax", "logits", "probabilities"),
    ]
    shapes = {"features": ["N", len(features)], "score": ["N"], "probabilities": ["N", len(categories)]}
    given, *results = (helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape) for name, shape in shapes.items())
    graph = helper.make_graph(
        [helper.make_node(op, inputs.split(), [output]) for op, inputs, output in steps],
        "handmade",
        [given],
        results,
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9).SerializeToString()

    scores, _ = Graph(onnx).run(np.random.default_rng(0).uniform(low, high, (2000, len(features))))
    scores, cuts = np.concatenate([scores, [thresholds[0] - 1, *thresholds]]), np.array(thresholds, float)
    sidecar = Sidecar(
        **{
            "format_version": FORMAT_VERSION,
            "onnx_sha256": hashlib.sha256(onnx).hexdigest(),
            "outcome": Outcome(column="outcome"),
            "categories": categories,
            "thresholds": thresholds,
            "threshold_rule": "most-likely",
            "features": features,
            "most_missing": 2,
            "category_shares": (np.bincount(categorise(scores, cuts)) / len(scores)).tolist(),
            "score_quantiles": score_quantiles(scores, cuts),
            "encoder": "linear",
            "provenance": Provenance(trained_on="2027-01-01", rows=len(scores), seed=0, data_sha256="", software={}),
            "checks": [],
        }
        | fields
    )
    scorer = Scorer("draft", sidecar, onnx)
    cases = [{f.name: f.decode(x) for f, x in zip(features, row, strict=True)} for row in (low, typical, high)]
    sidecar = sidecar.model_copy(update={"checks": [scorer.check_for(case) for case in cases]})
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(onnx)
    (folder / "model.json").write_text(sidecar.model_dump_json(), encoding="utf-8")
    return folder
