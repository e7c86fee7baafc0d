"""Progress on a terminal, and silence in a pipe."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class Advance(Protocol):
    def __call__(self, stage: str, done: float | None = None, /) -> None:
        """Name what is being done and, if it is known, the share of it that is done."""


@contextmanager
def progress(stage: str) -> Iterator[Advance]:
    if not sys.stderr.isatty():
        yield lambda stage, done=None: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(stage, total=None)
        yield lambda stage, done=None: bar.update(
            task, description=stage, total=None if done is None else 1, completed=done
        )
