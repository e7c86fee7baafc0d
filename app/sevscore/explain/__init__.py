"""Why a patient has their score, and what would change their category."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from sevscore.explain.contributions import contributions, reference_score
from sevscore.explain.tipping import TippingPoint, tipping_points
from sevscore.scoring.inputs import plain
from sevscore.scoring.model import Model, Result


class Explanation(Result):
    """An answer, with its reasons. The reference score and the contributions add up to the score."""

    reference_score: Annotated[float, Field(description="The score of the typical training patient.")]
    contributions: Annotated[dict[str, float], Field(description="What each feature adds to the reference score.")]
    tipping_points: Annotated[list[TippingPoint], Field(description="The nearest values that change the category.")]


def explain(model: Model, features: Mapping[str, Any]) -> Explanation:
    """Raises `Refused`."""
    result = model.score(features)
    values, _ = model.reader.read_many([plain(features)])
    values = model.rules.without_missing_codes(values)
    names = [feature.name for feature in model.sidecar.features]
    return {
        **result,
        "reference_score": reference_score(model),
        "contributions": dict(zip(names, contributions(model, values)[0].tolist(), strict=True)),
        "tipping_points": tipping_points(model, values[0]),
    }
