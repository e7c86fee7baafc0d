"""The features for which a table has no column.

A column under another name would otherwise count as missing for every patient, and the sickest would look well. So
the table is refused unless the user says that the column is absent.
"""

from collections.abc import Sequence

from sevscore.artifact.measurements import named
from sevscore.artifact.sidecar import Feature
from sevscore.errors import Finding, InputError, summarise
from sevscore.names import name_key
from sevscore.tables.options import join_names
from sevscore.tables.read.table import Table, listing, shorten, similar_column


class NoColumn(InputError):
    """A table that lacks features. `errors` has one for each: `absent_column` if the model can do without it.

    `unused` are the columns that hold no feature.
    """

    def __init__(self, message: str, errors: list[Finding], unused: Sequence[str] = ()) -> None:
        super().__init__(message, errors)
        self.message, self.errors, self.unused = message, errors, unused

    def __str__(self) -> str:
        return self.message


def check_absent(table: Table, features: Sequence[Feature], absent: list[Feature], unused: Sequence[str]) -> None:
    """Refuse the table unless each of the `absent` features may be. `unused` are the columns that hold no feature."""
    if len(absent) == len(features):
        names = listing([feature.name for feature in features])
        message = f"{table.name} has none of this model's features. Its header must name them: {names}."
        raise NoColumn(message, [], unused)
    allowed = [_named_absent(features, absent, name) for name in table.absent]
    if _is_audit_export(unused):
        allowed += [feature for feature in absent if feature.missing_share]
    if lacking := [feature for feature in absent if feature not in allowed]:
        raise _refusal(table, lacking, unused, allowed)


def _named_absent(features: Sequence[Feature], absent: list[Feature], name: str) -> Feature:
    feature = next((feature for feature in features if name_key(feature.name) == name_key(name)), None)
    start = f"{shorten(name)} is named as absent, but"
    if feature is None:
        optional = listing([feature.name for feature in features if feature.missing_share]) or "none"
        raise InputError(f"{start} is no feature of this model. The features that may be absent are: {optional}.")
    if feature not in absent:
        raise InputError(f"{start} the table has that column. Do not name it.")
    if not feature.missing_share:
        raise InputError(f"{start} the model cannot do without it. Add the column.")
    return feature


def _is_audit_export(unused: Sequence[str]) -> bool:
    """An export has a column for each feature that any request sent.

    If none of those is left unused, no feature can be there under another name.
    """
    return "audit_request_id" in unused and all(column.startswith("audit_") for column in unused)


def _refusal(table: Table, lacking: list[Feature], unused: Sequence[str], allowed: list[Feature]) -> NoColumn:
    by_measure = {found[0].name: shorten(column) for column in unused if (found := named(column))}
    errors: list[Finding] = []
    unexplained = False
    for feature in lacking:
        message = f"{table.name} has no column {feature.name}"
        if likely := by_measure.get(feature.measure or "") or similar_column(feature.name, unused):
            message += f" (if that is the column {likely}, rename it)"
        elif not feature.missing_share:
            message += " (the model cannot do without it: add it)"
        unexplained |= not likely
        code = "absent_column" if feature.missing_share else "required"
        errors.append({"feature": feature.name, "code": code, "message": f"{message}."})
    if unexplained and unused:
        errors[-1]["message"] += f" If it is one of the unused columns, rename that: {listing(unused)}."
    message = summarise(errors)
    if optional := [feature for feature in lacking if feature.missing_share]:
        names = join_names([feature.name for feature in [*allowed, *optional]])
        message += f" Only if it was measured for none of these patients, say so with --absent {names}"
    return NoColumn(message, errors, unused)
