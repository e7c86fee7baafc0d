"""Reading a model folder."""

import hashlib
import json
from pathlib import Path

from pydantic import ValidationError

from sevscore.artifact.migrations import from_format_1
from sevscore.artifact.sidecar import FORMAT_VERSION, Sidecar
from sevscore.errors import ModelError

ONNX, SIDECAR, REPORT = "model.onnx", "model.json", "report.html"
POINTS_CARD = "points-card.html"
DEMO_NOTICE = "Synthetic demo, not for patient care."


def demo_folder() -> Path:
    """The demo lies in the package when that came from a wheel, and under `models/` in a checkout."""
    package = Path(__file__).parents[1]
    shipped = package / "demo" / "pathogen-a"
    return shipped if shipped.is_dir() else package.parents[1] / "models" / "pathogen-a"


def read_folder(folder: Path) -> tuple[Sidecar, bytes]:
    try:
        text, onnx = (folder / SIDECAR).read_bytes(), (folder / ONNX).read_bytes()
    except OSError as error:
        raise ModelError(
            f"cannot read {Path(error.filename).name} ({error.strerror}). Give a folder that `sevscore train` wrote."
        ) from None
    sidecar = _parse(text)
    if hashlib.sha256(onnx).hexdigest() != sidecar.onnx_sha256:
        raise ModelError(
            f"{ONNX} is damaged, or is not the file that {SIDECAR} describes. Copy the whole folder again."
        )
    return sidecar, onnx


def _parse(text: bytes) -> Sidecar:
    try:
        content = json.loads(text)
        found = content["format_version"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ModelError(f"{SIDECAR} is damaged: it is not JSON with a format_version. Copy it again.") from None
    if type(found) is not int or not 1 <= found <= FORMAT_VERSION:
        raise ModelError(
            f"its format version is {found!r}, and this sevscore reads up to {FORMAT_VERSION}. Upgrade sevscore."
        )
    try:
        sidecar = Sidecar.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its top level"
        raise ModelError(f"{SIDECAR} is damaged at {where}: {first['msg']}. Copy it again.") from None
    return from_format_1(sidecar) if found == 1 else sidecar
