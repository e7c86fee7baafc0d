"""`sevscore shadow`."""

from pathlib import Path

from sevscore.cli import notify
from sevscore.errors import InputError


def shadow(model: Path, candidate: Path | None = None, /, *, stop: bool = False) -> None:
    """Let another model score the served one's patients. Its answers are recorded, and never sent.

    Parameters
    ----------
    model
        The model folder that is served. The service needs --audit.
    candidate
        The model folder to try out. It is copied, and takes the place of any other shadow.
    stop
        End the shadow.
    """
    from sevscore import Scorer
    from sevscore.artifact.differences import added, other_meanings
    from sevscore.artifact.versions import read_index, set_shadow

    if stop == bool(candidate):
        raise InputError("Give either the candidate's folder, or --stop.")
    live = Scorer.load(model)
    if not candidate:
        if read_index(model).shadow:
            set_shadow(model, None)
        notify(f"{model} has no shadow now.")
        return
    new = Scorer.load(candidate)
    if new.version == live.version:
        raise InputError(f"Version {new.version} is the live one of {model}. Give another model as the candidate.")
    misread = other_meanings(live.sidecar, new.sidecar)
    if misread:
        raise InputError(
            f"{candidate} would misread what is sent to {model}: {' '.join(misread.values())}"
            " Compare the two on a table instead, with `sevscore evaluate`."
        )
    set_shadow(model, candidate)
    for notice in new.notices:
        notify(notice["message"])
    lacking = added(live.sidecar, new.sidecar)
    if lacking:
        notify(
            f"The live model does not take {', '.join(lacking)}, so the shadow gets no value for that."
            " It scores patients without it if it can, and otherwise refuses them."
        )
    notify(f"Version {new.version} now shadows {live.version} wherever {model} is served with --audit.")
