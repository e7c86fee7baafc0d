"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sevscore.tables.options import AS_IT_COMES, Reading, split_names

__all__ = ["AS_IT_COMES", "Names", "ReadingOptions", "TableFile", "listed"]

TableFile = Annotated[Path, Parameter(allow_leading_hyphen=True)]
"""A table's path; `-` is standard input."""
ReadingOptions = Annotated[Reading, Parameter(name="*", group="Reading the table")]
Names = Annotated[list[str] | None, Parameter(allow_leading_hyphen=True, json_list=False)]
"""Names or labels separated by commas. The option may be repeated; `listed` reads it."""


def listed(option: list[str] | None) -> list[str] | None:
    return None if option is None else [name for text in option for name in split_names(text)]
