"""`sevscore approve`."""

from datetime import UTC, datetime
from pathlib import Path

from sevscore.cli import notify
from sevscore.errors import InputError


def approve(model: Path, /, *, by: str, reason: str) -> None:
    """Let a model be served although its validation says Stop. Every answer then shows the Stop and the approval.

    Parameters
    ----------
    model
        A model folder.
    by
        The name of the person who takes the decision.
    reason
        Why the model may be used. Everyone who gets an answer can read it.
    """
    from pydantic import ValidationError

    from sevscore import Scorer
    from sevscore.artifact.approval import APPROVAL, LONGEST_NAME, LONGEST_REASON, Approval, notices_of
    from sevscore.tables.write.files import whole_file

    scorer = Scorer.load(model)
    try:
        approval = Approval(version=scorer.version, by=by, reason=reason, time=datetime.now(UTC))
    except ValidationError:
        raise InputError(
            f"--by and --reason each need one line of text, of up to {LONGEST_NAME} and {LONGEST_REASON} characters."
        ) from None
    if not scorer.notices:
        notify(f"{model} needs no approval, so nothing was written.")
        return
    with whole_file(model / APPROVAL) as target:
        target.write(f"{approval.model_dump_json(indent=1)}\n".encode())
    for notice in notices_of(scorer.sidecar, approval):
        print(notice["message"])
    notify(f"Wrote {model / APPROVAL}. It holds for version {scorer.version} alone.")
