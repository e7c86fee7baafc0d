"""Writing a file so that it appears whole or not at all, and is private until then."""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from sevscore.errors import InputError

OWNER_ONLY = 0o600


def check_folder_of(file: Path) -> None:
    if not file.parent.is_dir():
        raise InputError(f"The folder {file.parent} does not exist. Create it first.")


@contextmanager
def whole_file(
    path: Path | None, *, private: bool = False, source: os.stat_result | None = None
) -> Iterator[IO[bytes]]:
    """A file to write to. Its content reaches the path, or standard output, only if the block ends well.

    A `private` file is for its owner alone. One made from a `source` is open to nobody who cannot read that.
    """
    if path is None or (path.exists() and not path.is_file()):
        with TemporaryFile() as file:
            yield file
            file.seek(0)
            with path.open("wb") if path else nullcontext(sys.stdout.buffer) as stream:
                shutil.copyfileobj(file, stream)
        return
    target = path.resolve()
    try:
        # Only the owner can enter the folder, so nobody can open the draft before its mode is set.
        with TemporaryDirectory(".part", ".", target.parent) as folder:
            draft = Path(folder, "draft")
            with draft.open("xb") as file:
                mode = stat.S_IMODE((target if target.exists() else draft).stat().st_mode)
                draft.chmod(OWNER_ONLY)
                yield file
                file.flush()
                os.fsync(file.fileno())
            if source:
                mode &= _allowed_by(source, draft.stat().st_gid)
            draft.chmod(OWNER_ONLY if private else mode)
            draft.replace(target)
    except OSError as error:
        raise InputError(
            f"{path} could not be written: {error.strerror or error}. Nothing was changed. Check its folder and TMPDIR."
        ) from None


def _allowed_by(source: os.stat_result, group: int) -> int:
    """The permissions that a file of this group may have, if it is to be no more open than the source."""
    allowed = source.st_mode | stat.S_IRWXU
    if group != source.st_gid and not source.st_mode & stat.S_IROTH:
        allowed &= ~stat.S_IRWXG
    return allowed
