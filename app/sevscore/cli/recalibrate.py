"""`sevscore recalibrate`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sevscore.cli import need_training_extra, notify
from sevscore.cli.inspect import show_written
from sevscore.cli.options import (
    AS_IN_TRAINING,
    AS_IT_COMES,
    UNTIMED,
    CohortColumns,
    ReadingOptions,
    TableFile,
    TimingOptions,
    listed,
)
from sevscore.cli.progress import progress
from sevscore.errors import InputError


def recalibrate(
    model: Path,
    file: TableFile,
    /,
    *,
    out: Path,
    columns: CohortColumns = AS_IN_TRAINING,
    thresholds: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    seed: int = 0,
    replace: bool = False,
    timing: TimingOptions = UNTIMED,
    reading: ReadingOptions = AS_IT_COMES,
) -> None:
    """Adapt a model's probabilities and thresholds to a new site. Every patient's score stays the same.

    Parameters
    ----------
    model
        A model folder.
    file
        A table of patients who were not in training, with the model's features and the outcome; - is standard input.
    out
        The model folder to write.
    thresholds
        A rule, as for train. The default is the one that the model was trained under.
    seed
        For the folds of the validation.
    replace
        Replace an existing model folder.
    """
    need_training_extra()
    from sevscore import Scorer
    from sevscore_training.export.publish import check_destination
    from sevscore_training.intake import read_cohort_for

    if seed < 0:
        raise InputError("--seed must be 0 or more.")
    parent = Scorer.load(model)
    check_destination(out, replace)
    with progress("Reading") as advance:
        cohort = read_cohort_for(
            parent,
            file,
            reading,
            outcome=columns.outcome,
            id=columns.id,
            subgroups=listed(columns.subgroups) or [],
            timing=timing,
        )
        # These imports load torch, which is slow, so a faulty table is reported before them.
        from sevscore_training import recalibration, release

        adapted = recalibration.recalibrate(parent, cohort, thresholds=thresholds, seed=seed, progress=advance)
        release.save(adapted, out, replace=replace)
    for notice in [
        *(f"Rows left out, {reason}: {rows:,}." for reason, rows in cohort.left_out.items()),
        *cohort.notices,
    ]:
        notify(notice)
    show_written(out)
