"""From the outcome's labels to categories."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sevscore.arrays import Flags, Integers
from sevscore.artifact.sidecar import Outcome
from sevscore.errors import InputError
from sevscore.tables.read.labels import key
from sevscore.tables.read.outcomes import EXCLUDED, NO_OUTCOME, UNKNOWN, outcome_meanings
from sevscore.tables.read.table import listing
from sevscore_training.config import Config
from sevscore_training.intake.sheet import Labels, Sheet

FEWEST_PATIENTS = 3  # One to judge the model on, while it is fitted to one and tuned on another.
MOST_CATEGORIES = 30
MOST_LABELS = 100


@dataclass(frozen=True)
class Outcomes:
    labels: Labels
    categories: Integers
    """(rows,) indices into the order; negative for a row that is left out."""
    problem: str | None

    @property
    def blank(self) -> Flags:
        blank: Flags = self.categories == NO_OUTCOME
        return blank

    @property
    def left_out(self) -> dict[str, int]:
        reasons = {"no outcome": NO_OUTCOME, "excluded outcome": EXCLUDED}
        counts = {why: int((self.categories == code).sum()) for why, code in reasons.items()}
        return {why: count for why, count in counts.items() if count}


def stated_outcome(config: Config, column: str) -> Outcome:
    """The config's `merge` and `exclude`, checked against its `order`."""
    order = {key(category): category for category in config.order}
    if len(order) < len(config.order) or len(order) > MOST_CATEGORIES or len(order) == 1 or "" in order:
        raise InputError(f"--order needs 2 to {MOST_CATEGORIES} different labels, separated by commas.")
    merged: dict[str, str] = {}
    for category, labels in config.merge.items():
        if key(category) not in order:
            raise InputError(f"The config merges labels into {category}, which is not in the order. Add it there.")
        merged |= {label: order[key(category)] for label in labels if key(label) != key(category)}
    named = [*config.order, *config.exclude]
    named += [label for category, labels in config.merge.items() for label in labels if key(label) != key(category)]
    keys = [*map(key, named)]
    twice = [label for position, label in enumerate(named) if key(label) in keys[:position]]
    if twice:
        raise InputError(f"The label {twice[0]} stands twice among order, merge and exclude. Give it one place.")
    return Outcome(column=column, merged=merged, excluded=config.exclude)


def read_outcomes(sheet: Sheet, column: str, order: Sequence[str], stated: Outcome, missing: Sequence[str]) -> Outcomes:
    labels = sheet.labels(column, missing, kept=[*order, *stated.merged, *stated.excluded])
    meanings = outcome_meanings(order, stated)
    # Without an order, the labels stand in for categories, so that the other columns can still be surveyed.
    meant = [meanings.get(key(name), UNKNOWN if order else code) for code, name in enumerate(labels.names)]
    categories = np.array([*meant, NO_OUTCOME], np.intp)[labels.codes]
    problem = None
    if not labels.names:
        problem = f"{sheet.table.name}: the column {column} is empty. Name the column that holds the outcome."
    elif len(labels.names) > MOST_LABELS:
        problem = f"{column} has {len(labels.names):,} different values. The outcome must be a column of categories."
    elif not order:
        problem = f"--order must list the labels of {column} from least to most severe. They are {labels.tally()}."
    elif unknown := [code for code, meaning in enumerate(meant) if meaning == UNKNOWN]:
        problem = (
            f"{sheet.first(categories == UNKNOWN, column)}: {labels.tally(unknown)} is outside the order "
            f"{listing(order)}. The labels found are {labels.tally()}. Correct the cells, or train with the label in "
            "--order, in --exclude, or under [merge] in the config."
        )
    return Outcomes(labels, categories, problem)


def too_few(order: Sequence[str], outcomes: Integers, patients: Integers) -> list[str]:
    problems = []
    for index, category in enumerate(order):
        count = len(np.unique(patients[outcomes == index]))
        if count < FEWEST_PATIENTS:
            neighbour = order[index - 1 if index else 1]
            merge = f'merge it with its neighbour (in the config, under [merge]: "{neighbour}" = ["{category}"])'
            cure = f"Take it out of --order, and {merge} or --exclude it" if len(order) > 2 else "Add patients"
            problems.append(
                f"The category {category} has {count or 'no'} patient{'s' * (count != 1)}, and validation needs "
                f"{FEWEST_PATIENTS}. {cure}."
            )
    return problems
