"""`sevscore outcomes`."""

from pathlib import Path

from sevscore.artifact.timed import Spelling
from sevscore.cli import notify
from sevscore.cli.options import AS_IT_COMES, ReadingOptions, TableFile


def outcomes(
    audit: str,
    model: Path,
    file: TableFile,
    /,
    *,
    patient: str = "patient",
    outcome: str = "outcome",
    time: str = "time",
    zone: str | None = None,
    times: Spelling | None = None,
    withdraw: bool = False,
    reading: ReadingOptions = AS_IT_COMES,
) -> None:
    """Load outcomes from a table. Each replaces the stay's earlier outcome. If a row is wrong, none is loaded.

    Parameters
    ----------
    audit
        The file or PostgreSQL URL that `sevscore serve --audit` was given. The service may be running.
    model
        A model folder. An outcome must be one of the labels that it was trained with.
    file
        A table with a row for each stay; - is standard input.
    patient
        The column with the stay's key, as it was sent for scoring.
    outcome
        The column with the outcome. A row in which it is empty is passed over.
    time
        The column with the time at which the outcome happened. A date alone will do, but is less exact.
    zone
        The zone of times that name none, such as Europe/London or UTC.
    times
        How to read a date that does not show it: day-first or month-first.
    withdraw
        An empty outcome withdraws the stay's earlier one.
    """
    from sevscore import Scorer
    from sevscore.store.outcome_table import OutcomeTable
    from sevscore.store.store import open_store
    from sevscore.tables.read.opening import open_table

    sidecar = Scorer.load(model).sidecar
    with open_table(file, reading, [patient, outcome, time]) as table:
        columns = table.column(patient, "--patient"), table.column(outcome, "--outcome"), table.column(time, "--time")
        given = OutcomeTable(table, *columns).read(sidecar, zone, times)
    known = [each for each in given if each.outcome is not None]
    with open_store(audit, write=True) as store:
        unknown = store.add_outcomes(given if withdraw else known)
    for notice in table.notices:
        notify(notice)
    empty = "Withdrawn" if withdraw else "Passed over, with no outcome"
    print(f"Outcomes recorded: {len(known):,}. {empty}: {len(given) - len(known):,}.")
    if unknown:
        notify(
            f"{unknown:,} of these stays have never been scored. Check that {patient} holds the keys that were sent."
        )
