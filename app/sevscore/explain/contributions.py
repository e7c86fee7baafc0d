"""Why this patient has this score: baseline Shapley values on the exported model.

Starting from the typical patient, features take this patient's values one at a time. A feature's contribution is the
change in score when its turn comes, averaged over the orders. A mixture is one of the patients met on the way.
"""

from functools import lru_cache
from math import comb

import numpy as np

from sevscore.arrays import Flags, Floats
from sevscore.scoring.assessment import rounded
from sevscore.scoring.model import Model

EXACT_UP_TO = 8
"""Up to this many features that are not typical, every mixture is scored. With more, the orders are sampled."""
ORDERS = 4
MANY = 100
"""Each order costs a run for every feature, so from this many features there are half as many orders."""
CELLS_AT_ONCE = 1_000_000
"""About this many values go to the model in one call, which bounds the memory."""


def reference_score(model: Model) -> float:
    """Score the typical patient, from whom contributions are measured."""
    return float(rounded(model.graph.run(model.typical[None])[0])[0])


def contributions(model: Model, values: Floats) -> Floats:
    """Each feature's part in the gap between a patient's score and the typical patient's: (patients, subjects).

    The summaries of one measurement take their turn together, and so have one part.
    `values` is (patients, features), for patients whom the rules accept. The parts are in units of the score.
    """
    differs = np.zeros((len(values), len(model.subjects)), bool)
    rows, columns = np.nonzero(values != model.typical)
    differs[rows, np.take(model.subject_of, columns)] = True
    # What is typical changes no mixture, so patients are grouped by how many of their values are not.
    counts, parts = differs.sum(axis=1), np.zeros(differs.shape)
    for count in np.unique(counts[counts > 0]).tolist():
        group = np.flatnonzero(counts == count)
        step = max(1, CELLS_AT_ONCE // (len(_mixtures(count)[0]) * values.shape[1]))
        for start in range(0, len(group), step):
            some = group[start : start + step]
            parts[some] = _alike(model, values[some], differs[some], count)
    return parts.round(10) + 0.0  # Adding 0 turns -0 into 0.


def _alike(model: Model, values: Floats, differs: Flags, count: int) -> Floats:
    """The contributions of patients who each differ from the typical one in `count` subjects."""
    own, weights = _mixtures(count)
    turns = (differs.cumsum(axis=1) - 1)[:, model.subject_of]
    mixed = np.where(own.T[turns].transpose(0, 2, 1), values[:, None], model.typical)
    scores, _ = model.graph.run(mixed.reshape(-1, values.shape[1]))
    parts = np.zeros(differs.shape)
    # A product by `@` would wake the threads of BLAS, which then spin on the cores that score.
    parts[differs] = np.einsum("pm,mf->pf", rounded(scores).reshape(len(values), -1), weights).ravel()
    return parts


@lru_cache(maxsize=256)
def _mixtures(count: int) -> tuple[Flags, Floats]:
    """Mixtures of the patient (True) with the typical one, and each mixture's weight in each feature's value."""
    return _all_mixtures(count) if count <= EXACT_UP_TO else _sampled_mixtures(count)


def _all_mixtures(count: int) -> tuple[Flags, Floats]:
    own = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    weight_by_others = np.array([1 / (count * comb(count - 1, others)) for others in range(count)])
    return own, np.where(own, 1, -1) * weight_by_others[own.sum(axis=1, keepdims=True) - own]


def _sampled_mixtures(count: int) -> tuple[Flags, Floats]:
    """Fixed random orders of the features, each also reversed: exact unless three or more features interact."""
    random = np.random.RandomState(0)  # Unlike `default_rng`, its stream is the same in every NumPy.
    places = np.array([random.permutation(count) for _ in range(ORDERS if count < MANY else ORDERS // 2)])
    places = np.concatenate([places, count - 1 - places])[:, None]
    entered = np.arange(count + 1)[:, None]
    weights = (places == entered - 1).astype(float) - (places == entered)
    return (places < entered).reshape(-1, count), weights.reshape(-1, count) / len(places)
