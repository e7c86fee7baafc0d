"""The path that every interface takes: values, rules, ONNX, assessment."""

from collections.abc import Iterator, Mapping, Sequence
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from sevscore.arrays import Floats
from sevscore.artifact.approval import Approval, notices_of, read_approval
from sevscore.artifact.folder import ONNX, SIDECAR, read_folder
from sevscore.artifact.sidecar import Check, Sidecar
from sevscore.errors import Finding, ModelError, Refused
from sevscore.scoring.assessment import Answer, Assessments, ModelId, Scale
from sevscore.scoring.inputs import PatientReader, plain
from sevscore.scoring.rules import Faults, Rules, Verdict
from sevscore.scoring.runtime import Graph

CHECK_TOLERANCE = 1e-5


class Result(Answer):
    model: Annotated[ModelId, Field(description="The model that gave this answer.")]


class Results(NamedTuple):
    """Many patients' results, as columns. Those in the verdict's refused rows mean nothing."""

    assessed: Assessments
    verdict: Verdict | None
    """None if there is nothing to say of any patient."""


class Model:
    """A loaded model folder. It pickles, and threads may share it."""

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
        self.subjects = sidecar.subjects
        places = {subject.name: place for place, subject in enumerate(self.subjects)}
        self.subject_of = [places[feature.subject] for feature in sidecar.features]
        """For each feature, the position of its subject."""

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
        return f"<{type(self).__name__} {self.name} {self.version}>"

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
        return [*self.answers(self.score_matrix(*self.reader.read_many(patients)))]

    def score_matrix(self, values: Floats, faults: Faults | None = None, remarks: Faults | None = None) -> Results:
        """Judge and score a matrix of values, of shape (patients, features).

        Those with `faults` are refused, and `remarks` join the others' warnings.
        """
        verdict = self.rules.judge(values, faults, remarks)
        if verdict:
            values = np.where(verdict.refused[:, None], self.typical, verdict.values)
        scores, probabilities, sd = self.graph.run_all(values)
        if not isfinite(scores.sum()):
            raise ModelError(f"{ONNX} gave a score that is no number. Train the model again.")
        assessed = self.scale.assess(scores, probabilities, sd)
        if verdict:
            verdict.settle(in_worst_category=assessed.category == len(self.sidecar.thresholds))
        return Results(assessed, verdict)

    def answers(self, results: Results) -> Iterator[Answer | Refused]:
        """Each patient's answer, or the reasons for their refusal."""
        answers = self.scale.answers(results.assessed)
        return self._with_findings(answers, results.verdict) if results.verdict or self.notices else answers

    def _with_findings(self, answers: Iterator[Answer], verdict: Verdict | None) -> Iterator[Answer | Refused]:
        remarked = (
            {*np.flatnonzero(verdict.codes.any(axis=1) | verdict.refused).tolist(), *verdict.remarks} if verdict else ()
        )
        for row, answer in enumerate(answers):
            if verdict and row in remarked:
                if verdict.refused[row]:
                    yield Refused(self.rules.reasons(verdict, row))
                    continue
                answer["warnings"] = verdict.remarks.get(row, []) + self.rules.findings(verdict.codes[row].tolist())
            answer["warnings"] += [notice.copy() for notice in self.notices]
            yield answer

    def check_for(self, features: Mapping[str, Any]) -> Check:
        """What this model answers for a synthetic patient, as the sidecar stores it."""
        # No rule applies, so that a stricter rule never keeps an earlier model from loading.
        values, _ = self.reader.read_many([features])
        (answer,) = self.scale.answers(self.scale.assess(*self.graph.run_all(values)))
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
