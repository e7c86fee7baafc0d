"""New patients for a model that exists: read as `score` reads them, with their outcomes as `train` read those."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from sevscore.errors import InputError, summarise
from sevscore.scorer import Scorer
from sevscore.scoring.rules import Code
from sevscore.tables.binding import Binding
from sevscore.tables.options import AS_IT_COMES, UNTIMED, Reading, Timing
from sevscore.tables.read.numbers import AMBIGUITY, is_ambiguous
from sevscore.tables.read.quantities import AT_BOUND
from sevscore.tables.timeline import Timeline
from sevscore_training.cohort import Cohort
from sevscore_training.intake.groups import read_patients, read_subgroups
from sevscore_training.intake.outcomes import read_outcomes
from sevscore_training.intake.rivals import read_existing_scores
from sevscore_training.intake.sheet import Sheet


def read_cohort_for(
    scorer: Scorer,
    path: Path,
    reading: Reading = AS_IT_COMES,
    *,
    outcome: str | None = None,
    id: str | None = None,
    subgroups: Sequence[str] = (),
    compare: Sequence[str] = (),
    timing: Timing = UNTIMED,
) -> Cohort:
    """Rows that the model would refuse are left out and counted. A category may have no rows."""
    sidecar, rules = scorer.sidecar, scorer.rules
    outcome = outcome or sidecar.outcome.column
    sheet = Sheet.load(path, reading, [outcome, *(feature.name for feature in sidecar.features)])
    table = sheet.table
    column = table.column(outcome, "the model or --outcome")
    missing_everywhere = set.intersection(*(set(feature.missing_codes) for feature in sidecar.features))
    outcomes = read_outcomes(sheet, column, sidecar.categories, sidecar.outcome, [*missing_everywhere])
    if outcomes.problem:
        raise InputError(outcomes.problem)

    timeline = Timeline.open(scorer, table, timing, reading, id) if timing != UNTIMED else None
    binding = Binding(timeline.table if timeline else table, sidecar.features, reading.decimal, timed=bool(timeline))
    values, bounded = map(np.vstack, zip(*map(binding.read, table.chunks()), strict=True))
    faults = None
    if timeline:
        faults, _ = timeline.complete(pl.concat(chunk.cells for chunk in table.chunks()), values)
        id, binding.notices = timeline.id, binding.notices + timeline.notices
    kept = outcomes.categories >= 0
    left_out, notices, blank = outcomes.left_out, binding.notices, outcomes.blank
    for position in np.flatnonzero(bounded.any(axis=0)).tolist():
        notices.append(f"Some values of {sidecar.features[position].name} are {AT_BOUND}.")
    _, verdict = scorer.score_matrix(values, faults)
    if verdict:
        values, refused = verdict.values, verdict.refused & kept
        blank = blank & ~verdict.refused
        if refused.any():
            for feature, name, codes in zip(sidecar.features, binding.columns, verdict.codes.T, strict=True):
                unread = refused & (codes == Code.WRONG_TYPE)
                if name and feature.kind == "number" and is_ambiguous(sheet[name].filter(unread)).any():
                    raise InputError(f"{sheet.first(unread & is_ambiguous(sheet[name]), name)}: {AMBIGUITY}")
            first = refused.argmax()
            why = f"row {sheet.rows[first]}: {summarise(rules.reasons(verdict, int(first)))}"
            kept = kept & ~refused
            if not kept.any():
                raise InputError(f"The model refuses every row of {table.name}; {why}")
            left_out["refused by the model"] = int(refused.sum())
            notices.append(f"The model refuses {refused.sum():,} of the rows. The first is {why}")
    if not kept.any():
        raise InputError(f"{table.name}: every row's outcome is one that the model excludes. Add other patients.")

    sheet = sheet.keep(kept)
    patients = read_patients(sheet, table.column(id, "--id") if id else None)
    missing = {name: feature.missing_codes for feature, name in zip(sidecar.features, binding.columns, strict=True)}
    grouping = [table.column(name, "--subgroups") for name in subgroups]
    return Cohort(
        sidecar.features,
        sidecar.categories,
        sidecar.outcome,
        values[kept],
        outcomes.categories[kept],
        patients,
        {name: read_subgroups(sheet, name, patients, missing.get(name, ()), reading.decimal) for name in grouping},
        left_out,
        notices,
        leaking=sidecar.metrics.get("cohort", {}).get("leaking", []),
        existing_scores=read_existing_scores(sheet, compare, [*missing_everywhere], reading.decimal),
        without_outcome=values[blank],
    )
