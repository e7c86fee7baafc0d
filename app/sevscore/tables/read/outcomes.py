"""What an outcome's label means to a model."""

from collections.abc import Sequence

from sevscore.artifact.sidecar import Outcome
from sevscore.tables.read.labels import key, label_keys

NO_OUTCOME, EXCLUDED, UNKNOWN = -1, -2, -3


def outcome_meanings(order: Sequence[str], stated: Outcome) -> dict[str, float]:
    """By each label's key, the index of its category, or `EXCLUDED`."""
    meanings = label_keys(order) | dict.fromkeys(map(key, stated.excluded), EXCLUDED)
    return meanings | {key(label): order.index(category) for label, category in stated.merged.items()}
