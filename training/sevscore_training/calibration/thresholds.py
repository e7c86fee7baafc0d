"""The rules that cut the score into categories."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

import numpy as np

from sevscore.arrays import Flags, Floats, Integers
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
    kind: Literal["auto", "most-likely", "prevalence", "between", "sensitivity", "alert-rate", "risk", "given"]
    numbers: tuple[float, ...] = ()
    """The sensitivity, the alert rates, the risks, or the cut-offs."""
    milder: tuple[float, ...] = ()
    """The other thresholds, where a figure is given for the worst boundary alone. Without them, `auto` sets those."""

    def __str__(self) -> str:
        if self.kind == "given" or not self.numbers:
            return self.kind
        return f"{self.kind}:{','.join(map(str, self.numbers))}"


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
    for kind in ("alert-rate", "risk"):
        if name == kind:
            return _checked(Rule(kind, _numbers(share)), categories - 1, option)
    numbers = _numbers(text)
    if not numbers:
        raise InputError(
            f"{option}: {text!r} is no rule. Give auto, most-likely, prevalence, sensitivity:0.9,"
            " alert-rate:0.1, risk:0.2, or cut-offs such as -0.5,0.8."
        )
    if len(numbers) != categories - 1 or any(a >= b for a, b in pairwise(numbers)):
        raise InputError(f"{option}: {categories} categories need {categories - 1} cut-offs, in increasing order.")
    return Rule("given", numbers)


def _checked(rule: Rule, boundaries: int, option: str) -> Rule:
    if len(rule.numbers) not in (1, boundaries) or not all(0 < number < 1 for number in rule.numbers):
        each = f", or {boundaries}: one for each boundary from the mildest up" if boundaries > 1 else ""
        raise InputError(
            f"{option}: {rule.kind} takes shares above 0 and below 1, as in {rule.kind}:0.1 for 10%."
            f" Give one for the worst category{each}."
        )
    if rule.kind == "alert-rate" and any(a <= b for a, b in pairwise(rule.numbers)):
        raise InputError(
            f"{option}: an alert rate counts a category and all worse ones, so the rates must fall from the mildest"
            " boundary up, as in alert-rate:0.3,0.1."
        )
    return rule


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
        case "alert-rate":
            return rule, _with_milder(rule, _within_budget(rounded(fitted.training_scores), rule.numbers), fitted)
        case "risk":
            return rule, _with_milder(rule, _at_risks(fitted.head, rule.numbers), fitted)
        case "auto" | "between":
            return _automatic(fitted)


def _within_budget(scores: Floats, rates: tuple[float, ...]) -> Floats:
    """For each rate, the lowest threshold that alerts for no more than that share. Patients who tie stay together."""
    values, counts = np.unique(scores, return_counts=True)
    alerted = (len(scores) - np.r_[0, counts.cumsum()]) / len(scores)
    places: Integers = (alerted <= np.array(rates)[:, None]).argmax(axis=1)
    return _gaps(values)[places]


def _at_risks(head: "Head", risks: tuple[float, ...]) -> Floats:
    """For the worst boundaries, the scores at which the chance of "this category or worse" reaches these risks."""
    boundaries = np.arange(head.boundaries)[-len(risks) :]
    beyond = np.arange(head.boundaries + 1) > boundaries[:, None]
    return _first_scores(head, len(risks), lambda scores: (head.probabilities(scores) * beyond).sum(axis=1) >= risks)


def _with_milder(rule: Rule, asked: Floats, fitted: "Calibration") -> Floats:
    """Complete the thresholds that a rule asks for. Where two would cross, the milder one moves down."""
    if len(asked) == fitted.head.boundaries:
        return np.minimum.accumulate(asked[::-1])[::-1]
    milder = np.array(rule.milder) if rule.milder else _automatic(fitted)[1][:-1]
    scores, outcomes = rounded(fitted.training_scores), fitted.training_outcomes
    below = scores[scores < asked[0]]
    if len(below) and below.max() < milder[-1]:
        # The worst category has swallowed its neighbour, so the patients who are left are shared out by prevalence.
        milder = np.minimum(milder, _by_share(below, outcomes[outcomes <= len(milder)], len(milder) + 1))
        milder = _reaching_all(milder, below)
    return np.concatenate([np.minimum(milder, asked[0]), asked])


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
    """Place the final model's thresholds, and refuse a rule that gives a category to no patient."""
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
    if unused and rule.kind == "alert-rate":
        raise InputError(
            f"{option} {rule} would give {unused} to no patient, since patients with one score stay together."
            " Choose rates that are further from 0, from 1 and from each other."
        )
    if unused and rule.kind == "risk":
        lowest, highest = fitted.head.probabilities(np.array([scores.min(), scores.max()]))[:, -1]
        raise InputError(
            f"{option} {rule} would give {unused} to no patient. The risk of {categories[-1]!r} runs from"
            f" {lowest:.3f} to {highest:.3f}. Choose risks that patients reach, each at a higher score than the last."
        )
    return rule, thresholds


def shares(assigned: Integers, categories: int) -> Floats:
    return np.bincount(assigned, minlength=categories) / len(assigned)


def crossings(head: "Head") -> Floats:
    """Where the likeliest category first passes each boundary. Those around one that never wins coincide."""
    boundaries = np.arange(head.boundaries)
    return _first_scores(head, head.boundaries, lambda scores: head.logits(scores).argmax(axis=1) > boundaries)


def _first_scores(head: "Head", count: int, holds: Callable[[Floats], Flags]) -> Floats:
    """By bisection, the lowest score at which each of `count` conditions holds. Each holds for all higher scores."""
    low, high = (np.full(count, end) for end in (head.knots[0] - 1, head.knots[-1] + 1))
    for _ in range(80):
        middle = (low + high) / 2
        passed = holds(middle)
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
