"""The schema of `model.json`."""

import hashlib
import json
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sevscore.artifact.fhir_mapping import FhirMapping
from sevscore.artifact.record import Record
from sevscore.artifact.timed import Layout, Summary
from sevscore.names import fold

FORMAT_VERSION = 2
QUANTILES = 200

Kind = Literal["number", "boolean", "level"]
Value = bool | float | str | None


class Distribution(Record, frozen=True):
    """Training shares, against which drift is measured. A value on an edge belongs to the bin above it."""

    edges: list[float]
    """The values at which one bin ends and the next begins."""
    shares: list[float]
    """Of the values present; one more than there are edges."""


class Source(Record, frozen=True):
    """How a number is worked out from a table's other columns."""

    take: Literal["systolic", "diastolic", "age"]
    """One half of a blood pressure such as 120/80, or the whole years from one date to another."""
    columns: list[str]
    """The column of pressures, or the columns of the date of birth and of the later date."""
    dates: Literal["day-first", "month-first"] | None = None
    """The order of a date that ends in its year."""

    @model_validator(mode="after")
    def _has_its_columns(self) -> Self:
        if len(self.columns) != (2 if self.take == "age" else 1):
            raise ValueError("an age needs two columns, and a pressure one")
        return self


class Feature(Record, frozen=True):
    name: str
    """The name under which its value is sent."""
    kind: Kind
    """A number, true or false, or one of the levels."""
    unit: str | None = None
    """The unit in which a number must be given."""
    description: str | None = None
    """What it is, in the author's words."""
    levels: list[str] = []
    """The values that a feature of the kind `level` takes."""
    measure: str | None = None
    """The entry of the measurement catalogue that this number is."""
    limits: tuple[float, float] | None = None
    """What is possible for the measurement, or what the author declared. A number outside them is refused."""
    normal: tuple[float, float] | None = None
    """A vital sign's normal range. The score never falls as the value moves further from it."""
    training_range: tuple[float, float] | None = None
    """A number a little outside it is scored as if at its end, with a warning. One far outside is refused."""
    whole: bool = False
    """Every training value of this number was whole."""
    typical: float
    """The training median or mode, as the model takes it."""
    missing_share: float = 0
    """Where it is 0, a missing value is refused."""
    missing_codes: list[str] = []
    """What else stands for a missing value, such as 99."""
    monotone: Literal["increasing", "decreasing"] | None = None
    """The one way in which the score may move as the value rises."""
    distribution: Distribution | None = None
    """How its values were spread in training."""
    fhir: FhirMapping | None = None
    """Where it is found in a FHIR record."""
    source: Source | None = None
    """How it is worked out in a table that has no column of its name."""
    summary: Summary | None = None
    """How it is worked out from timed observations."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.kind == "number":
            if not self.training_range:
                raise ValueError("a number needs a training range")
            floor, ceiling = self.limits or self.training_range
            if not floor <= self.training_range[0] <= self.training_range[1] <= ceiling:
                raise ValueError("the training range must lie inside the limits")
        if (self.kind == "level") != bool(self.levels) or not _distinct(self.levels):
            raise ValueError("levels must be distinct, and given exactly for the kind 'level'")
        if self.fhir:
            self.fhir.check_fits(self.kind, self.levels, self.unit)
        return self

    @property
    def subject(self) -> str:
        """The name by which messages and explanations speak of it: for a summary, that of its measurement."""
        return self.summary.of if self.summary else self.name

    @property
    def choices(self) -> list[Value]:
        """The values that the model takes as 0, 1, 2 and so on; none for a number."""
        return [False, True] if self.kind == "boolean" else [*self.levels]

    def decode(self, number: float) -> Value:
        """The value that users write, from the number that the model takes."""
        if number != number:
            return None
        return float(number) if self.kind == "number" else self.choices[int(number)]

    def show(self, value: Value) -> str:
        """A value in words, with its unit."""
        if value is None:
            return "missing"
        if isinstance(value, bool):
            return "yes" if value else "no"
        return value if isinstance(value, str) else f"{value:.15g} {self.unit or ''}".rstrip()


class Observed(Record, frozen=True):
    """The timed observations that a model's summaries are of."""

    measurements: list[Feature]
    """Each is described as a feature is, from all of its readings."""
    unused: list[str] = []
    """The other names that training saw. Their readings are passed over without a warning."""
    layout: Layout
    """How the tables were laid out in training, which is what scoring a table expects."""

    def only_for(self, features: list[Feature]) -> Self | None:
        """Without the measurements that none of these features summarises."""
        needed = {feature.summary.of for feature in features if feature.summary}
        kept = [each for each in self.measurements if each.name in needed]
        unused = self.unused + [each.name for each in self.measurements if each.name not in needed]
        return self.model_copy(update={"measurements": kept, "unused": unused}) if kept else None


