"""The only module that imports ONNX Runtime."""

import os

import numpy as np

from sevscore.arrays import Floats
from sevscore.errors import ModelError

# Read at import: no later call turns all of the telemetry off.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

INPUT = "features"
OUTPUTS = ["score", "probabilities"]
SCORE_SD = "score_sd"
BLOCK = 1024  # Rows a call: the graph's intermediate values then stay in the processor's cache.


class Graph:
    """A model's ONNX file, ready to run. Threads may share it."""

    def __init__(self, onnx: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # Its own threads spin, and ignore CPU limits.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no narrower base.
            raise ModelError(f"ONNX Runtime cannot load model.onnx: {error}") from None
        self._has_sd = SCORE_SD in [output.name for output in self._session.get_outputs()]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of features and of categories."""
        return self._session.get_inputs()[0].shape[-1], self._session.get_outputs()[1].shape[-1]

    def run(self, values: Floats) -> tuple[Floats, Floats]:
        """Scores (patients,) and probabilities (patients, categories). No input rule applies here."""
        scores, probabilities = self._run(OUTPUTS, values)
        return scores, probabilities

    def run_all(self, values: Floats) -> list[Floats]:
        """`run`, and each score's standard deviation over training samples: NaN from a model of format 1."""
        if self._has_sd:
            return self._run([*OUTPUTS, SCORE_SD], values)
        return [*self._run(OUTPUTS, values), np.full(len(values), np.nan)]

    def _run(self, outputs: list[str], values: Floats) -> list[Floats]:
        if len(values) <= BLOCK:
            results: list[Floats] = self._session.run(outputs, {INPUT: values})
            return results
        blocks = [self._run(outputs, values[start : start + BLOCK]) for start in range(0, len(values), BLOCK)]
        return [*map(np.concatenate, zip(*blocks, strict=True))]
