"""`sevscore versions`."""

from pathlib import Path

from sevscore.errors import InputError, ModelError


def versions(model: Path, /) -> None:
    """List the versions that a model folder keeps: the live one, then those that rollbacks would return to.

    Parameters
    ----------
    model
        A model folder.
    """
    from sevscore.artifact.folder import SIDECAR
    from sevscore.artifact.versions import KEPT, kept_versions, live_version, read_index

    kept = kept_versions(model)
    if not (kept or (model / SIDECAR).exists()):
        raise InputError(f"{model} holds no model. Give a folder that `sevscore train` wrote.")
    index, live = read_index(model), live_version(model)
    print(f"{live}  live     {_describe(model)}")
    for version in dict.fromkeys([*reversed(index.earlier), *kept]):
        if version != live:
            role = "shadow" if version == index.shadow else "earlier" if version in index.earlier else "kept"
            print(f"{version}  {role:7}  {_describe(model / KEPT / version)}")


def _describe(folder: Path) -> str:
    from sevscore import Scorer

    try:
        scorer = Scorer.load(folder)
    except ModelError as error:
        return str(error)
    words = f"{scorer.sidecar.encoder}, trained on {scorer.sidecar.provenance.trained_on}"
    if scorer.notices:
        words += ", with a Stop that awaits approval" if scorer.awaits_approval else ", with an approved Stop"
    return f"{words}: {folder}"
