"""`sevscore recalibrate`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sevscore.cli import need_training_extra, notify
from sevscore.cli.inspect import show_written
from sevscore.cli.options import AS_IT_COMES, Names, ReadingOptions, TableFile, listed
from sevscore.cli.progress import progress
from sevscore.errors import InputError


def recalibrate(
    model: Path,
    file: TableFile,
    /,
    *,
    out: Path,
    outcome: str | None = None,
    id: str | None = None,
    subgroups: Names = None,
    thresholds: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    seed: int = 0,
    replace: bool = False,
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
    outcome
        The outcome's column, if its name differs from that in training.
    id
        The column that names the patient. A patient's rows stay together in validation.
    subgroups
        Columns by which the report compares groups, such as site or sex.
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
        cohort = read_cohort_for(parent, file, reading, outcome=outcome, id=id, subgroups=listed(subgroups) or [])
        from sevscore_training import recalibration

        recalibration.recalibrate(
            parent, cohort, out, thresholds=thresholds, seed=seed, replace=replace, progress=advance
        )
    for notice in [
        *(f"Rows left out, {reason}: {rows:,}." for reason, rows in cohort.left_out.items()),
        *cohort.notices,
    ]:
        notify(notice)
    show_written(out)
