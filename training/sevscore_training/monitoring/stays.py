"""From records to stays: which scores count, and which of them stands for its stay.

The first score stands for the stay. It is the first whatever happens later, so the choice knows nothing of the outcome.
The last score, or the highest, would depend on when and how the stay ended, and would flatter the model.
"""

from dataclasses import dataclass
from typing import Self

import polars as pl

from sevscore import Scorer
from sevscore.errors import InputError
from sevscore.store.monitoring import Served
from sevscore.tables.read.labels import key
from sevscore.tables.read.outcomes import EXCLUDED, UNKNOWN, outcome_meanings
from sevscore_training.evidence.performance import Data

CLOSED, OPEN = "closed", "open"
REFUSED = "refused by the model"
TOO_LATE = "scored only at or after the outcome"
EXCLUDED_OUTCOME = "with an excluded outcome"
UNKNOWN_OUTCOME = "with an outcome that the model does not know"
SECONDS_IN_DAY = 86_400
SENT_AFTER_OUTCOME = pl.col("recorded") >= pl.col("outcome_time")


@dataclass(frozen=True)
class Stays:
    scores: pl.DataFrame
    """The live scores from before each stay's outcome, in order of stay and time. A repeated message counts once.

    Beside a record's columns it has `assigned` and `outcome`, as indices of categories, `outcome_time`, `state`,
    `month`, and `day`, which counts periods of 24 hours from the stay's first score.
    """
    first: pl.DataFrame
    """The first of those scores in each stay."""
    left_out: dict[str, int]
    """The stays that are neither judged nor open, by reason."""
    counts: Data
    other_versions: list[Data]

    @classmethod
    def of(cls, served: Served, scorer: Scorer) -> Self:
        live = served.records.filter(~pl.col("shadow"))
        own = live.filter(pl.col("version") == scorer.version)
        if own.is_empty():
            raise InputError(_no_answers(served.records, scorer))
        keyed = own.drop_nulls("patient").join(_outcomes(served.outcomes, scorer), on="patient", how="left")
        in_time = keyed.filter(pl.col("outcome_time").is_null() | (pl.col("time") < pl.col("outcome_time")))
        scores = _placed(in_time.drop_nulls("score"), scorer.sidecar.categories)
        first = scores.filter(pl.col("stay").is_first_distinct())
        states = dict(first["state"].value_counts().iter_rows())
        every_stay, stays_in_time = keyed["patient"].n_unique(), in_time["patient"].n_unique()
        left_out = {
            TOO_LATE: every_stay - stays_in_time,
            REFUSED: stays_in_time - len(first),
            **{why: states.get(why, 0) for why in (EXCLUDED_OUTCOME, UNKNOWN_OUTCOME)},
        }
        counts = {
            "all": every_stay,
            "closed": states.get(CLOSED, 0),
            "open": states.get(OPEN, 0),
            "answered_after_outcome": len(first.filter(SENT_AFTER_OUTCOME, state=CLOSED)),
            "records": len(own),
            "records_without_patient": len(own) - len(keyed),
            "records_after_outcome": len(keyed) - len(in_time),
        }
        same_name = live.filter(pl.col("model").is_in(own["model"].unique().implode()))
        others = _versions(same_name.filter(pl.col("version") != scorer.version))
        return cls(scores, first, {why: count for why, count in left_out.items() if count}, counts, others)


def _outcomes(outcomes: pl.DataFrame, scorer: Scorer) -> pl.DataFrame:
    meanings = outcome_meanings(scorer.sidecar.categories, scorer.sidecar.outcome)
    meant = {label: int(meanings.get(key(label), UNKNOWN)) for label in outcomes["outcome"].unique()}
    category = pl.col("outcome").replace_strict(meant, default=None, return_dtype=pl.Int64)
    # A date alone is stored as its day's last microsecond. The outcome may have come at any time of that day.
    time = pl.col("time")
    is_date = time % 60 > 60 - 2e-6
    earliest = pl.when(is_date).then(time.round() - SECONDS_IN_DAY).otherwise(time)
    return outcomes.select("patient", category, outcome_time=earliest)


def _placed(scores: pl.DataFrame, categories: list[str]) -> pl.DataFrame:
    """Put the scores in order, and say of each where in its stay it lies."""
    time, outcome = pl.col("time"), pl.col("outcome")
    starts_stay = pl.col("patient").ne_missing(pl.col("patient").shift())
    # A message that is sent again replaces the earlier one. After the outcome it does not, since hindsight may have
    # changed it.
    preference = pl.when(SENT_AFTER_OUTCOME).then(pl.col("number")).otherwise(-pl.col("number"))
    ordered = scores.sort("patient", "time", preference).filter(starts_stay | (time != time.shift()))
    start = pl.when(starts_stay).then(time).forward_fill()
    states = {EXCLUDED: EXCLUDED_OUTCOME, UNKNOWN: UNKNOWN_OUTCOME, None: OPEN}
    return ordered.with_columns(
        stay=starts_stay.cum_sum().cast(pl.Int64) - 1,
        assigned=pl.col("category").cast(pl.Enum(categories)).to_physical().cast(pl.Int64),
        day=((time - start) // SECONDS_IN_DAY).cast(pl.Int64),
        month=pl.from_epoch(start.cast(pl.Int64)).dt.truncate("1mo"),
        state=outcome.replace_strict(states, default=CLOSED, return_dtype=pl.String),
    )


def _versions(records: pl.DataFrame) -> list[Data]:
    counted = records.group_by("model", "version", maintain_order=True).agg(records=pl.len())
    return counted.rename({"model": "name"}).to_dicts()


def _no_answers(records: pl.DataFrame, scorer: Scorer) -> str:
    known = [f"{each['name']}@{each['version']}" for each in _versions(records.filter(~pl.col("shadow")))]
    is_shadow = (records["version"] == scorer.version).any()
    cure = "It was only a shadow, which the live model's report covers." if is_shadow else ""
    return (
        f"The store has no answer of {scorer.name}@{scorer.version}. It has: {', '.join(known) or 'none'}. "
        f"{cure or 'Name the version that was served.'}"
    )
