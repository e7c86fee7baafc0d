"""The rules that cut the score into categories."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.errors import InputError
from sevscore.names import fold
from sevscore.scoring.assessment import PRECISION, categorise, rounded

if TYPE_CHECKING:
    from sevscore_training.model.head import Calibration, Head

# A category's reach is the share of patients that the crossings give it, over its true share. `auto` moves from the
# crossings to prevalence as the least reach falls from the first of these to the second.
FULL_REACH, LEAST_REACH = 0.8, 0.4
STEP = 1 / PRECISION


@dataclass(frozen=True)
class Rule:
    kind: Literal["auto", "most-likely", "prevalence", "between", "sensitivity", "given"]
    numbers: tuple[float, ...] = ()
    """The sensitivity, or the cut-offs."""

    def __str__(self) -> str:
        return f"sensitivity:{self.numbers[0]}" if self.kind == "sensitivity" else self.kind


def parse_rule(text: str, categories: int, option: str = "--thresholds") -> Rule:
    """`option` is what an error calls the rule."""
    name, _, share = (part.strip() for part in fold(text).partition(":"))
    for plain in (Rule("auto"), Rule("most-likely"), Rule("prevalence")):
        if fold(text) == plain.kind:
            return plain
    if name == "sensitivity":
        numbers = _numbers(share)
        if len(numbers) != 1 or not 0 < numbers[0] <= 1:
            raise InputError(f"{option}: a sensitivity is a share above 0 and up to 1, as in sensitivity:0.9.")
        return Rule("sensitivity", numbers)
    numbers = _numbers(text)
    if not numbers:
        raise InputError(
            f"{option}: {text!r} is no rule. Give auto, most-likely, prevalence, sensitivity:0.9,"
            " or cut-offs such as -0.5,0.8."
        )
    if len(numbers) != categories - 1 or any(a >= b for a, b in pairwise(numbers)):
        raise InputError(f"{option}: {categories} categories need {categories - 1} cut-offs, in increasing order.")
    return Rule("given", numbers)


def _numbers(text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(float(part) for part in text.split(","))
    except ValueError:
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()


def place(rule: Rule, fitted: "Calibration") -> tuple[Rule, Floats]:
    """The rule that holds, which is never `auto`, and its thresholds. They never fall, but crossings may coincide."""
    scores, outcomes, categories = rounded(fitted.tuning_scores), fitted.tuning_outcomes, fitted.head.boundaries + 1
    match rule.kind:
        case "given":
            return rule, np.array(rule.numbers)
        case "most-likely":
            return rule, crossings(fitted.head)
        case "sensitivity":
            # Patients who tie in the final model do not tie out of sample, so the share must be caught in both.
            both = [(scores, outcomes), (rounded(fitted.training_scores), fitted.training_outcomes)]
            return rule, np.minimum(*(_catching(*patients, categories, rule.numbers[0]) for patients in both))
        case "prevalence":
            return rule, _reaching_all(_by_share(scores, outcomes, categories), fitted.training_scores)
        case "auto" | "between":
            return _automatic(fitted)


def _automatic(fitted: "Calibration") -> tuple[Rule, Floats]:
    """A switch from one rule to the other would let a few patients more or fewer move every threshold far."""
    cuts, categories = crossings(fitted.head), fitted.head.boundaries + 1
    both = fitted.tuning_scores, fitted.training_scores
    given = np.minimum(*(shares(categorise(scores, cuts), categories) for scores in both))
    reach = np.min(given / np.maximum(shares(fitted.tuning_outcomes, categories), STEP))
    if reach >= FULL_REACH:
        return Rule("most-likely"), cuts
    rule, by_share = place(Rule("prevalence"), fitted)
    if reach <= LEAST_REACH:
        return rule, by_share
    mixed = by_share + (cuts - by_share) * (reach - LEAST_REACH) / (FULL_REACH - LEAST_REACH)
    return Rule("between"), _reaching_all(rounded(mixed), fitted.training_scores)


def settle(
    asked: Rule, fitted: "Calibration", categories: list[str], option: str = "--thresholds"
) -> tuple[Rule, Floats]:
    """Place the final model's thresholds, and refuse crossings or cut-offs that give a category to no patient."""
    (rule, thresholds), scores = place(asked, fitted), fitted.training_scores
    given = shares(categorise(scores, thresholds), len(categories))
    unused = ", ".join(repr(category) for category, share in zip(categories, given, strict=True) if not share)
    if unused and rule.kind == "most-likely":
        raise InputError(
            f"{option} most-likely: {unused} is never the likeliest outcome, so no patient would be given it."
            f" Use {option} auto or prevalence, or merge categories."
        )
    if unused and rule.kind == "given":
        raise InputError(
            f"{option}: these cut-offs would give {unused} to no patient. Scores run from {scores.min():.2f}"
            f" to {scores.max():.2f}: choose cut-offs inside that range, and further apart."
        )
    return rule, thresholds


