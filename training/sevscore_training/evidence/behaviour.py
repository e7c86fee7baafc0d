"""What the exported model does: how its scores spread, what they mean, and how each feature moves them."""

import numpy as np

from sevscore import Scorer
from sevscore.arrays import Floats
from sevscore.artifact.sidecar import Feature
from sevscore_training import privacy
from sevscore_training.evidence.intervals import count_patients
from sevscore_training.evidence.performance import SMALLEST_GROUP, Data, Predictions

CURVE_ROWS = 4000
NEAR_THRESHOLD = np.array([-0.03, -0.01, 0, 0.01, 0.03])
# The features share this many runs of the model, but each gets at least the fewest rows.
EFFECT_RUNS = 20_000
FEWEST_EFFECT_ROWS = 100
EFFECT_POINTS = 21


def scores(judged: Predictions, scorer: Scorer, values: Floats, random: np.random.Generator) -> Data:
    """The held-out scores' histogram by outcome, and the exported model's probabilities along the same axis."""
    thresholds = scorer.sidecar.thresholds
    low, high = np.quantile(judged.scores, [0.005, 0.995])
    low, high = np.floor(min(low, thresholds[0] - 0.1) * 10) / 10, np.ceil(max(high, thresholds[-1] + 0.1) * 10) / 10
    edges = np.linspace(low, high, int(np.clip(np.sqrt(len(judged.scores)), 8, 40)) + 1)
    groups = [judged.outcomes == category for category in range(len(thresholds) + 1)]
    # Blurring moves patients between bars in runs of five, so that no bar holds fewer.
    histogram = [
        np.histogram(privacy.blurred(judged.scores[rows], judged.patients[rows]).clip(low, high), edges)[0].tolist()
        if count_patients(judged.patients[rows]) >= SMALLEST_GROUP
        else None
        for rows in groups
    ]
    seen, probabilities = scorer.graph.run(_sample(values, CURVE_ROWS, random))
    # A sharp head turns within a small step of each threshold.
    order, grid = seen.argsort(), np.union1d(np.linspace(low, high, 81), np.add.outer(thresholds, NEAR_THRESHOLD))
    grid = grid[(grid >= seen.min()) & (grid <= seen.max())]
    return {
        "edges": edges.round(4).tolist(),
        "histogram": histogram,
        "grid": grid.round(4).tolist(),
        "probabilities": [np.interp(grid, seen[order], column[order]).round(4).tolist() for column in probabilities.T],
    }


def effects(scorer: Scorer, values: Floats) -> list[Data]:
    """Partial dependence: the change in patients' scores when one feature moves from its typical value.

    The strongest come first. `low` and `high` hold the middle 80% of the patients, and part only with interactions.
    Effects belong to the model, so one that has them from training keeps them, whoever it is judged on later.
    """
    if "effects" in scorer.sidecar.metrics:
        return strongest_first(scorer.sidecar.metrics["effects"])
    features = scorer.sidecar.features
    patients = _evenly(values, CURVE_ROWS)
    by_score = patients[scorer.graph.run(patients)[0].argsort(kind="stable")]
    runs = EFFECT_RUNS // len(features)
    return strongest_first([_effect(scorer, by_score, column, runs) for column in range(len(features))])


def strongest_first(found: list[Data]) -> list[Data]:
    """Give each effect its `strength`, the largest change that it shows in either direction, and sort by that."""
    measured = [
        effect | {"strength": max(abs(change) for change in [*effect["change"], effect["if_missing"] or 0])}
        for effect in found
    ]
    return sorted(measured, key=lambda effect: -effect["strength"])


def _effect(scorer: Scorer, by_score: Floats, column: int, runs: int) -> Data:
    feature = scorer.sidecar.features[column]
    grid = _grid(feature)
    settings = [*grid, *([np.nan] if feature.missing_share else [])]
    # Patients taken evenly along the score stand for the cohort better than a random draw does.
    patients = _evenly(by_score, max(runs // len(settings), FEWEST_EFFECT_ROWS))
    moved = np.array([_scores_with(scorer, patients, column, setting) for setting in settings])
    changes = moved - _scores_with(scorer, patients, column, feature.typical)
    middle, low, high = np.round([changes.mean(axis=1), *np.quantile(changes, [0.1, 0.9], axis=1)], 4).tolist()
    return {
        "feature": feature.name,
        "values": [feature.decode(value) for value in grid],
        "change": middle[: len(grid)],
        "low": low[: len(grid)],
        "high": high[: len(grid)],
        "if_missing": middle[-1] if feature.missing_share else None,
    }


def _scores_with(scorer: Scorer, patients: Floats, column: int, setting: float) -> Floats:
    changed = patients.copy()
    changed[:, column] = setting
    return scorer.graph.run(changed)[0]


def _grid(feature: Feature) -> Floats:
    if not feature.training_range:
        return np.arange(len(feature.choices), dtype=float)
    # The training quantiles add points where a skewed feature has its patients.
    dense = feature.distribution.edges if feature.distribution else []
    points = np.concatenate([np.linspace(*feature.training_range, EFFECT_POINTS), dense, [feature.typical]])
    return np.unique(points.clip(*feature.training_range))


def _evenly(values: Floats, rows: int) -> Floats:
    """The middle row of each of so many equal parts; all the rows if there are no more than that."""
    rows = min(rows, len(values))
    return values[(2 * np.arange(rows) + 1) * len(values) // (2 * rows)]


def _sample(values: Floats, rows: int, random: np.random.Generator) -> Floats:
    return values[random.choice(len(values), min(rows, len(values)), replace=False)]
