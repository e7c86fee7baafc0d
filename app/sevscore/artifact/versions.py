"""The versions that a model folder keeps: those that were replaced, and the shadow.

The live version's files lie at the top of the folder. Every other version is a model folder of its own under
`.versions/`, which is hidden so that no service takes it for a model. A version lies in one place at a time, with its
approval.
"""

import hashlib
import shutil
from pathlib import Path

from pydantic import ValidationError

from sevscore.artifact.approval import APPROVAL, read_approval
from sevscore.artifact.drafts import Files, draft_of, write_files
from sevscore.artifact.folder import ONNX, POINTS_CARD, REPORT, SIDECAR, read_folder
from sevscore.artifact.record import Record
from sevscore.errors import ModelError

KEPT = ".versions"
INDEX = f"{KEPT}/index.json"
FILES_OF_A_VERSION = (ONNX, SIDECAR, REPORT, POINTS_CARD, APPROVAL)
UNREADABLE = "unreadable-"


class Index(Record, frozen=True):
    earlier: list[str] = []
    """The versions that led up to the live one, oldest first. A rollback returns to the last."""
    shadow: str | None = None


def read_index(folder: Path) -> Index:
    try:
        return Index.model_validate_json((folder / INDEX).read_bytes())
    except FileNotFoundError:
        return Index()
    except ValidationError:
        raise ModelError(
            f"{folder / INDEX} is damaged. Copy it again, or delete it: that ends the shadow and forgets the order of"
            " the versions, but loses none."
        ) from None


def live_version(folder: Path) -> str:
    """The version at the top of the folder. Files that cannot be read as a model are named by their hash."""
    try:
        return read_folder(folder)[0].version
    except ModelError:
        files = _read_files(folder)
        digest = hashlib.sha256((files[SIDECAR] or b"") + (files[ONNX] or b""))
        return UNREADABLE + digest.hexdigest()[:12]


def kept_versions(folder: Path) -> list[str]:
    return sorted(sidecar.parent.name for sidecar in folder.glob(f"{KEPT}/*/{SIDECAR}"))


def folder_of(folder: Path, version: str) -> Path:
    """Where a version lies, be it live or kept. Raises `ModelError` unless it is there, unchanged."""
    live, kept = live_version(folder), kept_versions(folder)
    if version == live:
        return folder
    if version not in kept:
        raise ModelError(f"{folder} has no version {version}. It has: {', '.join([live, *kept])}.")
    place = folder / KEPT / version
    if live_version(place) != version:
        raise ModelError(f"{place} is damaged, or holds another version. Copy it again from a backup.")
    return place


def replace_live(folder: Path, files: Files) -> None:
    """Make these files the live version, and keep the one that they replace."""
    with draft_of(folder) as draft:
        index = read_index(folder)
        old, new = _swap_live(draft, files)
        _write_index(draft, index.earlier if old == new else _followed_by(index.earlier, old), index.shadow)


def promote(folder: Path, source: Path) -> None:
    """Make the model in `source` the live version."""
    replace_live(folder, _read_files(source))


def roll_back(folder: Path, version: str) -> None:
    """Return to a kept version. Those after it stay kept, but no later rollback returns to them unasked."""
    with draft_of(folder) as draft:
        index = read_index(folder)
        old, _ = _swap_live(draft, _read_files(folder_of(folder, version)))
        places = [place for place, each in enumerate(index.earlier) if each == version]
        earlier = index.earlier[: places[-1]] if places else _followed_by(index.earlier, old)
        _write_index(draft, earlier, index.shadow)


def set_shadow(folder: Path, source: Path | None) -> None:
    """Make the model in `source` the shadow, or have none. A former shadow stays kept, for the sake of its records."""
    with draft_of(folder) as draft:
        version = None
        if source:
            version = live_version(source)
            write_files(draft / KEPT / version, _with_kept_approval(draft, version, _read_files(source)))
        _write_index(draft, read_index(folder).earlier, version)


def _followed_by(earlier: list[str], version: str) -> list[str]:
    """No rollback should return to files that are no model."""
    return earlier if version.startswith(UNREADABLE) else [*earlier, version]


def _swap_live(draft: Path, files: Files) -> tuple[str, str]:
    """Keep the live version, and write the files in its place. Returns the old version and the new."""
    old = live_version(draft)
    write_files(draft / KEPT / old, _read_files(draft))
    write_files(draft, {**dict.fromkeys(FILES_OF_A_VERSION), **files})
    new = live_version(draft)
    if new in kept_versions(draft):
        write_files(draft, _with_kept_approval(draft, new, files))
        shutil.rmtree(draft / KEPT / new)
    return old, new


def _with_kept_approval(draft: Path, version: str, files: Files) -> Files:
    """A version that was approved here stays so when it comes again without an approval."""
    kept = draft / KEPT / version
    if files.get(APPROVAL) or not read_approval(kept, version):
        return files
    return {**files, APPROVAL: (kept / APPROVAL).read_bytes()}


def _read_files(folder: Path) -> Files:
    return {name: (folder / name).read_bytes() if (folder / name).exists() else None for name in FILES_OF_A_VERSION}


def _write_index(draft: Path, earlier: list[str], shadow: str | None) -> None:
    """A shadow that has become the live version is a shadow no more."""
    index = Index(earlier=earlier, shadow=None if shadow == live_version(draft) else shadow)
    write_files(draft, {INDEX: f"{index.model_dump_json(indent=1)}\n".encode()})
