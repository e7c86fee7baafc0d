"""The public face of a model, for Python programs."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from sevscore.explain import Explanation, explain
from sevscore.scoring.model import Model

Frame = TypeVar("Frame")


class Scorer(Model):
    """A loaded model, from `Scorer.load(folder)`. It pickles, and threads may share it."""

    def score_table(self, frame: Frame, absent: Sequence[str] = ()) -> Frame:
        """Score a polars or pandas frame, and return the scored table as the same kind of frame.

        `absent` names the features for which the frame has no column; they count as missing for every patient.
        """
        from sevscore.tables.frames import score_frame  # Polars takes 250 ms to import.

        return score_frame(self, frame, absent)

    def explain(self, features: Mapping[str, Any]) -> Explanation:
        """`score`, with each feature's contribution and tipping points."""
        return explain(self, features)
