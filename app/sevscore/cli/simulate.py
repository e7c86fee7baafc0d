"""`sevscore simulate`."""

from pathlib import Path

from sevscore.errors import InputError

MOST_ROWS = 100_000_000


def simulate(*, rows: int = 100_000, seed: int = 0, out: Path | None = None) -> None:
    """Write a synthetic Pathogen A cohort. It is a demo, not for patient care.

    Parameters
    ----------
    rows
        The number of patients.
    seed
        The same seed gives the same patients.
    out
        A .csv, .xlsx or .parquet file. Without it, CSV goes to standard output.
    """
    if not 1 <= rows <= MOST_ROWS:
        raise InputError(f"--rows must be from 1 to {MOST_ROWS:,}.")
    if seed < 0:
        raise InputError("--seed must be 0 or more.")
    import polars as pl

    from sevscore.tables.write.formats import write_table
    from sevscore_training.studies.simulate import CATEGORIES, FLAGS, NAMES, OUTCOME, draw, outcomes_of

    labels = pl.Series(OUTCOME, CATEGORIES)
    frames = (
        pl.from_numpy(values, NAMES, orient="row").with_columns(
            pl.col(FLAGS).cast(pl.Int8), labels[outcomes_of(values)]
        )
        for values in draw(rows, seed)
    )
    write_table(frames, out)
