"""The public face of a model, for Python programs."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from sevscore.errors import InputError
from sevscore.explain import Explanation, explain
from sevscore.observations.patient import Summarised, When, summarise_patient
from sevscore.scoring.inputs import plain
from sevscore.scoring.model import Model, Result

Frame = TypeVar("Frame")
Observations = Sequence[Mapping[str, Any]] | None


class Scorer(Model):
    """A loaded model, from `Scorer.load(folder)`. It pickles, and threads may share it."""

    def score(
        self, features: Mapping[str, Any] = {}, *, time: When | None = None, observations: Observations = None
    ) -> Result:
        """Score one patient, with the answer of `POST /score`. Raises `Refused`.

        A model of timed observations takes them as that request does, with the `time` at which to score.
        """
        if observations is None:
            return super().score(features)
        patient = self.summarise(features, time=time, observations=observations)
        result = super().score(patient.features)
        result["warnings"][:0] = patient.warnings
        return result

    def score_table(self, frame: Frame, absent: Sequence[str] = (), *, observations: Any = None) -> Frame:
        """Score a polars or pandas frame, and return the scored table as the same kind of frame.

        `absent` names the features for which the frame has no column; they count as missing for every patient.
        With a frame of `observations`, the first is one of stays. Both are laid out as in training.
        """
        from sevscore.tables.frames import score_frame  # Polars takes 250 ms to import.

        return score_frame(self, frame, absent, observations)

    def explain(
        self, features: Mapping[str, Any] = {}, *, time: When | None = None, observations: Observations = None
    ) -> Explanation:
        """`score`, with each feature's contribution and tipping points."""
        return explain(self, self.summarise(features, time=time, observations=observations))

    def summarise(
        self, features: Mapping[str, Any] = {}, *, time: When | None = None, observations: Observations = None
    ) -> Summarised:
        """The features that `score` would give the model, with the summaries of any observations."""
        if observations is None:
            return Summarised(features)
        if time is None:
            raise InputError("With observations, give the time at which to score.")
        return summarise_patient(self, features, time, [*map(plain, observations)])
