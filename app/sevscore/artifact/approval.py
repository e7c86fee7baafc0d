"""A model's Stops, and the approval without which a model that has one is not served.

The approval is a file of its own that names the model's version. It thus changes nothing in the sidecar, and lapses
when the model is replaced.
"""

from pathlib import Path
from typing import Annotated

from pydantic import AwareDatetime, StringConstraints, ValidationError

from sevscore.artifact.record import Record
from sevscore.artifact.sidecar import Sidecar
from sevscore.errors import Finding

APPROVAL = "approval.json"
STOP, CAUTION = "stop", "caution"
SMALL_SAMPLE = "The sample is too small: Riley's criteria"
LONGEST_NAME, LONGEST_REASON = 100, 500
# The text is repeated in terminals, logs and answers, so it holds no control character.
ONE_LINE = r"^\P{Cc}+$"


class Approval(Record, frozen=True):
    version: str
    by: Annotated[str, StringConstraints(strip_whitespace=True, max_length=LONGEST_NAME, pattern=ONE_LINE)]
    reason: Annotated[str, StringConstraints(strip_whitespace=True, max_length=LONGEST_REASON, pattern=ONE_LINE)]
    time: AwareDatetime


def read_approval(folder: Path, version: str) -> Approval | None:
    """The folder's approval of this version. A damaged file, or one for another version, approves nothing."""
    try:
        approval = Approval.model_validate_json((folder / APPROVAL).read_bytes())
    except (OSError, ValidationError):
        return None
    return approval if approval.version == version else None


def concerns_of(sidecar: Sidecar) -> list[dict[str, str]]:
    """The validation's concerns. Format 1 stored a small sample as a Stop even where all else was sound."""
    concerns: list[dict[str, str]] = sidecar.metrics.get("concerns", [])
    stops = [concern["message"] for concern in concerns if concern["level"] == STOP]
    if len(stops) == 1 and stops[0].startswith(SMALL_SAMPLE):
        return [concern | {"level": CAUTION} for concern in concerns]
    return concerns


def stops_of(sidecar: Sidecar) -> list[str]:
    """The Stops that call for an approval. A demo has none, since it is marked as such wherever it is shown."""
    if sidecar.card.demo:
        return []
    return [concern["message"] for concern in concerns_of(sidecar) if concern["level"] == STOP]


def notices_of(sidecar: Sidecar, approval: Approval | None) -> list[Finding]:
    """What every answer of this model must say: its Stops, and who approved it all the same."""
    notices: list[Finding] = [
        {"feature": "", "code": "validation_stop", "message": f"This model's validation says Stop: {stop}"}
        for stop in stops_of(sidecar)
    ]
    if notices and approval:
        message = f"Approved for use by {approval.by} on {approval.time:%Y-%m-%d}: “{approval.reason}”"
        notices.append({"feature": "", "code": "approved", "message": message})
    elif notices:
        notices.append({"feature": "", "code": "not_approved", "message": "Nobody has approved this model for use."})
    return notices


def how_to_approve(folder: Path | str) -> str:
    return f"To use it all the same, read its report and run: sevscore approve {folder} --by NAME --reason TEXT"
