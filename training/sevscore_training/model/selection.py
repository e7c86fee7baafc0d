"""Choosing among members, each of which estimates severity: the expected category, from 0 to 1."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import isotonic_regression, nnls

from sevscore.arrays import Flags, Floats, Integers
from sevscore_training.model.folds import ExcludedFolds
from sevscore_training.model.members import Members
from sevscore_training.model.trees import STAGES

CANDIDATES = ("linear", "additive", "network", "shallow trees", "deep trees")
"""From the simplest to the most complex."""
TIE = 0.0005
"""The share of the outcome's variance that is too small to be worth a more complex model."""
NEGLIGIBLE = 0.0001
"""And the share that is too small to be worth more trees, or one more member of a blend."""
EVENNESS = 5.0
"""How many patients' worth of evidence pull the members' shares toward each other."""
PILED_UP = 0.2
"""With less than this share of the variance unexplained, most patients' outcomes are nearly certain."""
BLURRED_SHARES = (0.2, 0.1, 0.05)
BLURRED_COST = 0.002
"""The skill, from 0 to 1, that may be given up for a meaningful order inside each category."""


@dataclass(frozen=True)
class Part:
    member: str
    stage: int = 0
    share: float = 1


def choose(members: Members, excluded: ExcludedFolds) -> list[Part]:
    """The best stage of each candidate, blended; those that add nothing are left out."""
    truth = truth_of(members, excluded)
    stages = [_best_stage(member, members, excluded) for member in CANDIDATES]
    estimates = [members.unseen_severities(*pair, excluded) for pair in zip(CANDIDATES, stages, strict=True)]
    shares = simplest_shares(np.column_stack(estimates) - truth[:, None], float(truth.var()))
    return [part for part in map(Part, CANDIDATES, stages, shares.tolist()) if part.share]


def _best_stage(member: str, members: Members, excluded: ExcludedFolds) -> int:
    """Training goes on until two stages in a row have not paid."""
    truth, best, least = truth_of(members, excluded), 0, np.inf
    for stage in range(len(STAGES) if "trees" in member else 1):
        error = float(np.mean((members.unseen_severities(member, stage, excluded) - truth) ** 2))
        if error < least - NEGLIGIBLE * truth.var():
            best, least = stage, error
        elif stage == best + 2:
            break
    return best


def simplest_shares(errors: Floats, variance: float) -> Floats:
    """Each member's share, from its errors (patients, members), with the simplest member first.

    One member alone is taken if it ties with the blend of all; else those that add next to nothing are dropped,
    from the most complex down.
    """

    def mean_error(shares: Floats) -> float:
        return float(np.mean((errors @ shares) ** 2))

    members = np.arange(errors.shape[1])
    best = _shares(errors, members >= 0)
    least = mean_error(best)
    for alone in np.eye(len(members)):
        # The blend is judged on the patients that chose its shares, which flatters it by about one patient's error.
        if mean_error(alone) <= least * (1 + 1 / len(errors)) + TIE * variance:
            return np.array(alone)
    for member in members[::-1]:
        kept = (best > 0) & (members != member)
        if kept.any() and mean_error(simpler := _shares(errors, kept)) <= least + NEGLIGIBLE * variance:
            best = simpler
    return best


def _shares(errors: Floats, kept: Flags) -> Floats:
    """The kept members' shares with the least squared error. None is negative, so a blend stays monotone."""
    own = errors[:, kept]
    root = np.linalg.cholesky(own.T @ own / (np.mean(own**2) or 1) + EVENNESS * np.eye(kept.sum()))
    shares = np.zeros(len(kept))
    shares[kept], _ = nnls(root.T, np.linalg.solve(root, np.ones(kept.sum())))
    return shares / float(shares.sum())


def with_blurred(parts: list[Part], members: Members, excluded: ExcludedFolds) -> list[Part]:
    """Add the blurred network where severity is too flat to say who is near a boundary, if it costs little."""
    plain, truth = severities(parts, members, excluded), truth_of(members, excluded)
    if np.mean((plain - truth) ** 2) >= PILED_UP * truth.var():
        return parts
    outcomes = members.tuning_outcomes(excluded)
    tolerated = _best_skill(plain, outcomes) - BLURRED_COST
    for share in BLURRED_SHARES:
        mixed = [*(replace(part, share=part.share * (1 - share)) for part in parts), Part("blurred network", 0, share)]
        if _best_skill(severities(mixed, members, excluded), outcomes) >= tolerated:
            return mixed
    return parts


def severities(parts: list[Part], members: Members, excluded: ExcludedFolds) -> Floats:
    """The blend's estimate for each tuning row."""
    estimates = [members.unseen_severities(part.member, part.stage, excluded) for part in parts]
    return np.average(estimates, axis=0, weights=[part.share for part in parts]).astype(float)


def truth_of(members: Members, excluded: ExcludedFolds) -> Floats:
    return members.tuning_outcomes(excluded) / (len(members.cohort.categories) - 1)


def _best_skill(scores: Floats, outcomes: Integers) -> float:
    """The share of the ranked probability score that the best ordered head would remove."""
    at_least = (outcomes[scores.argsort(kind="stable")] > np.arange(outcomes.max())[:, None]).astype(float)
    error = sum(np.mean((isotonic_regression(events).x - events) ** 2) for events in at_least)
    return float(1 - error / at_least.var(axis=1).sum())
