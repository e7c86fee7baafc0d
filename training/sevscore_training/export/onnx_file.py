"""Writing a model as ONNX, and proving that ONNX Runtime gives what torch does."""

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from sevscore.arrays import Flags, Floats
from sevscore.artifact.sidecar import Feature
from sevscore.errors import ModelError
from sevscore.scoring.assessment import categorise
from sevscore.scoring.runtime import INPUT, OUTPUTS, Graph
from sevscore_training.model.graph import GraphBuilder
from sevscore_training.model.head import Head
from sevscore_training.model.layers import Layer, run

IR_VERSION = 10
OPSETS = {"": 18, "ai.onnx.ml": 5}
ENCODER, HEAD = "encoder", "head"
"""What the names of each part's nodes and constants begin with."""
TOLERANCE = 1e-7
"""ONNX Runtime and torch may differ by this much in a score or a probability."""
TRIALS = 1000
PAIRS = 8
"""Each threshold is approached from this many pairs of a mild and a severe patient."""


def export(encoder: Layer, head: Head, features: int, notice: str = "") -> bytes:
    graph = GraphBuilder(ENCODER)
    encoder.write(graph, INPUT)
    return _with_head(graph.nodes, graph.constants, head, features, notice)


def replace_head(model: bytes, head: Head) -> bytes:
    """The same encoder, node for node, under another head."""
    graph = onnx.load_from_string(model).graph
    nodes = [node for node in graph.node if node.output[0].startswith(ENCODER)]
    constants = [constant for constant in graph.initializer if constant.name.startswith(ENCODER)]
    return _with_head(nodes, constants, head, graph.input[0].type.tensor_type.shape.dim[1].dim_value, graph.doc_string)


def _with_head(nodes: list[NodeProto], constants: list[TensorProto], head: Head, features: int, notice: str) -> bytes:
    (score, probabilities), column = OUTPUTS, nodes[-1].output[0]
    tail = GraphBuilder(HEAD)
    tail.add("Reshape", column, np.array([-1], np.int64), output=score)
    head.layer.write(tail, column)
    tail.nodes[-1].output[0] = probabilities
    shapes = {INPUT: ("N", features), score: ("N",), probabilities: ("N", head.boundaries + 1)}
    given, *results = (helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape) for name, shape in shapes.items())
    graph = helper.make_graph(nodes + tail.nodes, "severity", [given], results, constants + tail.constants, notice)
    opsets = [helper.make_opsetid(domain, OPSETS[domain]) for domain in sorted({node.domain for node in graph.node})]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="sevscore")
    onnx.checker.check_model(model)
    serialised: bytes = model.SerializeToString()
    return serialised


def verify(
    model: bytes, encoder: Layer, head: Head, thresholds: Floats, features: list[Feature], values: Floats
) -> None:
    """Compare on training patients as they are, with values missing or far out of range, and at each threshold."""
    random = np.random.default_rng(0)
    patients = values[random.choice(len(values), TRIALS)]
    numeric = np.array([feature.kind == "number" for feature in features])
    altered = random.random(patients.shape) < 0.3
    variants = [patients, np.where(altered, np.nan, patients), np.where(altered & numeric, -100 * patients, patients)]
    trials = np.vstack([*variants, *_at_thresholds(encoder, thresholds, values, numeric)])
    verify_head(model, head, trials, run(encoder, trials)[:, 0])


def verify_head(model: bytes, head: Head, values: Floats, expected_scores: Floats) -> None:
    scores, probabilities = Graph(model).run(values)
    gaps = [scores - expected_scores, probabilities - run(head.layer, scores[:, None])]
    if not all((np.abs(gap) <= TOLERANCE).all() for gap in gaps):
        raise ModelError(
            "ONNX Runtime does not give the trained model's results, so nothing was written."
            " Install the pinned versions of torch, onnx and onnxruntime."
        )


def _at_thresholds(encoder: Layer, thresholds: Floats, values: Floats, numeric: Flags) -> tuple[Floats, Floats]:
    """Made-up patients just below and just above each threshold, by bisection between the mildest and the worst."""
    sample = values[:: max(1, len(values) // (10 * TRIALS))]
    ranked = sample[run(encoder, sample)[:, 0].argsort()]
    mild, severe = (np.tile(ends, (len(thresholds), 1)) for ends in (ranked[:PAIRS], ranked[-PAIRS:]))
    boundary = np.arange(len(thresholds)).repeat(len(mild) // len(thresholds))
    switch = np.random.default_rng(0).random(mild.shape)

    def between(share: Floats) -> Floats:
        mixed = mild + share[:, None] * (severe - mild)
        return np.where(numeric & ~np.isnan(mixed), mixed, np.where(share[:, None] < switch, mild, severe))

    low, high = np.zeros(len(mild)), np.ones(len(mild))
    for _ in range(52):
        middle = (low + high) / 2
        passed = categorise(run(encoder, between(middle))[:, 0], thresholds) > boundary
        low, high = np.where(passed, low, middle), np.where(passed, middle, high)
    return between(low), between(high)
