"""Boosted trees, which `auto` blends in where the truth has steps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import lightgbm
import numpy as np
import torch
from onnx import numpy_helper
from torch import Tensor

from sevscore_training.model.graph import GraphBuilder
from sevscore_training.model.inputs import Sample
from sevscore_training.model.layers import Activation, Layer, chain

STAGES = (15, 25, 40, 65, 100, 160, 260, 420)
"""The numbers of trees that cross-validation chooses among."""
SETTINGS = {
    "objective": "cross_entropy",
    "learning_rate": 0.1,
    "lambda_l2": 1,
    "feature_fraction_bynode": 0.5,
    "feature_pre_filter": False,
    "num_threads": 1,
    "force_col_wise": True,
    "deterministic": True,
    "verbose": -1,
}
MOST_ROWS = 300_000
CELLS_A_TREE = 4_000_000
BINS_IN_ALL = 10_000
"""These three bound the time that a tree takes on a long or a wide table."""
BRANCH_LEQ = 0


def fit_shallow_trees(sample: Sample) -> list[Layer]:
    """Small trees with random cuts, which add up to smooth effects."""
    return _fit(sample, {"num_leaves": 8, "min_data_in_leaf": 5, "extra_trees": True})


def fit_deep_trees(sample: Sample) -> list[Layer]:
    """Larger trees with the best cuts, which find sharp rules."""
    return _fit(sample, {"num_leaves": 31, "min_data_in_leaf": 10})


def _fit(sample: Sample, shape: dict[str, Any]) -> list[Layer]:
    """The expected category, from 0 to 1, at each stage."""
    sample = sample.first(MOST_ROWS)
    settings = SETTINGS | shape | {"seed": sample.seed, "monotone_constraints": sample.directions.tolist()}
    settings |= {"bagging_fraction": min(1, CELLS_A_TREE / sample.x.size), "bagging_freq": 1}
    settings |= {"max_bin": int(np.clip(BINS_IN_ALL // sample.x.shape[1], 31, 255))}
    booster = lightgbm.Booster(
        settings, lightgbm.Dataset(sample.x, sample.outcomes / sample.boundaries, params=settings)
    )
    return [chain(Forest(booster, trees), Activation("Sigmoid")) for trees in STAGES]


@dataclass(frozen=True)
class Forest:
    """The sum of a booster's first trees, which are grown when they are first needed."""

    booster: lightgbm.Booster
    trees: int

    @cached_property
    def _grown(self) -> lightgbm.Booster:
        for _ in range(self.booster.current_iteration(), self.trees):
            self.booster.update()
        return self.booster

    def __call__(self, x: Tensor) -> Tensor:
        sums = self._grown.predict(x.numpy(), num_iteration=self.trees, raw_score=True, num_threads=1)
        return torch.tensor(sums)[:, None]

    def write(self, graph: GraphBuilder, x: str) -> str:
        branches: list[tuple[int, float, int, int, int, int]] = []
        leaves: list[float] = []

        def place(node: dict[str, Any]) -> tuple[int, int]:
            """Store a node after its children; gives its index, and whether it is a leaf."""
            if "leaf_value" in node:
                leaves.append(node["leaf_value"])
                return len(leaves) - 1, 1
            children = *place(node["left_child"]), *place(node["right_child"])
            branches.append((node["split_feature"], node["threshold"], *children))
            return len(branches) - 1, 0

        roots = []
        for tree in self._grown.dump_model(self.trees)["tree_info"]:
            root = tree["tree_structure"]
            if "leaf_value" in root:  # A root must be a branch.
                root = {"split_feature": 0, "threshold": 0.0, "left_child": root, "right_child": root}
            roots.append(place(root)[0])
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
