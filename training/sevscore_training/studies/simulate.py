"""The synthetic Pathogen A cohort of Csirmaz (2025), and the figures by which a scorer is judged on it."""

from collections.abc import Iterator

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Feature, Outcome
from sevscore_training.cohort import Cohort, typical_value

CATEGORIES = ["home", "hospital", "died"]
OUTCOME = "outcome"
FLAGS = ["prev_infection_a", "prev_infection_b", "acute_infection_b", "cancer_diagnosis"]
RANGES = {
    "weight_deviation": (-100, 100),
    "age": (0, 100),
    "blood_pressure_deviation": (0, 100),
    "years_smoked": (0, 86),
}
NAMES = [*FLAGS, *RANGES]
BLOCK = 200_000
NEARBY = np.array([30, 15, 15])
"""The standard deviations of the noise on weight, age and blood pressure that defines nearness."""
COPIES = 200


def draw(rows: int, seed: int) -> Iterator[Floats]:
    """Patients' values, in blocks. Numbers have two decimals, so a written cohort keeps its outcomes."""
    random = np.random.default_rng(seed)
    for start in range(0, rows, BLOCK):
        *flags, weight, age, pressure, smokes, smoked = random.random((min(BLOCK, rows - start), 9)).T
        years = np.where(smokes < 0.5, np.maximum(0, 2 + smoked * (100 * age - 16)), 0)
        numbers = [200 * weight - 100, 100 * age, 100 * pressure, years]
        yield np.column_stack([*(flag < 0.5 for flag in flags), *numbers]).round(2)


def outcomes_of(values: Floats) -> Integers:
    had_a, had_b, acute, cancer = values[:, :4].T > 0
    weight, age, pressure, smoked = values[:, 4:].T
    effective_age = age + 1.2 * smoked + 0.1 * weight
    overdrive = -0.1 * age - 2 * smoked + 10 * cancer + 5 * had_b
    strain = 0.2 * age + 0.8 * smoked + 0.6 * weight + pressure + 30 * cancer
    home, hospital, died = range(3)
    first_match = [
        (acute & ~had_a & ~had_b & (effective_age > 45), died),
        ((overdrive > 12) & (effective_age + 1.3 * pressure > 120), died),
        ((overdrive > 12) & (effective_age + pressure > 80), hospital),
        (strain + effective_age > 160, died),
        ((strain > 50) & (effective_age > 30), hospital),
        (had_a & (~acute | (had_b & (age < 35)) | (age < 22)), home),
        (acute & (effective_age > 18), hospital),
        (age + 0.2 * strain > 80, hospital),
    ]
    return np.select([condition for condition, _ in first_match], [outcome for _, outcome in first_match], home)


def simulate(rows: int, seed: int) -> Cohort:
    values = np.vstack([*draw(rows, seed)])
    features = [Feature(name=name, kind="boolean", typical=0) for name in FLAGS]
    for (name, limits), column in zip(RANGES.items(), values.T[len(FLAGS) :], strict=True):
        seen, typical = (column.min(), column.max()), typical_value("number", column)
        features.append(Feature(name=name, kind="number", limits=limits, training_range=seen, typical=typical))
    return Cohort(features, CATEGORIES, Outcome(column=OUTCOME), values, outcomes_of(values), np.arange(rows))


def nearness(values: Floats, seed: int = 0) -> Floats:
    """How near each patient truly is to a worse outcome: the mean outcome of noisy copies."""
    random, noisy = np.random.default_rng(seed), slice(len(FLAGS), len(FLAGS) + len(NEARBY))
    low, high = np.array([*RANGES.values()][: len(NEARBY)]).T
    total, copy = np.zeros(len(values)), values.copy()
    for _ in range(COPIES):
        copy[:, noisy] = random.normal(values[:, noisy], NEARBY).clip(low, high)
        total += outcomes_of(copy)
    return total / COPIES


def order_inside(scores: Floats, outcomes: Integers, near: Floats) -> float:
    """The Spearman correlation of score and nearness, averaged over the categories that have a worse one."""
    from scipy.stats import spearmanr  # `sevscore simulate` needs no training extra.

    return float(np.mean([spearmanr(scores[outcomes == k], near[outcomes == k]).statistic for k in (0, 1)]))


def pile_up(scores: Floats) -> float:
    """The share of patients in the 3 fullest of 60 equal bins between the 0.5th and the 99.5th percentile."""
    low, high = np.percentile(scores, [0.5, 99.5])
    return float(np.sort(np.histogram(scores, 60, (low, high))[0])[-3:].sum() / len(scores))