def shares(assigned: Integers, categories: int) -> Floats:
    return np.bincount(assigned, minlength=categories) / len(assigned)


def crossings(head: "Head") -> Floats:
    """Where the likeliest category first passes each boundary. Those around one that never wins coincide."""
    low, high = (np.full(head.boundaries, end) for end in (head.knots[0] - 1, head.knots[-1] + 1))
    for _ in range(80):
        middle = (low + high) / 2
        passed = head.logits(middle).argmax(axis=1) > np.arange(head.boundaries)
        low, high = np.where(passed, low, middle), np.where(passed, middle, high)
    return rounded(high + STEP / 2)


def _by_share(scores: Floats, outcomes: Integers, categories: int) -> Floats:
    """Patients who share a score stay together, on the side that comes closer to the share."""
    values, counts = np.unique(scores, return_counts=True)
    below, wanted = np.r_[0, counts.cumsum()] / len(scores), shares(outcomes, categories).cumsum()[:-1]
    places: Integers = np.abs(below - wanted[:, None]).argmin(axis=1)
    return _gaps(values)[places]


def _catching(scores: Floats, outcomes: Integers, categories: int, sensitivity: float) -> Floats:
    """Where two boundaries would meet or cross, the milder one moves down, which only raises its sensitivity."""
    values = np.unique(scores)
    places, ceiling = [], len(values)
    for category in range(categories - 1, 0, -1):
        severe = np.sort(scores[outcomes >= category])[::-1]
        last_caught = severe[math.ceil(sensitivity * len(severe) - 1e-9) - 1] if len(severe) else np.inf
        ceiling = min(int(values.searchsorted(last_caught)), ceiling - 1)
        places.append(ceiling)
    return _strictly_increasing(_gaps(values)[np.maximum(places[::-1], 0)])


def _reaching_all(thresholds: Floats, scores: Floats) -> Floats:
    """Move thresholds just enough to give each category to a patient. With too few scores, the ends come first."""
    values = np.unique(rounded(scores))
    places, order = values.searchsorted(thresholds), np.arange(len(thresholds))
    moved = np.maximum.accumulate(np.maximum(places - order, 1)).clip(max=len(values) - len(thresholds)) + order
    moved = moved.clip(min=1)
    return _strictly_increasing(np.where(moved == places, thresholds, _gaps(values)[moved]))


def _gaps(values: Floats) -> Floats:
    """For each count of these sorted scores, from none to all, a threshold with that many below it."""
    middles = np.maximum(rounded((values[1:] + values[:-1]) / 2), rounded(values[:-1] + STEP))
    return np.concatenate([values[:1], middles, rounded(values[-1:] + STEP)])


def _strictly_increasing(thresholds: Floats) -> Floats:
    steps = STEP * np.arange(len(thresholds))
    return rounded(np.minimum.accumulate((thresholds - steps)[::-1])[::-1] + steps)
