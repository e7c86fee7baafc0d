"""The default encoder: a weighted sum of the members' scores, weighed on patients whom they never saw.

Nothing is chosen outright. The shares start from usual ones and move only as far as the evidence carries them, so
that another seed, or a few patients more or fewer, gives nearly the same model.
"""

from dataclasses import dataclass

import numpy as np

from sevscore.arrays import Floats
from sevscore_training.model.folds import ExcludedFolds
from sevscore_training.model.inputs import category_counts
from sevscore_training.model.layers import Layer, Sum
from sevscore_training.model.members import Members
from sevscore_training.model.ordinal import likelihood, weigh
from sevscore_training.model.trees import STAGES

# These are by member and stage. Only the trees have stages.
USUAL_SHARES = {("additive", 0): 0.25, ("network", 0): 0.25, ("linear", 0): 0.0, ("trees", 1): 0.5}
# A share moves by a tenth from its usual one if that gains a two-hundredth of this in log likelihood.
FIRMNESS = 60.0
# A smaller share would not repay the time that it adds to scoring.
LEAST_SHARE = 0.01
# Trees take most of the time of scoring, so more are grown only while they remove this share of the loss.
LEAST_GAIN = 0.0025
# In a small cohort, luck gains that much. So they must also add this to the log likelihood.
LEAST_EVIDENCE = 2.0


@dataclass(frozen=True)
class Blend:
    score: Layer
    """From the inputs to a column of scores."""
    unseen: Floats
    """Each tuning row's score from members that were fitted without it."""
    shares: dict[str, float]


def blend(members: Members, excluded: ExcludedFolds) -> Blend:
    outcomes = members.tuning_outcomes(excluded)
    counts = category_counts(outcomes, len(members.cohort.categories))

    def weighed(usual: dict[tuple[str, int], float]) -> tuple[float, Floats, Floats]:
        unseen = np.column_stack([members.unseen(member, stage, excluded) for member, stage in usual])
        start = np.array([*usual.values()])
        weights, cuts = weigh(unseen, outcomes, counts, start, FIRMNESS)
        shares = weights / weights.sum() if weights.any() else start
        return likelihood(unseen @ weights, cuts, outcomes).loss, unseen, shares

    usual = dict(USUAL_SHARES)
    loss, unseen, shares = weighed(usual)
    for stage in range(2, len(STAGES) + 1):
        longer = usual | {("trees", stage): 0.0}
        trial = weighed(longer)
        if loss - trial[0] < max(LEAST_GAIN * loss, LEAST_EVIDENCE):
            break
        usual, (loss, unseen, shares) = longer, trial
    shares = np.where(shares < LEAST_SHARE, 0, shares)
    shares /= shares.sum()
    share_of = dict(zip(usual, shares.tolist(), strict=True))
    by_stage = [share for (member, _), share in share_of.items() if member == "trees"]
    smooth = {member: share for (member, _), share in share_of.items() if member != "trees"}
    # The trees' start joins the smooth members' own shares, so that each of those is worked out once.
    start = members.trees_start(excluded)
    weights = {member: share + start.get(member, 0) * sum(by_stage) for member, share in smooth.items()}
    score = members.weighted(weights, excluded)
    if any(by_stage):
        score = Sum((score, members.trees(excluded).added(by_stage)))
    parts = smooth | {"trees": sum(by_stage)}
    return Blend(score, unseen @ shares, {member: share for member, share in parts.items() if share})
