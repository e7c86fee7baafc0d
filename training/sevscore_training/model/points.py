"""The points encoder: whole points for a few round intervals, whose total is the score.

The terms and their points maximise the cumulative logit likelihood, within the limits of `points_search.py`. Each
round approximates that likelihood near the scores so far, and searches the approximation. The best round is kept.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor

from sevscore.arrays import Flags, Floats, Integers
from sevscore.artifact.sidecar import Feature, PointsItem
from sevscore_training.cohort import Cohort
from sevscore_training.model import ordinal
from sevscore_training.model.graph import GraphBuilder
from sevscore_training.model.inputs import MOST_CELLS, category_counts
from sevscore_training.model.layers import Dense, Layer, Pick, chain, rescale
from sevscore_training.model.points_search import Quadratic
from sevscore_training.model.points_terms import Terms

ROUNDS = 4
MOST_ROWS = 100_000
# Of a wider table, only this many features enter the search: those with the strongest single term.
MOST_CANDIDATES = 40


@dataclass(frozen=True)
class Lines:
    """From raw values to a flag for each line of a card: the value is at least `low` and under `high`, or missing."""

    picked: Pick
    low: Floats
    high: Floats
    for_missing: Flags

    def __call__(self, x: Tensor) -> Tensor:
        x = self.picked(x)
        inside = (x >= torch.tensor(self.low)) & (x < torch.tensor(self.high))
        return (inside | (x.isnan() & torch.tensor(self.for_missing))).double()

    def write(self, graph: GraphBuilder, x: str) -> str:
        x = self.picked.write(graph, x)
        inside = graph.add("And", graph.add("GreaterOrEqual", x, self.low), graph.add("Less", x, self.high))
        missing = graph.add("And", graph.add("IsNaN", x), self.for_missing)
        return graph.add("Cast", graph.add("Or", inside, missing), to=TensorProto.DOUBLE)


def layers_of(items: list[PointsItem], features: list[Feature]) -> tuple[Lines, Dense]:
    """The card's lines over these features' columns, and their total. Both come from the table that is printed."""
    names = [feature.name for feature in features]
    lines: list[tuple[float, ...]] = []
    for item in items:
        column = names.index(item.feature)
        for row in item.rows:
            codes = [features[column].choices.index(choice) for choice in row.choices]
            interval = (-np.inf if row.low is None else row.low, np.inf if row.high is None else row.high)
            spans = [(float(code), code + 1.0) for code in codes] or [interval]
            lines += [(column, *span, False, row.points) for span in spans]
        lines.append((column, 0, 0, True, item.missing))
    columns, low, high, for_missing, points = np.array(lines, float).reshape(-1, 5).T
    return Lines(Pick(columns.astype(np.intp)), low, high, for_missing > 0), Dense(points[:, None], np.zeros(1))


@dataclass(frozen=True)
class PointsFit:
    items: list[PointsItem]
    per_point: float
    offset: float
    """These two take a total to the cumulative logit's scale, on which the cards of different folds compare."""

    def score(self, features: list[Feature]) -> Layer:
        return chain(*layers_of(self.items, features), rescale(self.per_point, self.offset))

    @classmethod
    def of(cls, cohort: Cohort, rows: Integers, seed: int) -> Self:
        rows = np.random.default_rng(seed).permutation(rows)[:MOST_ROWS]
        candidates = _candidates(cohort, rows)
        owners = np.repeat([*candidates], [terms.holds.shape[1] for terms in candidates.values()])
        if not len(owners):
            return cls([], 1, 0)
        rows = rows[: MOST_CELLS // len(owners)]
        x = np.hstack([terms.matrix(cohort.values[rows, column]) for column, terms in candidates.items()], dtype=float)
        outcomes = cohort.outcomes[rows]
        counts = category_counts(outcomes, len(cohort.categories))
        points = _search(x, owners, outcomes, counts, len(rows) / len(np.unique(cohort.patients[rows])))
        items = [terms.item(points[owners == column]) for column, terms in candidates.items()]
        items = [item for item in items if item.most]
        if not items:
            return cls([], 1, 0)
        totals = chain(*layers_of(items, cohort.features))(torch.tensor(cohort.values[rows])).numpy()
        (per_point,), cuts = ordinal.weigh(totals, outcomes, counts, 1 / totals.std(axis=0))
        return cls(items, per_point, -ordinal.centre_of(cuts, counts))


def _candidates(cohort: Cohort, rows: Integers) -> dict[int, Terms]:
    """The terms of the features that enter the search, by column."""
    outcomes, patients = cohort.outcomes[rows], cohort.patients[rows]
    found = {
        column: Terms.of(feature, cohort.values[rows, column], outcomes, patients)
        for column, feature in enumerate(cohort.features)
    }

    def strength(column: int) -> float:
        """In proportion to the highest correlation of one of its terms with the outcome."""
        x = found[column].matrix(cohort.values[rows, column])
        shares = x.mean(axis=0)
        return float(np.max((outcomes - outcomes.mean()) @ x / np.sqrt(shares * (1 - shares)), initial=0))

    return {column: found[column] for column in sorted(sorted(found, key=strength)[-MOST_CANDIDATES:])}


def _search(x: Floats, owners: Integers, outcomes: Integers, counts: Floats, rows_per_patient: float) -> Integers:
    """Each term's points, which are 0 for all but a few."""
    scores = np.zeros(len(x))
    fit = ordinal.likelihood(scores, ordinal.even_cuts(counts), outcomes)
    terms: list[int] = []
    points, least_loss = np.zeros(len(owners), np.intp), np.inf
    for _ in range(ROUNDS):
        quadratic = Quadratic.near(scores, fit, x, owners, rows_per_patient)
        terms = quadratic.best_terms(terms)
        if not terms:
            break
        whole = quadratic.whole_points(terms)
        totals = x[:, terms] @ whole
        (per_point,), cuts = ordinal.weigh(totals[:, None], outcomes, counts, 1 / totals.std(keepdims=True))
        scores = per_point * totals
        fit = ordinal.likelihood(scores, cuts, outcomes)
        if fit.loss < least_loss:
            points[:], least_loss = 0, fit.loss
            points[terms] = whole
    return points
