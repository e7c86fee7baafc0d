"""The patients that a model is trained or judged on."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Feature, Kind, Observed, Outcome


@dataclass(frozen=True)
class Subgroups:
    names: list[str]
    members: Integers
    """(rows,) indices into the names."""


@dataclass(frozen=True)
class ExistingScore:
    """A score that is already in use, to compare the model with."""

    column: str
    values: Floats
    """(rows,), NaN where it is missing."""
    lower_is_worse: bool = False


@dataclass(frozen=True)
class Split:
    """The rows of the latest patients or of one site, and the rows that a model to judge on them may learn from."""

    kind: Literal["time", "site"]
    column: str
    name: str
    training: Integers
    judged: Integers


@dataclass(frozen=True)
class Cohort:
    """A table of patients as numbers, with one outcome for each row."""

    features: list[Feature]
    categories: list[str]
    """The outcome's categories run from least to most severe."""
    outcome: Outcome
    values: Floats
    """(rows, features): a level as its index, yes as 1, missing as NaN.

    A level that is too rare to store has the index after the last.
    """
    outcomes: Integers
    """(rows,) indices into the categories."""
    patients: Integers
    """(rows,) numbers from 0; rows that share one stay on one side of every split."""
    subgroups: dict[str, Subgroups] = field(default_factory=dict)
    """The groups that the report compares, by the name of the column that defines them."""
    left_out: dict[str, int] = field(default_factory=dict)
    """The file's other rows, counted by reason."""
    notices: list[str] = field(default_factory=list)
    """What the author should know of the columns."""
    leaking: list[str] = field(default_factory=list)
    """Features that seem to give the outcome away."""
    bands: dict[str, str] = field(default_factory=dict)
    """What the author calls each category's risk band."""
    existing_scores: list[ExistingScore] = field(default_factory=list)
    splits: list[Split] = field(default_factory=list)
    """The validations across time and sites that the author asked for."""
    observed: Observed | None = None
    """The timed observations that some of the features summarise."""
    without_outcome: Floats | None = None
    """(other rows, features): the values of the rows that were left out because their outcome is blank."""

    def part(self, rows: Integers) -> "Cohort":
        """These rows alone, with what a fit needs of them."""
        patients = np.unique(self.patients[rows], return_inverse=True)[1]
        return Cohort(self.features, self.categories, self.outcome, self.values[rows], self.outcomes[rows], patients)


@dataclass(frozen=True)
class HeldOut:
    """Predictions for rows of a cohort, each by a model that never saw that patient."""

    rows: Integers
    scores: Floats
    probabilities: Floats
    """(rows, categories)."""
    assigned: Integers
    """The category that the thresholds gave."""
    folds: Integers
    """Which model predicted the row. Fold f's model was trained on every row of the cohort that is not in f."""
    method: str
    """In words, such as "5-fold cross-validation"."""


def typical_value(kind: Kind, present: Floats) -> float:
    """A number's median, or the commonest choice. It is some patient's exact value, so it suits made-up ones only."""
    if kind == "number":
        return float(np.quantile(present, 0.5, method="lower"))
    return float(np.bincount(present.astype(np.intp)).argmax())
