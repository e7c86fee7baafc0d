"""Making a model folder appear whole, or not at all."""

import ctypes
import os
import secrets
import shutil
from pathlib import Path

from sevscore.artifact.folder import SIDECAR
from sevscore.errors import InputError

AT_FDCWD, RENAME_EXCHANGE = -100, 2


def check_destination(out: Path, replace: bool) -> None:
    """Refuse, before any work is done, a place where `publish` would fail or would destroy something."""
    out = out.resolve()
    if out.is_dir() and (out / SIDECAR).exists():
        if not replace:
            raise InputError(f"{out} already holds a model. Add --replace to overwrite it, or give another --out.")
    elif out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} exists and is no model folder, so it is never replaced. Give a new folder as --out.")
    parent = next(folder for folder in out.parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK)):
        raise InputError(f"No folder can be made in {parent}. Give another --out.")
    if out.is_mount() or out == Path.cwd():
        raise InputError(f"{out} is in use as a mount point or working folder. Give a folder inside it as --out.")


def publish(out: Path, files: dict[str, bytes | None], replace: bool) -> None:
    """Write the files beside the folder, then rename them into place.

    An old file whose new content is None is removed. Whatever else an old folder holds is kept.
    """
    check_destination(out, replace)
    out = out.resolve()
    staging = out.with_name(f".sevscore-{secrets.token_hex(6)}")
    staging.mkdir(parents=True)
    try:
        replacing = replace and (out / SIDECAR).exists()
        if replacing:
            shutil.copytree(out, staging, symlinks=True, dirs_exist_ok=True)
        for name, content in files.items():
            (staging / name).unlink(missing_ok=True)
            if content is None:
                continue
            with (staging / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if replacing:
            _exchange(staging, out)
        else:
            staging.replace(out)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _exchange(new: Path, old: Path) -> None:
    """Swap two folders, in one step where the system can, so that a server never finds the folder absent."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    if rename and rename(AT_FDCWD, bytes(new), AT_FDCWD, bytes(old), RENAME_EXCHANGE) == 0:
        return
    aside = new.with_name(f"{new.name}-old")
    try:
        old.rename(aside)
        new.rename(old)
    finally:
        if aside.exists():
            aside.rename(new if old.exists() else old)
