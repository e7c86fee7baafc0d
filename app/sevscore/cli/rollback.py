"""`sevscore rollback`."""

from contextlib import suppress
from pathlib import Path

from sevscore.cli import notify
from sevscore.cli.promote import load_servable
from sevscore.errors import InputError, ModelError


def rollback(model: Path, /, *, to: str | None = None) -> None:
    """Return to the version that the live one replaced. A running service follows, and loses no request.

    Parameters
    ----------
    model
        A model folder.
    to
        Another of the versions that `sevscore versions` lists.
    """
    from sevscore.artifact import versions
    from sevscore.artifact.differences import breaking_changes
    from sevscore.artifact.folder import read_folder

    if not model.is_dir():
        raise InputError(f"{model} is no folder. Give a folder that `sevscore train` wrote.")
    live = versions.live_version(model)
    earlier = [version for version in versions.read_index(model).earlier if version != live]
    if not (to or earlier):
        kept = ", ".join(versions.kept_versions(model))
        cure = f"Name one with --to: {kept}." if kept else "One is kept whenever --replace or `promote` replaces it."
        raise InputError(f"{model} has no earlier version to return to. {cure}")
    version = to or earlier[-1]
    if version == live:
        notify(f"Version {live} is live already, so nothing was changed.")
        return
    target = load_servable(versions.folder_of(model, version))
    changes = []
    with suppress(ModelError):  # Damage to the live version is a good reason to roll back.
        changes = breaking_changes(read_folder(model)[0], target.sidecar)
    versions.roll_back(model, version)
    notify(f"Version {version} is live again, and {live} is kept.")
    if changes:
        notify(f"Callers that were changed for {live} must change back. {' '.join(changes)}")
