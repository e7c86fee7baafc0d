"""How a model fared in service: the figures of `evaluate` for the answers that were sent, and what only time shows."""

import numpy as np
import polars as pl

from sevscore import Scorer
from sevscore.errors import InputError
from sevscore.store.monitoring import Served
from sevscore_training import evidence
from sevscore_training.evidence.concerns import concerns
from sevscore_training.evidence.performance import SMALLEST_GROUP, Data, Predictions
from sevscore_training.monitoring import alerts, answers, months, shadows
from sevscore_training.monitoring.cautions import cautions
from sevscore_training.monitoring.stays import CLOSED, Stays


def monitor(served: Served, scorer: Scorer) -> Data:
    """Judge the answers that this version gave. No patient is scored again for a figure of performance."""
    stays = Stays.of(served, scorer)
    closed = stays.first.filter(pl.col("state") == CLOSED)
    if len(closed) < SMALLEST_GROUP or closed["outcome"].n_unique() < 2:
        counts = [f"{stays.counts['open']:,} are open", *(f"{n:,} {why}" for why, n in stays.left_out.items())]
        raise InputError(
            f"A report needs {SMALLEST_GROUP} stays with a score and a later outcome, and two different outcomes among "
            f"them. Version {scorer.version} has {len(closed):,} such stays. Others: {'; '.join(counts)}. "
            "Send outcomes to POST /outcomes, or load them with `sevscore outcomes`."
        )
    cohort, held_out = answers.as_cohort(served, closed, scorer, stays.left_out)
    figures = evidence.judge_frozen(cohort, held_out, scorer, np.random.default_rng(0))
    judged, categories = Predictions.of(cohort, held_out), scorer.sidecar.categories
    figures |= {
        "stays": stays.counts,
        "other_versions": stays.other_versions,
        "alerts": alerts.burden(stays.scores, categories),
        "warning": alerts.warning(stays.scores, categories),
        "months": months.describe(stays, closed, judged, categories),
        "shadows": shadows.compare(served, stays, categories),
    }
    return figures | {"concerns": concerns(figures, scorer.sidecar) + cautions(figures, stays)}
