"""`sevscore audit`."""

from functools import partial
from pathlib import Path

from cyclopts import App

from sevscore.errors import InputError

MOST_DAYS = 100_000

audit = App(name="audit", help="Export or remove what `sevscore serve --audit` has recorded.")


@audit.command
def export(
    store: str,
    /,
    *,
    out: Path | None = None,
    model: str | None = None,
    since: str | None = None,
    patient: str | None = None,
    shadows: bool = False,
) -> None:
    """Write the records as a table.

    Parameters
    ----------
    store
        The file or PostgreSQL URL that `sevscore serve --audit` has. The service may be running.
    out
        A .csv, .xlsx or .parquet file, readable by its owner only. Without it, CSV goes to standard output.
    model
        Only this model's answers: NAME, or NAME@VERSION.
    since
        Only answers from this date or time on, such as 2027-01-31 or 2027-01-31T08:00. UTC, unless it has an offset.
    patient
        Only the answers for this patient key.
    shadows
        Include what shadow models scored, which nobody was shown.
    """
    from sevscore.store.export import export_table
    from sevscore.store.store import open_store

    with open_store(store) as opened:
        if out and out.exists() and Path(store).exists() and out.samefile(store):
            raise InputError(f"--out is the audit file itself, {store}. Give another name.")
        export_table(opened, out, model, since, None if patient is None else _key(patient), shadows)


@audit.command
def erase(store: str, /, *, patient: str | None = None, id: str | None = None) -> None:
    """Remove all that is stored of one patient, for good.

    Parameters
    ----------
    store
        The file or PostgreSQL URL that `sevscore serve --audit` has. The service may be running.
    patient
        The patient's key. Their records, ward and outcome are removed.
    id
        Remove instead the records that were sent with this `id` and no patient key.
    """
    from sevscore.store.retention import erase_id, erase_patient
    from sevscore.store.store import open_store

    if (patient is None) == (id is None):
        raise InputError("Say whom to erase, with either --patient KEY or --id ID.")
    with open_store(store, write=True) as opened:
        records, outcomes = erase_patient(opened, _key(patient)) if id is None else (erase_id(opened, id), 0)
    if not (records or outcomes):
        raise InputError("Nothing is stored under that key or id, so nothing was erased. Give it as it was sent.")
    print(f"Records erased: {records:,}. Outcomes erased: {outcomes:,}.")


@audit.command
def prune(store: str, /, *, keep_days: int) -> None:
    """Remove old records, for good. `sevscore serve --keep-days` does so by itself.

    Parameters
    ----------
    store
        The file or PostgreSQL URL that `sevscore serve --audit` has. The service may be running.
    keep_days
        Keep what was recorded in this many days before now.
    """
    from sevscore.store.retention import prune_some
    from sevscore.store.store import open_store

    if not 1 <= keep_days <= MOST_DAYS:
        raise InputError(f"--keep-days must be from 1 to {MOST_DAYS:,}.")
    with open_store(store, write=True) as opened:
        removed = sum(iter(partial(prune_some, opened, keep_days), 0))
    print(f"Records removed: {removed:,}.")


def _key(given: str | None) -> str:
    from sevscore.store.keys import BadField, read_key

    try:
        return read_key(given)
    except BadField as error:
        raise InputError(f"--patient {error}.") from None
