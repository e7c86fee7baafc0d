"""Why a patient has their score, and what would change their category."""

from typing import Annotated, NotRequired

from pydantic import Field

from sevscore.explain.contributions import contributions, reference_score
from sevscore.explain.tipping import TippingPoint, tipping_points
from sevscore.observations.observer import Trend
from sevscore.observations.patient import Summarised
from sevscore.scoring.inputs import plain
from sevscore.scoring.model import Model, Result


class Explanation(Result):
    """An answer, with its reasons. The reference score and the contributions add up to the score."""

    reference_score: Annotated[float, Field(description="The score of the typical training patient.")]
    contributions: Annotated[
        dict[str, float], Field(description="What each feature or measurement adds to the reference score.")
    ]
    tipping_points: Annotated[list[TippingPoint], Field(description="The nearest values that change the category.")]
    trends: NotRequired[
        Annotated[dict[str, Trend], Field(description="From observations: which way each measurement has moved.")]
    ]


def explain(model: Model, patient: Summarised) -> Explanation:
    """Raises `Refused`."""
    result = model.score(patient.features)
    result["warnings"][:0] = patient.warnings
    values, _ = model.reader.read_many([plain(patient.features)])
    values = model.rules.without_missing_codes(values)
    names = [subject.name for subject in model.subjects]
    explanation: Explanation = {
        **result,  # type: ignore[typeddict-item]
        "reference_score": reference_score(model),
        "contributions": dict(zip(names, contributions(model, values)[0].tolist(), strict=True)),
        "tipping_points": tipping_points(model, values[0]),
    }
    if patient.source:
        explanation["trends"] = patient.trends
    return explanation
