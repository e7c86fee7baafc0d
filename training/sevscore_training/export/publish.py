"""Putting a trained model into its folder."""

import os
from pathlib import Path

from sevscore.artifact.drafts import Files, can_be_swapped, draft_of, write_files
from sevscore.artifact.folder import SIDECAR
from sevscore.artifact.versions import read_index, replace_live
from sevscore.errors import InputError


def check_destination(out: Path, replace: bool) -> None:
    """Refuse, before any work is done, a place where `publish` would fail or would destroy something."""
    out = out.resolve()
    if out.is_dir() and (out / SIDECAR).exists():
        if not replace:
            raise InputError(f"{out} already holds a model. Add --replace to overwrite it, or give another --out.")
        read_index(out)
    elif out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} exists and is no model folder, so it is never replaced. Give a new folder as --out.")
    parent = next(folder for folder in out.parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK)):
        raise InputError(f"No folder can be made in {parent}. Give another --out.")
    if not can_be_swapped(out):
        raise InputError(f"{out} is in use as a mount point or working folder. Give a folder inside it as --out.")


def publish(out: Path, files: Files, replace: bool) -> None:
    """Write the model folder, whole or not at all. A replaced model is kept, as is whatever else its folder holds."""
    check_destination(out, replace)
    if (out / SIDECAR).exists():
        replace_live(out, files)
    else:
        with draft_of(out) as draft:
            write_files(draft, files)
