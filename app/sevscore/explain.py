"""Why this patient has this score: baseline Shapley values on the exported model."""

from collections.abc import Mapping
from functools import lru_cache
from math import comb
from typing import Any

import numpy as np

from sevscore.arrays import Flags, Floats
from sevscore.assessment import rounded
from sevscore.patients import plain
from sevscore.scorer import Result, Scorer
from sevscore.tipping import TippingPoint, tipping_points

EXACT_UP_TO = 10
MIXTURES = 2**EXACT_UP_TO
CELLS_AT_ONCE = 1_000_000


class Explanation(Result):
    """`reference_score`, the typical training patient's, and the contributions add up to the score."""

    reference_score: float
    contributions: dict[str, float]
    tipping_points: list[TippingPoint]


def explain(scorer: Scorer, features: Mapping[str, Any]) -> Explanation:
    result = scorer.score(features)
    values = np.array([scorer.reader.read(plain(features))[0]], float)
    if verdict := scorer.rules.judge(values):
        values = verdict.values
    names = [feature.name for feature in scorer.sidecar.features]
    return {
        **result,
        "reference_score": reference_score(scorer),
        "contributions": dict(zip(names, contributions(scorer, values)[0].tolist(), strict=True)),
        "tipping_points": tipping_points(scorer, values[0]),
    }


def reference_score(scorer: Scorer) -> float:
    return float(rounded(scorer.graph.run(scorer.typical[None])[0])[0])


def contributions(scorer: Scorer, values: Floats) -> Floats:
    """Each feature's part in the gap between a patient's score and the typical patient's: (patients, features).

    `values` are those of patients whom the rules accept, as the verdict has them.
    """
    own, weights = _mixtures(len(scorer.typical))
    parts = np.empty(values.shape)
    step = max(1, CELLS_AT_ONCE // own.size)
    for start in range(0, len(values), step):
        mixed = np.where(own, values[start : start + step, None], scorer.typical)
        scores, _ = scorer.graph.run(mixed.reshape(-1, own.shape[1]))
        parts[start : start + step] = rounded(scores).reshape(len(mixed), -1) @ weights
    return parts.round(10) + 0.0  # A feature at its typical value gets 0, not -1e-17 or -0.


@lru_cache(maxsize=16)
def _mixtures(count: int) -> tuple[Flags, Floats]:
    """Mixtures of the patient (True) with the typical one, and each mixture's weight in each feature's value."""
    return _all_mixtures(count) if count <= EXACT_UP_TO else _sampled_mixtures(count)


def _all_mixtures(count: int) -> tuple[Flags, Floats]:
    own = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    by_company = np.array([1 / (count * comb(count - 1, others)) for others in range(count)])
    return own, np.where(own, 1, -1) * by_company[own.sum(axis=1, keepdims=True) - own]


def _sampled_mixtures(count: int) -> tuple[Flags, Floats]:
    """Fixed random orders of the features, each also reversed: exact unless three or more features interact."""
    random = np.random.RandomState(0)  # Unlike `default_rng`, its stream is the same in every NumPy.
    places = np.array([random.permutation(count) for _ in range(max(4, MIXTURES // (2 * count)))])
    places = np.concatenate([places, count - 1 - places])[:, None]
    entered = np.arange(count + 1)[:, None]
    weights = (places == entered - 1).astype(float) - (places == entered)
    return (places < entered).reshape(-1, count), weights.reshape(-1, count) / len(places)
