"""`sevscore promote`."""

from pathlib import Path
from typing import TYPE_CHECKING

from sevscore.cli import notify
from sevscore.errors import InputError

if TYPE_CHECKING:
    from sevscore import Scorer


def promote(model: Path, candidate: Path | None = None, /, *, callers_ready: bool = False) -> None:
    """Make the shadow, or another model, the live version. The one that it replaces is kept.

    Parameters
    ----------
    model
        The model folder that is served.
    candidate
        A model folder to copy in, instead of the shadow.
    callers_ready
        Go on although the new version has other features, units or categories.
    """
    from sevscore import Scorer
    from sevscore.artifact import versions
    from sevscore.artifact.differences import breaking_changes

    live = Scorer.load(model)
    if not candidate:
        shadow = versions.read_index(model).shadow
        if not shadow:
            raise InputError(f"{model} has no shadow. Set one with `sevscore shadow`, or name the folder to promote.")
        candidate = versions.folder_of(model, shadow)
    new = load_servable(candidate)
    if new.version == live.version:
        notify(f"Version {live.version} is live already, so nothing was changed.")
        return
    changes = breaking_changes(live.sidecar, new.sidecar)
    if changes and not callers_ready:
        raise InputError(
            f"Version {new.version} does not suit the callers of the live one. {' '.join(changes)}"
            " Once they are ready for that, add --callers-ready."
        )
    versions.promote(model, candidate)
    notify(f"Version {new.version} is live. To return to {live.version}, run: sevscore rollback {model}")


def load_servable(folder: Path) -> "Scorer":
    """Load a model that is to go live. A service would go on with the old one if this awaited approval."""
    from sevscore import Scorer
    from sevscore.artifact.approval import how_to_approve
    from sevscore.errors import summarise

    scorer = Scorer.load(folder)
    if scorer.awaits_approval:
        raise InputError(
            f"Version {scorer.version} cannot go live. {summarise(scorer.notices)} {how_to_approve(folder)}"
        )
    return scorer
