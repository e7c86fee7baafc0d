"""Writing a model as ONNX, and proving that ONNX Runtime gives what torch does."""

import numpy as np
import onnx
import torch
from onnx import NodeProto, TensorProto, helper

from sevscore.arrays import Flags, Floats
from sevscore.artifact.sidecar import Feature
from sevscore.errors import ModelError
from sevscore.scoring.assessment import categorise
from sevscore.scoring.runtime import INPUT, OUTPUTS, SCORE_SD, Graph
from sevscore_training.model.fitting import FittedModel
from sevscore_training.model.graph import GraphBuilder
from sevscore_training.model.head import Head
from sevscore_training.model.layers import Layer, chain, run
from sevscore_training.model.uncertainty import Spread

IR_VERSION = 10
OPSETS = {"": 18, "ai.onnx.ml": 5}
FLAT = np.array([-1], np.int64)
ENCODER, SPREAD, HEAD = "encoder", "spread", "head"
"""What the names of each part's nodes and constants begin with."""
TOLERANCE = 1e-7
"""ONNX Runtime and torch may differ by this much in a score or a probability."""
TRIALS = 1000
PAIRS = 8
"""Each threshold is approached from this many pairs of a mild and a severe patient."""


def export(model: FittedModel, spread: Spread, features: int, notice: str = "") -> bytes:
    encoder, uncertainty = GraphBuilder(ENCODER), GraphBuilder(SPREAD)
    inputs = model.inputs.write(encoder, INPUT)
    scores = model.encoder.write(encoder, inputs)
    uncertainty.add("Reshape", spread.write(uncertainty, inputs, scores), FLAT, output=SCORE_SD)
    nodes, constants = encoder.nodes + uncertainty.nodes, encoder.constants + uncertainty.constants
    return _with_head(nodes, constants, model.calibration.head, features, notice)


def replace_head(model: bytes, head: Head) -> bytes:
    """The same encoder and spread, node for node, under another head."""
    graph = onnx.load_from_string(model).graph
    nodes = [node for node in graph.node if node.output[0].startswith((ENCODER, SPREAD, SCORE_SD))]
    constants = [constant for constant in graph.initializer if constant.name.startswith((ENCODER, SPREAD))]
    return _with_head(nodes, constants, head, graph.input[0].type.tensor_type.shape.dim[1].dim_value, graph.doc_string)


def _with_head(nodes: list[NodeProto], constants: list[TensorProto], head: Head, features: int, notice: str) -> bytes:
    names = [node.output[0] for node in nodes]
    column = [name for name in names if name.startswith(ENCODER)][-1]
    score, probabilities = OUTPUTS
    tail = GraphBuilder(HEAD)
    tail.add("Reshape", column, FLAT, output=score)
    head.layer.write(tail, column)
    tail.nodes[-1].output[0] = probabilities
    shapes = {INPUT: ("N", features), score: ("N",), probabilities: ("N", head.boundaries + 1)}
    if SCORE_SD in names:
        shapes[SCORE_SD] = ("N",)
    given, *results = (helper.make_tensor_value_info(name, TensorProto.DOUBLE, shape) for name, shape in shapes.items())
    graph = helper.make_graph(nodes + tail.nodes, "severity", [given], results, constants + tail.constants, notice)
    opsets = [helper.make_opsetid(domain, OPSETS[domain]) for domain in sorted({node.domain for node in graph.node})]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="sevscore")
    onnx.checker.check_model(model)
    serialised: bytes = model.SerializeToString()
    return serialised


def verify(
    file: bytes, model: FittedModel, spread: Spread, thresholds: Floats, features: list[Feature], values: Floats
) -> None:
    """Compare on training patients as they are, with values missing or far out of range, and at each threshold."""
    random = np.random.default_rng(0)
    patients = values[random.choice(len(values), TRIALS)]
    numeric = np.array([feature.kind == "number" for feature in features])
    altered = random.random(patients.shape) < 0.3
    variants = [patients, np.where(altered, np.nan, patients), np.where(altered & numeric, -100 * patients, patients)]
    trials = np.vstack([*variants, *_at_thresholds(chain(model.inputs, model.encoder), thresholds, values, numeric)])
    scores = model.scores(trials)
    verify_head(file, model.calibration.head, trials, scores)
    sd = spread(torch.tensor(run(model.inputs, trials)), torch.tensor(scores[:, None])).numpy()[:, 0]
    _check_agreement(Graph(file).run_all(trials)[2] - sd)


def verify_head(file: bytes, head: Head, values: Floats, expected_scores: Floats) -> None:
    scores, probabilities = Graph(file).run(values)
    _check_agreement(scores - expected_scores, probabilities - run(head.layer, scores[:, None]))


def _check_agreement(*gaps: Floats) -> None:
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
