"""From a score to the category, the distances and the percentile."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, repeat
from math import isnan
from typing import Annotated, Any, Literal, cast, get_type_hints

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import QUANTILES, Sidecar
from sevscore.errors import Finding

# Scores are kept to millionths. As an array, this needs no conversion each time NumPy multiplies by it.
PRECISION = np.array(1e6)
# A 90% interval reaches this many standard deviations to each side.
INTERVAL_ENDS = np.array([[-1.6448536], [1.6448536]])


class NearestThreshold(TypedDict):
    value: Annotated[float, Field(description="The threshold's score.")]
    neighbour: Annotated[str, Field(description="The category on its other side.")]
    direction: Annotated[Literal["worse", "better"], Field(description="What that category is, against the patient's.")]


class ModelId(TypedDict):
    name: Annotated[str, Field(description="The name of the model's folder.")]
    version: Annotated[str, Field(description="A hash of the model's content.")]


class Answer(TypedDict):
    """One patient's result. Tables, tensors, FHIR and the audit export all take their fields from here."""

    score: Annotated[float, Field(description="Higher is worse. In training, its mean is 0 and its SD is 1.")]
    category: Annotated[str, Field(description="A score exactly on a threshold belongs to the worse category.")]
    distance_to_threshold: Annotated[float, Field(description="To the nearest threshold; never negative.")]
    nearest_threshold: Annotated[NearestThreshold, Field(description="Which threshold that is.")]
    distance_to_worse: Annotated[float | None, Field(description="To the next worse category; null in the worst.")]
    percentile_in_category: Annotated[
        float, Field(description="The percent of the category's training patients who had a lower score.")
    ]
    score_low: Annotated[
        float | None,
        Field(description="The lower end of a 90% interval for what training on other such patients would give."),
    ]
    score_high: Annotated[float | None, Field(description="The interval's upper end. Null from a model of format 1.")]
    category_certainty: Annotated[
        float | None,
        Field(description="The chance that training on other such patients gives this category too."),
    ]
    probabilities: Annotated[
        dict[str, float], Field(description="The chance of each outcome. The category need not be the likeliest.")
    ]
    warnings: Annotated[list[Finding], Field(description="What should be known of the values, or of the model.")]


_BLANK = cast(Answer, dict.fromkeys(get_type_hints(Answer)))
SCALARS: dict[str, type] = {
    name: str if kind is str else float
    for name, kind in get_type_hints(Answer).items()
    if kind in (str, float, float | None)
}
"""The fields of an answer that fit one cell of a table, with their types. `Assessments` has a column for each."""


@dataclass(slots=True)
class Assessments:
    """Many patients' results, as columns."""

    score: Floats
    category: Integers
    distance_to_threshold: Floats
    side: Integers
    """Twice the index of the nearest threshold, plus 1 on its worse side."""
    distance_to_worse: Floats
    """This is NaN in the worst category."""
    percentile_in_category: Floats
    score_low: Floats
    score_high: Floats
    category_certainty: Floats
    """These three are NaN from a model of format 1."""
    probabilities: Floats


def rounded(scores: Floats) -> Floats:
    """Round to six decimals, so that the last bits, which vary with the batch's size, do not decide a category."""
    result: Floats = np.rint(scores * PRECISION) / PRECISION
    return result


def categorise(scores: Floats, thresholds: Floats) -> Integers:
    """A score exactly on a threshold belongs to the worse category."""
    return thresholds.searchsorted(rounded(scores), "right")


def score_quantiles(scores: Floats, thresholds: Floats) -> list[list[float]]:
    """The sidecar's `score_quantiles`, from the training scores. A category that no patient is given has its edge."""
    given, middles = categorise(scores, thresholds), (np.arange(QUANTILES) + 0.5) / QUANTILES
    groups = [rounded(scores[given == category]) for category in range(len(thresholds) + 1)]
    return [
        np.quantile(group if len(group) else edge, middles, method="inverted_cdf").tolist()
        for group, edge in zip(groups, [thresholds[0] - 1 / PRECISION, *thresholds], strict=True)
    ]


