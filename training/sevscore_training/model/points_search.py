"""Choosing a few terms, and whole points for them.

Near given scores, the log likelihood of `ordinal.py` less a ridge penalty is about a quadratic in the terms' weights w:

    gain(w) = pull'w − w' curvature w / 2

On that, the worth of adding, dropping or exchanging a term is a few small matrix products, however many the patients.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore_training.model.ordinal import Terms

MOST_FEATURES, MOST_TERMS, MOST_TOTAL = 10, 14, 30
# A term must raise the log likelihood by this much to earn its line on the card.
TERM_COST = 2.0
# The prior on a term's weight has this standard deviation, in log odds.
WEIGHT_SD = 1.0
# Smaller points are easier to add, so they may give up this share of the gain that the best whole points have.
FOR_SMALL_POINTS = 0.003


class Subset(NamedTuple):
    worth: float
    """The gain, less the cost of the terms."""
    terms: list[int]


@dataclass(frozen=True)
class Quadratic:
    pull: Floats
    curvature: Floats
    owners: Integers
    """(terms,): each term's feature."""

    @classmethod
    def near(cls, scores: Floats, fit: Terms, x: Floats, owners: Integers, rows_per_patient: float) -> Self:
        """`x` is (rows, terms). A patient's rows count as one, and centring stands in for the intercept."""
        roots = np.sqrt(fit.curvature)
        scaled = x - fit.curvature @ x / fit.curvature.sum()
        pull = (fit.curvature * scores - fit.by_score) @ scaled
        scaled *= roots[:, None]
        ridge = np.eye(len(owners)) / WEIGHT_SD**2
        return cls(pull / rows_per_patient, scaled.T @ scaled / rows_per_patient + ridge, owners)

    def weights(self, terms: list[int]) -> Floats:
        return np.linalg.solve(self.curvature[np.ix_(terms, terms)], self.pull[terms]).astype(np.float64)

    def best_terms(self, start: list[int]) -> list[int]:
        """Add, drop or exchange one term at a time, for as long as that helps. Every weight stays positive."""
        best = max([Subset(0, []), *self._as_it_is(start)])
        while True:
            terms = best.terms
            smaller = [[term for term in terms if term != dropped] for dropped in terms]
            moves = [move for kept in [terms, *smaller] for move in (*self._as_it_is(kept), *self._with_one_more(kept))]
            found = max(moves)
            if found.worth <= best.worth + 1e-6:
                return terms
            best = found

    def _as_it_is(self, terms: list[int]) -> Iterator[Subset]:
        weights = self.weights(terms)
        if (weights > 0).all():
            yield Subset(float(weights @ self.pull[terms]) / 2 - TERM_COST * len(terms), terms)

    def _with_one_more(self, terms: list[int]) -> Iterator[Subset]:
        """The best of the additions that the limits allow, by the block inverse of the larger curvature."""
        if len(terms) == MOST_TERMS:
            return
        across = self.curvature[terms]
        overlaps = np.linalg.inv(across[:, terms]) @ across
        weights = self.weights(terms)
        pulls = self.pull - weights @ across
        added = pulls / (self.curvature.diagonal() - (overlaps * across).sum(axis=0)).clip(min=1e-9)
        allowed = (added > 0) & (weights[:, None] > overlaps * added).all(axis=0)
        allowed[terms] = False
        if len({*self.owners[terms]}) == MOST_FEATURES:
            allowed &= np.isin(self.owners, self.owners[terms])
        if allowed.any():
            term = int(np.where(allowed, pulls * added, -1).argmax())
            gain = (weights @ self.pull[terms] + pulls[term] * added[term]) / 2
            yield Subset(gain - TERM_COST * (len(terms) + 1), [*terms, term])

    def whole_points(self, terms: list[int]) -> Integers:
        """Points for these terms that sum to at most `MOST_TOTAL`: of many roundings, the smallest that is as good."""
        pull, curvature = self.pull[terms], self.curvature[np.ix_(terms, terms)]

        def gains(trials: Integers) -> Floats:
            """Each row's gain when a point has the weight that suits it best."""
            found = (trials @ pull).clip(min=0) ** 2 / (2 * ((trials @ curvature) * trials).sum(axis=1) + 1e-12)
            return np.where((trials >= 0).all(axis=1) & (trials.sum(axis=1) <= MOST_TOTAL), found, -1)

        weights, steps = self.weights(terms), np.eye(len(terms), dtype=np.intp)
        moves = np.vstack([0 * steps[:1], steps, -steps])
        roundings = []
        for total in np.arange(1, MOST_TOTAL + 0.1, 0.5):
            points = (weights * total / weights.sum()).round().astype(np.intp)
            while move := gains(points + moves).argmax():
                points = points + moves[move]
            roundings.append(points)
        trials = np.array(sorted(roundings, key=sum))
        found = gains(trials)
        smallest: Integers = trials[np.argmax(found >= (1 - FOR_SMALL_POINTS) * found.max())]
        return smallest
