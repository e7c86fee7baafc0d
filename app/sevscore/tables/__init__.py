"""Reading, scoring and writing tables.

Data flows one way: file → `Table` (chunks of cells) → `Binding` (matrix) → `Scorer` → scored chunks → file.
This module imports nothing heavy, so that the command line can describe `Reading` without loading polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from sevscore.tables.reading import Reading

if TYPE_CHECKING:
    from sevscore.tables.frames import score_frame

__all__ = ["Reading", "score_frame"]


def __getattr__(name: str) -> object:
    if name != "score_frame":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("sevscore.tables.frames").score_frame
