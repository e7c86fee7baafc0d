"""The path that every interface takes: values, rules, ONNX, assessment."""

from collections.abc import Mapping, Sequence
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from sevscore.approval import Approval, notices_of, read_approval
from sevscore.arrays import Floats
from sevscore.assessment import Answer, Assessments, ModelId, Scale
from sevscore.errors import Finding, ModelError, Refused
from sevscore.folder import ONNX, SIDECAR, read_folder
from sevscore.patients import PatientReader, plain
from sevscore.rules import Rules, Verdict
from sevscore.runtime import Graph
from sevscore.sidecar import Check, Sidecar

if TYPE_CHECKING:
    from sevscore.explain import Explanation

Frame = TypeVar("Frame")
CHECK_TOLERANCE = 1e-5


class Result(Answer):
    model: ModelId


class Scorer:
    """A loaded model. It pickles, and threads may share it."""

    def __init__(self, name: str, sidecar: Sidecar, onnx: bytes, approval: Approval | None = None) -> None:
        self.name, self.sidecar, self.onnx = name, sidecar, onnx
        self.version = sidecar.version
        self.approval = approval
        self.notices: list[Finding] = notices_of(sidecar, approval)
        """The validation's Stops and their approval, which end every answer's warnings. A sound model has none."""
        self.graph = Graph(onnx)
        self.reader = PatientReader(sidecar.features)
        self.rules = Rules(sidecar)
        self.scale = Scale(sidecar)
        self.typical: Floats = np.array([feature.typical for feature in sidecar.features])

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Open a model folder. Raises `ModelError` if it is damaged, mismatched or of a newer format."""
        folder = Path(path)
        try:
            sidecar, onnx = read_folder(folder)
            # A link such as `current` keeps its own name; `.` has none.
            name = folder.name if folder.name.strip(".") else folder.resolve().name
            scorer = cls(name, sidecar, onnx, read_approval(folder, sidecar.version))
            scorer._verify()
        except ModelError as error:
            raise ModelError(f"{folder} is no usable model: {error}") from None
        return scorer

    def __reduce__(self) -> tuple[type[Self], tuple[str, Sidecar, bytes, Approval | None]]:
        return type(self), (self.name, self.sidecar, self.onnx, self.approval)

    def __repr__(self) -> str:
        return f"<Scorer {self.name} {self.version}>"

    @property
    def id(self) -> ModelId:
        return {"name": self.name, "version": self.version}

    @property
    def awaits_approval(self) -> bool:
        """Whether the validation says Stop and nobody has approved the model. It then scores, but is not served."""
        return bool(self.notices) and self.approval is None

    def score(self, features: Mapping[str, Any]) -> Result:
        """Score one patient, with the answer of `POST /score`. Raises `Refused`."""
        (answer,) = self.score_many([plain(features)])
        if isinstance(answer, Refused):
            raise answer
        return {**answer, "model": self.id}

    def score_many(self, patients: Sequence[Mapping[str, Any]]) -> list[Answer | Refused]:
        """Score patients given as JSON gives them, in one run of the model. Each is refused or scored by itself."""
        rows = [self.reader.read(features) for features in patients]
        results = self.score_rows(np.array([row for row, _ in rows], float).reshape(len(rows), len(self.typical)))
        for index, (_, unknown) in enumerate(rows):
            if unknown:
                result = results[index]
                results[index] = Refused(unknown + (result.errors if isinstance(result, Refused) else []))
        return results

    def score_rows(self, values: Floats) -> list[Answer | Refused]:
        """`score_matrix`, with a result for each patient."""
        assessed, verdict = self.score_matrix(values)
        answers = list(self.scale.answers(assessed))
        results: list[Answer | Refused] = [*answers]
        if verdict:
            for row in np.flatnonzero(verdict.codes.any(axis=1)).tolist():
                findings = self.rules.findings(verdict.codes[row].tolist())
                if verdict.refused[row]:
                    results[row] = Refused(findings)
                else:
                    answers[row]["warnings"] = findings
        for notice in self.notices:
            for answer in answers:
                answer["warnings"].append(notice.copy())
        return results

    def score_matrix(self, values: Floats) -> tuple[Assessments, Verdict | None]:
        """Judge and score a matrix of values. The results in the verdict's refused rows mean nothing: drop them."""
        verdict = self.rules.judge(values)
        if verdict:
            values = np.where(verdict.refused[:, None], self.typical, verdict.values)
        scores, probabilities = self.graph.run(values)
        if not isfinite(scores.dot(scores)):
            raise ModelError(f"{ONNX} gave a score that is no number. Train the model again.")
        assessed = self.scale.assess(scores, probabilities)
        if verdict:
            verdict.settle(in_worst_category=assessed.category == len(self.sidecar.thresholds))
        return assessed, verdict

    def score_table(self, frame: Frame, absent: Sequence[str] = ()) -> Frame:
        """Score a polars or pandas frame, and return the scored table as the same kind of frame.

        `absent` names the features for which the frame has no column; they count as missing for every patient.
        """
        from sevscore.tables.frames import score_frame

        return score_frame(self, frame, absent)

    def explain(self, features: Mapping[str, Any]) -> "Explanation":
        """`score`, with each feature's contribution and tipping points."""
        from sevscore.explain import explain

        return explain(self, features)

    def check_for(self, features: Mapping[str, Any]) -> Check:
        """What this model answers for a synthetic patient, as the sidecar stores it."""
        # No rule applies, so that a stricter rule never keeps an earlier model from loading.
        values = np.array([self.reader.read(features)[0]], float)
        (answer,) = self.scale.answers(self.scale.assess(*self.graph.run(values)))
        return Check(
            features=dict(features),
            score=answer["score"],
            distance_to_threshold=answer["distance_to_threshold"],
            probabilities=answer["probabilities"],
        )

    def _verify(self) -> None:
        sidecar = self.sidecar
        fits = self.graph.shape == (len(sidecar.features), len(sidecar.categories))
        if not (fits and sidecar.checks and all(map(self._reproduces, sidecar.checks))):
            raise ModelError(f"it does not give the results stored in {SIDECAR}. Undo any edit, or copy it again.")

    def _reproduces(self, stored: Check) -> bool:
        try:
            found = self.check_for(stored.features)
        except ValueError:
            return False
        gaps = [found.score - stored.score, found.distance_to_threshold - stored.distance_to_threshold]
        gaps += [p - stored.probabilities.get(category, np.inf) for category, p in found.probabilities.items()]
        return all(abs(gap) < CHECK_TOLERANCE for gap in gaps)
