"""The measures of an ordered prediction. Outcomes and assigned categories are (rows,) indices, least severe first."""

import math

import numpy as np
from scipy.special import expit, logit

from sevscore.arrays import Flags, Floats, Integers
from sevscore_training.evidence.intervals import Estimate, mean, undefined

FEWEST_EVENTS = 5
"""With fewer, the rows say too little of their own spread for an interval or a regression."""
SUREST = 1e-12
NEWTON_STEPS = 50


def ranks(scores: Floats) -> Integers:
    """Each score's place among the distinct scores."""
    return np.unique(scores, return_inverse=True)[1]


def concordance(places: Integers, outcomes: Integers | Flags) -> Estimate:
    """The ORC, from the scores' `ranks`: the mean AUC over all pairs of the categories present. Of two, their AUC."""
    counts = np.bincount(outcomes)
    present = np.flatnonzero(counts)
    if len(present) < 2:
        return undefined(len(places))
    # For each row, the sum over the other categories of the share of their rows that it is rightly ordered against.
    right = np.zeros(len(places))
    for category in present:
        tied = np.bincount(places[outcomes == category], minlength=places.max() + 1) / counts[category]
        below = (tied.cumsum() - tied / 2)[places]
        right += (outcomes > category) * below + (outcomes < category) * (1 - below)
    means = np.bincount(outcomes, right) / np.maximum(counts, 1)
    pairs = math.comb(len(present), 2)
    weights = 1 / np.sqrt(np.where(counts >= FEWEST_EVENTS, counts * (counts - 1.0), np.nan))
    own = outcomes.astype(np.intp)
    return Estimate(float(means.sum() / (2 * pairs)), (right - means[own]) * weights[own] / pairs)


def risks(probabilities: Floats) -> Floats:
    """(rows, categories − 1): the risk of "this category or worse", from the second category on."""
    return probabilities[:, :0:-1].cumsum(axis=1)[:, ::-1]


def ranked_probability_score(probabilities: Floats, outcomes: Integers) -> Estimate:
    """The mean, over the boundaries, of the Brier score of "this category or worse"."""
    happened = outcomes[:, None] >= np.arange(1, probabilities.shape[1])
    return mean(np.square(risks(probabilities) - happened).mean(axis=1))


def skill(probabilities: Floats, outcomes: Integers) -> Estimate:
    """The percent of the ranked probability score removed, against always predicting the category shares."""
    shares = np.bincount(outcomes, minlength=probabilities.shape[1]) / len(outcomes)
    guessing = ranked_probability_score(np.broadcast_to(shares, probabilities.shape), outcomes)
    return (ranked_probability_score(probabilities, outcomes) / guessing).rescaled(-100, 100)


def log_loss(probabilities: Floats, outcomes: Integers) -> Estimate:
    return mean(-np.log(np.maximum(probabilities[np.arange(len(outcomes)), outcomes], SUREST)))


def weighted_kappa(assigned: Integers, outcomes: Integers) -> Estimate:
    """Cohen's kappa with quadratic weights."""
    given, seen = assigned.astype(float), outcomes.astype(float)
    # Each row's mean disagreement with all the rows, from either side.
    by_chance = mean((given - seen.mean()) ** 2 + seen.var() + (seen - given.mean()) ** 2 + given.var())
    return (mean((given - seen) ** 2) / Estimate(by_chance.value / 2, by_chance.influence)).rescaled(-1, 1)


def calibration_intercept(risk: Floats, events: Flags) -> Estimate:
    """Give the intercept of a logistic fit with logit(risk) as its offset. Above 0, the risks are too low."""
    if not _has_both(events):
        return undefined(len(risk))
    return _logistic(np.ones((1, len(risk))), _log_odds(risk), events)


def calibration_slope(risk: Floats, events: Flags) -> Estimate:
    """Of a logistic fit on logit(risk). Below 1, the risks are too extreme. Undefined where they separate events."""
    odds = _log_odds(risk)
    if not _has_both(events) or odds[events].min() >= odds[~events].max() or odds[events].max() <= odds[~events].min():
        return undefined(len(risk))
    return _logistic(np.stack([np.ones(len(risk)), odds - odds.mean()]), odds, events).rescaled(1, 1)


def risk_groups(risk: Floats, groups: int) -> Integers:
    """Near-equal groups by rising risk. Equal risks stay together, or the file's order would show as miscalibration."""
    ordered = np.sort(risk)
    return np.unique(ordered[np.arange(1, groups) * len(risk) // groups]).searchsorted(risk, "right")


def calibration_error(risk: Floats, events: Flags) -> float:
    """The mean gap between predicted and observed, in tenths of the rows."""
    return float(np.abs(np.bincount(risk_groups(risk, 10), risk - events)).sum() / len(risk))


def net_benefit(risk: Floats, events: Flags, cut_offs: Floats) -> Floats:
    """Give the net benefit of acting on each row whose risk is at least the cut-off, for each cut-off."""
    true, false = (len(part) - np.sort(part).searchsorted(cut_offs) for part in (risk[events], risk[~events]))
    benefit: Floats = (true - false * cut_offs / (1 - cut_offs)) / len(risk)
    return benefit


def _has_both(events: Flags) -> bool:
    return bool(FEWEST_EVENTS <= events.sum() <= len(events) - FEWEST_EVENTS)


def _log_odds(risk: Floats) -> Floats:
    odds: Floats = logit(np.clip(risk, SUREST, 1 - SUREST))
    return odds


def _logistic(terms: Floats, offset: Floats, events: Flags) -> Estimate:
    """The last of the (terms, rows) coefficients, by Newton's method: scikit-learn has no offset and no influences."""
    coefficients, odds, fitted = np.zeros(len(terms)), offset, expit(offset)
    for _ in range(NEWTON_STEPS):
        inverse = np.linalg.pinv((terms * (fitted * (1 - fitted))) @ terms.T, hermitian=True)
        step = inverse @ (terms @ (events - fitted))
        if np.abs(step).max() < 1e-7:
            return Estimate(float(coefficients[-1]), inverse[-1] @ terms * (events - fitted))
        change = step @ terms
        size = min(1, 10 / np.abs(change).max())
        # Far from the optimum a full step overshoots: shorten it until the likelihood still rises near its end.
        while size * np.abs(change).max() > 1 and change @ (events - expit(odds + 0.75 * size * change)) < 0:
            size /= 2
        coefficients, odds = coefficients + size * step, odds + size * change
        fitted = expit(odds)
    return undefined(len(events))
