"""How much these patients' answers would change if the model were trained on other such patients."""

import numpy as np

from sevscore import Scorer
from sevscore.arrays import Floats
from sevscore_training import privacy
from sevscore_training.cohort import Cohort
from sevscore_training.evidence import metrics
from sevscore_training.evidence.intervals import count_patients, number
from sevscore_training.evidence.performance import SMALLEST_GROUP, Data

# A patient's category is in doubt if another sample would give it less often than this.
IN_DOUBT = 0.8
MOST_ROWS = 20_000
MOST_GROUPS = 40


def describe(cohort: Cohort, scorer: Scorer, random: np.random.Generator) -> Data | None:
    """The model's own uncertainty, for groups of patients with similar scores. None if it does not state any."""
    rows = random.permutation(len(cohort.outcomes))[:MOST_ROWS]
    assessed, patients = scorer.scale.assess(*scorer.graph.run_all(cohort.values[rows])), cohort.patients[rows]
    if np.isnan(assessed.category_certainty).any():
        return None
    margins, changes = assessed.score_high - assessed.score, 1 - assessed.category_certainty
    groups = metrics.risk_groups(assessed.score, min(MOST_GROUPS, max(1, len(rows) // (2 * SMALLEST_GROUP))))
    members = [groups == group for group in np.unique(groups)]
    members = [own for own in members if count_patients(patients[own]) >= SMALLEST_GROUP]

    def by_group(values: Floats) -> list[float | None]:
        return [number(values[own].mean()) for own in members]

    return {
        "in_doubt": number(privacy.share(assessed.category_certainty < IN_DOUBT, patients)),
        "would_change": number(changes.mean()),
        "margin": number(margins.mean()),
        "scores": by_group(assessed.score),
        "margins": by_group(margins),
        "changes": by_group(changes),
    }