class Outcome(Record, frozen=True):
    """How a table states the outcome, so that `evaluate` and `recalibrate` read it as `train` did."""

    column: str
    merged: dict[str, str] = {}
    """Label to category, for labels that are not a category's own name."""
    excluded: list[str] = []


class Card(Record, frozen=True):
    """What only the model's author can say."""

    title: str | None = None
    """The model's name for people."""
    demo: bool = False
    """A synthetic demo, not for patient care."""
    intended_use: str | None = None
    """The decisions that it is meant to support."""
    population: str | None = None
    """The patients for whom it is meant."""
    outcome: str | None = None
    """What the categories record."""
    horizon_days: Annotated[float, Field(gt=0)] | None = None
    """The days within which the outcome was counted."""
    limitations: str | None = None
    """Where it should not be trusted."""
    data_source: str | None = None
    """Where the training data came from."""
    author: str | None = None
    """Who answers for the model."""


class Term(Record, frozen=True):
    """One term of a linear score, in raw units."""

    feature: str
    level: str | None = None
    """For the indicator of a level."""
    missing: bool = False
    """For the indicator of a missing value."""
    below: float | None = None
    """For how far a vital sign lies below this end of its normal range."""
    above: float | None = None
    """For how far it lies above this end."""
    weight: float
    interval: tuple[float, float]
    weight_per_sd: float

    @property
    def label(self) -> str:
        if self.missing or self.level is not None:
            return f"{self.feature} is {'missing' if self.missing else self.level}"
        if self.below is not None:
            return f"{self.feature}, for each unit below {self.below:.10g}"
        return self.feature if self.above is None else f"{self.feature}, for each unit above {self.above:.10g}"


class Formula(Record, frozen=True):
    """The whole linear encoder: the score is the intercept plus each term's weight times its value."""

    intercept: float
    terms: list[Term]
    imputed: dict[str, float] = {}
    """What stands in for a feature's missing value."""


class PointsRow(Record, frozen=True):
    """One line of a points card: an interval of a number, or some of a feature's choices."""

    low: float | None = None
    """The interval holds this value. None leaves it open."""
    high: float | None = None
    """The interval ends just under this value."""
    choices: list[Value] = []
    points: int

    @property
    def label(self) -> str:
        if self.choices:
            return "; ".join("yes" if c is True else "no" if c is False else str(c) for c in self.choices)
        if self.low is None:
            return "any value" if self.high is None else f"under {self.high:.15g}"
        return f"{self.low:.15g} or more" if self.high is None else f"{self.low:.15g} to under {self.high:.15g}"


class PointsItem(Record, frozen=True):
    """One feature's part of a points card. Each value is in exactly one row."""

    feature: str
    rows: list[PointsRow]
    missing: int
    """The points for a missing value, where the feature may be missing."""

    @property
    def most(self) -> int:
        return max(self.missing, *(row.points for row in self.rows))


class Points(Record, frozen=True):
    """The whole points encoder: the score is the intercept plus `per_point` times the total."""

    items: list[PointsItem]
    intercept: float
    per_point: float
    unused: list[str] = []
    """The training table's other features. The model does not take them."""
    unused_vital_signs: list[str] = []
    """Those of them that have a normal range."""


class Check(Record, frozen=True):
    """A synthetic patient, and what the model must answer for them each time that it is loaded."""

    features: dict[str, Value]
    score: float
    distance_to_threshold: float
    probabilities: dict[str, float]


class Provenance(Record, frozen=True):
    trained_on: str
    """The date."""
    rows: int
    """The number of training rows."""
    seed: int
    """The seed of training's random choices."""
    data_sha256: str
    """The hash of the training data."""
    software: dict[str, str]
    """The version of each package that trained it."""
    parent: str | None = None
    """The version that a recalibrated model came from."""


