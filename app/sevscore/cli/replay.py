"""`sevscore replay`."""

from pathlib import Path

from sevscore.cli import SOME_REFUSED, notify
from sevscore.errors import InputError


def replay(
    audit: str,
    model: Path,
    /,
    *,
    out: Path | None = None,
    explain: bool = False,
    request: str | None = None,
    patient: str | None = None,
    version: str | None = None,
    shadow: bool = False,
    name: str | None = None,
) -> int:
    """Score recorded patients again, each with the version that answered for them.

    The exit status is 3 if some answer was not reproduced; the columns `replay` and `error` say why.

    Parameters
    ----------
    audit
        The file or PostgreSQL URL that `sevscore serve --audit` has. The service may be running.
    model
        The model folder, with the versions that it keeps.
    out
        A .csv, .xlsx or .parquet file, readable by its owner only. Without it, CSV goes to standard output.
    explain
        Add each feature's contribution to the score.
    request
        Only the answers to the request with this X-Request-Id.
    patient
        Only the answers for this patient's key.
    version
        Only this version's answers.
    shadow
        Replay what shadows recorded, instead of what was sent.
    name
        The name under which the model was served, if that is not its folder's.
    """
    from sevscore import Scorer
    from sevscore.store.replay import DIFFERS, NO_VERSION, Replay
    from sevscore.store.schema import records
    from sevscore.store.store import open_store
    from sevscore.tables.write.formats import write_table

    if out and out.exists() and Path(audit).exists() and out.samefile(audit):
        raise InputError(f"--out is the audit file itself, {out}. Give another name.")
    live = Scorer.load(model)
    wanted = {"request_id": request, "patient": patient, "version": version, "shadow": shadow}
    chosen = [records.c[column] == value for column, value in wanted.items() if value is not None]
    with open_store(audit) as store:
        replayed = Replay(store, model, name or live.name, chosen, explain)
        write_table(replayed.frames(), out, private=True)
    for reason in replayed.lost.values():
        notify(reason)
    notify(f"Records: {', '.join(f'{count:,} {result}' for result, count in replayed.counts.most_common())}.")
    return SOME_REFUSED if replayed.counts[DIFFERS] or replayed.counts[NO_VERSION] else 0
