"""Making a model folder change whole, or not at all."""

import ctypes
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sevscore.errors import InputError

AT_FDCWD, RENAME_EXCHANGE = -100, 2

Files = Mapping[str, bytes | None]
"""The content of files, by name. None stands for a file that is absent."""


def can_be_swapped(folder: Path) -> bool:
    """A mount point cannot be renamed, and a shell would be left behind in the old working folder."""
    return not (folder.is_mount() or folder == Path.cwd())


@contextmanager
def draft_of(folder: Path) -> Iterator[Path]:
    """A copy of the folder to change, or an empty one. It takes the folder's place only if the block ends well."""
    folder = folder.resolve()
    if not can_be_swapped(folder):
        raise InputError(f"{folder} is in use as a mount point or working folder. Work from the folder that holds it.")
    draft = folder.with_name(f".sevscore-{secrets.token_hex(6)}")
    draft.mkdir(parents=True)
    try:
        before = _identity(folder)
        if before:
            shutil.copytree(folder, draft, symlinks=True, copy_function=_copy_to_disk, dirs_exist_ok=True)
        yield draft
        if _identity(folder) != before:
            raise InputError(f"Something else changed {folder} meanwhile, so this did not. Look at it, and try again.")
        if before:
            _exchange(draft, folder)
        else:
            draft.replace(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink(missing_ok=True)
        if content is None:
            continue
        with (folder / name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def _copy_to_disk(source: str, target: str) -> None:
    """The original is about to be deleted, so the copy must outlast a power cut."""
    shutil.copyfile(source, target)
    with Path(target).open("ab") as file:
        os.fsync(file.fileno())
    shutil.copystat(source, target)


def _identity(folder: Path) -> tuple[int, int] | None:
    """What changes when the folder is swapped, or gains or loses a file. An absent folder has none."""
    if not folder.exists():
        return None
    status = folder.stat()
    return status.st_ino, status.st_ctime_ns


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