class Scale:
    """A model's thresholds and training quantiles, laid out for look-up."""

    def __init__(self, sidecar: Sidecar) -> None:
        self._categories = np.array(sidecar.categories, object)
        self._no_chances = dict.fromkeys(sidecar.categories, 0.0)
        thresholds = np.array(sidecar.thresholds)
        # The thresholds and the points halfway between them cut the scale into each threshold's two sides.
        self._cuts = np.sort([*thresholds, *(thresholds[1:] + thresholds[:-1]) / 2])
        self._category = (np.arange(2 * len(thresholds)) + 1) // 2
        # Distances are taken in millionths, where subtraction is exact.
        millionths = (thresholds * PRECISION).round(3)
        self._nearest_and_worse = np.array([millionths.repeat(2), np.append(millionths, np.nan)[self._category]])
        # For each side of a threshold: the ends of its category, and how much each varies from sample to sample.
        ends = np.stack([self._category, self._category + 1])
        self._ends = np.array([-np.inf, *thresholds, np.inf])[ends]
        self._end_variances = np.array([0, *(sidecar.threshold_sd or 0 * thresholds), 0])[ends] ** 2
        self._quantiles = np.ravel(sidecar.score_quantiles)
        self._percentile = np.arange(len(self._quantiles) + 1) * 100 / QUANTILES
        self._percentile_below = self._category * 100.0
        nearest: list[NearestThreshold] = []
        for value, (better, worse) in zip(sidecar.thresholds, pairwise(sidecar.categories), strict=True):
            nearest.append({"value": value, "neighbour": worse, "direction": "worse"})
            nearest.append({"value": value, "neighbour": better, "direction": "better"})
        self._nearest = np.array(nearest, object)

    def assess(self, scores: Floats, probabilities: Floats, sd: Floats) -> Assessments:
        """Place scores (patients,), with their standard deviations, on the scale. The probabilities pass through."""
        millionths = np.rint(scores * PRECISION)
        scores = millionths / PRECISION
        side = self._cuts.searchsorted(scores, "right")
        distances = abs(self._nearest_and_worse.take(side, 1) - millionths) / PRECISION
        low, high = rounded(scores + INTERVAL_ENDS * sd)
        return Assessments(
            scores,
            self._category[side],
            distances[0],
            side,
            distances[1],
            self._percentile[self._quantiles.searchsorted(scores)] - self._percentile_below[side],
            low,
            high,
            self._certainty(scores, side, sd),
            probabilities,
        )

    def _certainty(self, scores: Floats, side: Integers, sd: Floats) -> Floats:
        """The chance that another model puts the patient between the same two thresholds.

        That model and this one both vary, so the gap to a threshold has twice the variance v of score and threshold.
        Since v is only an estimate, the gap follows a logistic distribution, whose tails are heavier than a normal
        one's. Its distribution function is (1 + tanh(π · gap / √(24 v))) / 2.
        """
        variances = sd * sd + self._end_variances.take(side, 1)
        lower, upper = np.tanh((self._ends.take(side, 1) - scores) / np.sqrt(variances * (24 / np.pi**2)))
        certainty: Floats = np.rint((upper - lower) * 500) / 1000
        return certainty

    def answers(self, assessed: Assessments) -> Iterator[Answer]:
        for score, category, distance, nearest, to_worse, percentile, low, high, certainty, probabilities in zip(
            assessed.score.tolist(),
            self._categories[assessed.category].tolist(),
            assessed.distance_to_threshold.tolist(),
            self._nearest[assessed.side].tolist(),
            _with_none(assessed.distance_to_worse),
            assessed.percentile_in_category.tolist(),
            _with_none(assessed.score_low),
            _with_none(assessed.score_high),
            _with_none(assessed.category_certainty),
            self._by_category(assessed.probabilities),
            strict=True,
        ):
            # Filling a copy is quicker than building a dict.
            answer = _BLANK.copy()
            answer["score"] = score
            answer["category"] = category
            answer["distance_to_threshold"] = distance
            answer["nearest_threshold"] = nearest.copy()
            answer["distance_to_worse"] = to_worse
            answer["percentile_in_category"] = percentile
            answer["score_low"] = low
            answer["score_high"] = high
            answer["category_certainty"] = certainty
            answer["probabilities"] = probabilities
            answer["warnings"] = []
            yield answer

    def _by_category(self, probabilities: Floats) -> list[dict[str, float]]:
        rows = [*map(dict.copy, repeat(self._no_chances, len(probabilities)))]
        for category, column in zip(self._no_chances, probabilities.T.tolist(), strict=True):
            for row, probability in zip(rows, column, strict=True):
                row[category] = probability
        return rows


def _with_none(numbers: Floats) -> list[float | None]:
    listed: list[Any] = numbers.tolist()
    if isnan(sum(listed)):
        return [number if number == number else None for number in listed]  # Only NaN differs from itself.
    return listed
