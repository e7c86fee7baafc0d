"""Boosted trees, which add steps and interactions to a smooth score.

Each tree takes a Newton step on the cumulative logit likelihood of `ordinal.py`. Trees are flat wherever the category
is certain, so starting from a smooth score keeps an order there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
import torch
from onnx import numpy_helper
from torch import Tensor

from sevscore.arrays import Floats
from sevscore_training.model.graph import GraphBuilder
from sevscore_training.model.inputs import Sample
from sevscore_training.model.layers import Dense, Layer, chain, rescale, run
from sevscore_training.model.ordinal import NARROWEST_CATEGORY, centre_of, likelihood, weigh

# Each stage adds this many trees, and the blend weighs the score after each.
STAGES = (30, 100, 290)
# The first stage suits noisy outcomes, where bold trees would change with every patient. The last finds sharp rules.
STAGE_SETTINGS = {
    "num_leaves": (15, 15, 40),
    "min_data_in_leaf": (10, 5, 5),
    "learning_rate": (0.14, 0.1, 0.1),
    "lambda_l2": (10, 3, 1),
    "path_smooth": (10, 5, 0),
    "feature_fraction_bynode": (0.5, 0.3, 0.4),
}
# With fewer rows than this for each column, a tree is mostly luck. The first stage then averages more of them, in
# shorter steps: up to four times as many.
ROWS_FOR_EACH_COLUMN = 75
SETTINGS = {
    "objective": "none",
    "feature_pre_filter": False,
    "num_threads": 1,
    "force_col_wise": True,
    "deterministic": True,
    "verbose": -1,
}
# These three bound the time that a tree takes on a long or a wide table.
MOST_ROWS = 300_000
CELLS_A_TREE = 4_000_000
BINS_IN_ALL = 10_000
# After each tree, the cuts take half a Newton step, and none longer than this.
LONGEST_CUT_STEP = 0.1
BRANCH_LEQ = 0


class Boosting:
    """Trees that are grown as far as they are asked for."""

    def __init__(self, sample: Sample, start: Layer) -> None:
        sample = sample.first(MOST_ROWS)
        self._outcomes, self._counts = sample.outcomes, sample.counts
        self._start = run(start, sample.x)[:, 0]
        self._cuts = weigh(self._start[:, None], sample.outcomes, sample.counts, np.ones(1)).cuts
        self._patience = float(np.clip(ROWS_FOR_EACH_COLUMN * sample.x.shape[1] / len(sample.x), 1, 4))
        self._ends: list[int] = []
        """The number of trees after each stage that has been grown."""
        self._centres: list[float] = []
        # LightGBM fails on a table in which nothing varies.
        self._can_split = np.ptp(sample.x, axis=0).any()
        settings = SETTINGS | {"seed": sample.seed, "monotone_constraints": sample.directions.tolist()}
        settings |= {"bagging_fraction": min(1, CELLS_A_TREE / sample.x.size), "bagging_freq": 1}
        settings |= {"max_bin": int(np.clip(BINS_IN_ALL // sample.x.shape[1], 31, 255))}
        self._booster = lightgbm.Booster(settings, lightgbm.Dataset(sample.x, sample.outcomes, params=settings))

    def added(self, shares: Sequence[float]) -> Layer:
        """What the trees add to the start after each stage from the first, times that stage's share, and summed.

        It costs no more than the last of those stages alone.
        """
        last = int(np.flatnonzero(shares)[-1]) + 1
        self._grow(last)
        centre = float(np.dot(shares[:last], self._centres[:last]))
        if not self._booster.num_trees():
            return Dense(np.zeros((self._booster.num_feature(), 1)), np.array([-centre]))
        # A tree counts in its own stage and in every later one.
        weights = [sum(shares[stage:]) for stage in range(last)]
        return chain(Forest(self._booster, self._ends[:last], weights), rescale(1, -centre))

    def _grow(self, stages: int) -> None:
        for stage in range(len(self._ends), stages):
            settings: dict[str, Any] = {name: each[stage] for name, each in STAGE_SETTINGS.items()}
            patience = self._patience if stage == 0 else 1
            settings["learning_rate"] /= patience
            if self._can_split:
                self._booster.reset_parameter(settings)
                for _ in range(round(STAGES[stage] * patience)):
                    self._booster.update(fobj=self._derivatives)
            self._ends.append(self._booster.num_trees())
            self._centres.append(centre_of(self._cuts, self._counts))

    def _derivatives(self, sums: Floats, _: object) -> tuple[Floats, Floats]:
        """LightGBM calls this before each tree. The cuts must part as the scores do, so it also moves those."""
        terms = likelihood(self._start + sums, self._cuts, self._outcomes)
        step = np.clip(terms.by_cut / (2 * terms.cut_curvature + 2), -LONGEST_CUT_STEP, LONGEST_CUT_STEP)
        gaps = NARROWEST_CATEGORY * np.arange(len(step))
        self._cuts = np.maximum.accumulate(self._cuts - step - gaps) + gaps
        return terms.by_score, terms.curvature + 1e-6


@dataclass(frozen=True)
class Forest:
    """A weighted sum of a booster's trees."""

    booster: lightgbm.Booster
    ends: list[int]
    """The number of trees after each stage."""
    weights: list[float]
    """One for the trees that each stage adds."""

    def __call__(self, x: Tensor) -> Tensor:
        sums = np.zeros(len(x))
        for weight, start, end in zip(self.weights, [0, *self.ends], self.ends, strict=False):
            if start < end:
                sums += weight * np.asarray(self.booster.predict(x.numpy(), start, end - start, True, num_threads=1))
        return torch.tensor(sums)[:, None]

    def write(self, graph: GraphBuilder, x: str) -> str:
        branches: list[tuple[int, float, int, int, int, int]] = []
        leaves: list[float] = []

        def place(node: dict[str, Any], weight: float) -> tuple[int, int]:
            """Store a node after its children; gives its index, and whether it is a leaf."""
            if "leaf_value" in node:
                leaves.append(weight * node["leaf_value"])
                return len(leaves) - 1, 1
            children = *place(node["left_child"], weight), *place(node["right_child"], weight)
            branches.append((node["split_feature"], node["threshold"], *children))
            return len(branches) - 1, 0

        roots = []
        weights = np.repeat(self.weights, np.diff([0, *self.ends]))
        for tree, weight in zip(self.booster.dump_model(len(weights))["tree_info"], weights, strict=False):
            root = tree["tree_structure"]
            if "leaf_value" in root:  # A root must be a branch.
                root = {"split_feature": 0, "threshold": 0.0, "left_child": root, "right_child": root}
            roots.append(place(root, weight)[0])
        columns, cuts, left, left_is_leaf, right, right_is_leaf = zip(*branches, strict=True)
        return graph.add(
            "TreeEnsemble",
            x,
            domain="ai.onnx.ml",
            n_targets=1,
            tree_roots=roots,
            nodes_featureids=columns,
            nodes_modes=numpy_helper.from_array(np.full(len(cuts), BRANCH_LEQ, np.uint8)),
            nodes_splits=numpy_helper.from_array(np.array(cuts, float)),
            nodes_truenodeids=left,
            nodes_trueleafs=left_is_leaf,
            nodes_falsenodeids=right,
            nodes_falseleafs=right_is_leaf,
            leaf_targetids=[0] * len(leaves),
            leaf_weights=numpy_helper.from_array(np.array(leaves, float)),
        )
