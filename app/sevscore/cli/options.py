"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sevscore.tables.options import AS_IT_COMES, UNTIMED, Reading, Timing, split_names

__all__ = [
    "AS_IN_TRAINING",
    "AS_IT_COMES",
    "UNTIMED",
    "CohortColumns",
    "Names",
    "ReadingOptions",
    "TableFile",
    "TimingOptions",
    "listed",
]

TableFile = Annotated[Path, Parameter(allow_leading_hyphen=True)]
"""A table's path; `-` is standard input."""
ReadingOptions = Annotated[Reading, Parameter(name="*", group="Reading the table")]
TimingOptions = Annotated[Timing, Parameter(name="*", group="Timed observations")]
Names = Annotated[list[str] | None, Parameter(allow_leading_hyphen=True, json_list=False)]
"""Names or labels separated by commas. The option may be repeated; `listed` reads it."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CohortColumns:
    """The columns, other than features, of a table of new patients with known outcomes.

    Parameters
    ----------
    outcome
        The outcome's column, if its name differs from that in training.
    id
        The column that names the patient, if a patient may have several rows. Those stay together in validation.
    subgroups
        Columns by which the report compares groups, such as site or sex.
    """

    outcome: str | None = None
    id: str | None = None
    subgroups: Names = None


AS_IN_TRAINING = CohortColumns()


def listed(option: list[str] | None) -> list[str] | None:
    """Split a `Names` option into its names. None means that the option was not given."""
    return None if option is None else [name for text in option for name in split_names(text)]
