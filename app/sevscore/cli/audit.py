"""`sevscore audit`."""

from pathlib import Path

from cyclopts import App

audit = App(name="audit")


@audit.command
def export(file: Path, /, *, out: Path | None = None, model: str | None = None, since: str | None = None) -> None:
    """Write an audit file as a table that `sevscore score` can replay.

    Parameters
    ----------
    file
        The file that `sevscore serve --audit` wrote. The service may be running.
    out
        A .csv, .xlsx or .parquet file, readable by its owner only. Without it, CSV goes to standard output.
    model
        Only this model's answers: NAME, or NAME@VERSION.
    since
        Only answers from this date or time on, such as 2027-01-31 or 2027-01-31T08:00. UTC, unless it has an offset.
    """
    from sevscore.store.export import export_table

    export_table(file, out, model, since)