class Sidecar(Record, frozen=True):
    format_version: int
    onnx_sha256: str
    outcome: Outcome
    categories: Annotated[list[str], Field(min_length=2)]
    """From least to most severe."""
    bands: dict[str, str] = {}
    """What the author calls a category's risk band, where people read it."""
    thresholds: list[float]
    threshold_sd: list[float] = []
    """How much each threshold would vary over other such training samples. Format 1 does not say."""
    threshold_rule: str
    """The rule that holds: `most-likely`, `prevalence`, `between`, `given`, or one with figures; never `auto`."""
    features: Annotated[list[Feature], Field(min_length=1)]
    observed: Observed | None = None
    most_missing: int
    """The most features that one training patient lacked."""
    category_shares: list[float]
    """Of the training patients, by the category that the model gives them."""
    score_quantiles: list[list[float]]
    """For each category as given, evenly spaced quantiles of its training patients' scores."""
    encoder: str
    fit: dict[str, Any] = {}
    """How the encoder was chosen, and the head."""
    formula: Formula | None = None
    points: Points | None = None
    metrics: dict[str, Any] = {}
    card: Card = Card()
    provenance: Provenance
    checks: list[Check]
    kept_version: Annotated[str | None, Field(exclude=True)] = None
    """The version that the model had in its stored format, if it was migrated on loading."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not (_distinct(self.categories) and _distinct([feature.name for feature in self.features])):
            raise ValueError("categories and feature names must be distinct")
        measured = {each.name for each in self.observed.measurements} if self.observed else set()
        if measured != {feature.summary.of for feature in self.features if feature.summary}:
            raise ValueError("each summary must be of a measurement, and each measurement have one")
        if len(self.thresholds) != len(self.categories) - 1 or any(a >= b for a, b in pairwise(self.thresholds)):
            raise ValueError("thresholds must increase, with one between each two categories")
        if not (self.bands.keys() <= {*self.categories} and _distinct(self.band_names)):
            raise ValueError("each band must belong to a category, and have a name of its own")
        if len(self.threshold_sd) not in (0, len(self.thresholds)):
            raise ValueError("each threshold needs a standard deviation")
        if len(self.category_shares) != len(self.categories):
            raise ValueError("each category needs a share")
        if [len(quantiles) for quantiles in self.score_quantiles] != [QUANTILES] * len(self.categories):
            raise ValueError(f"each category needs {QUANTILES} score quantiles")
        bounds = pairwise([-float("inf"), *self.thresholds, float("inf")])
        for (low, high), quantiles in zip(bounds, self.score_quantiles, strict=True):
            if quantiles != sorted(quantiles) or not low <= quantiles[0] <= quantiles[-1] < high:
                raise ValueError("score quantiles must rise, and lie between their category's thresholds")
        return self

    @property
    def version(self) -> str:
        """A hash of what the sidecar says, the ONNX file's hash included. Fields at their defaults do not count."""
        if self.kept_version:
            return self.kept_version
        content = json.dumps(self.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:12]

    @property
    def subjects(self) -> list[Feature]:
        """What is recorded of a patient: the features, with each measurement in place of its summaries."""
        measurements = {each.name: each for each in self.observed.measurements} if self.observed else {}
        return [*{f.subject: measurements[f.subject] if f.summary else f for f in self.features}.values()]

    @property
    def band_names(self) -> list[str]:
        """What a page or a card calls each category: a living patient is in a risk band, and has not "died"."""
        count = len(self.categories)
        ends = {1: " (lowest)", count: " (highest)"}
        return [
            self.bands.get(category, f"risk band {number} of {count}{ends.get(number, '')}")
            for number, category in enumerate(self.categories, 1)
        ]

    @property
    def threshold_meaning(self) -> str:
        """What the category means under this model's rule, in plain words."""
        rule, _, share = self.threshold_rule.partition(":")
        if rule == "most-likely":
            return "Each risk band is where its category is the likeliest outcome."
        if rule == "prevalence":
            how = "Each category gets the share of patients that it had in training."
        elif rule == "between":
            how = "The thresholds lie between where the likeliest outcome changes and where the training shares fall."
        elif rule == "sensitivity":
            how = f"Each threshold catches {float(share) * 100:g}% of the patients who are at least that severe."
        elif rule in ("alert-rate", "risk"):
            figures = [f"{float(figure) * 100:g}%" for figure in share.split(",")]
            bands = [*(f"“{name}” or worse" for name in self.categories[1:-1]), f"“{self.categories[-1]}”"]
            words = "{} starts at a risk of {}" if rule == "risk" else "{} goes to at most {} of training patients"
            how = "The alert for " + "; that for ".join(map(words.format, bands[-len(figures) :], figures)) + "."
        else:
            how = "The thresholds were set by the model's authors."
        return f"{how} A category is a risk band, and need not be the likeliest outcome."


def _distinct(names: list[str]) -> bool:
    return len({fold(name) for name in names}) == len(names)
