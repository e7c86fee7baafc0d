"""The `patient`, `ward` and `time` of a JSON patient, or of a table's rows."""

from collections.abc import Mapping
from typing import Any

from sevscore.artifact.timed import Spelling
from sevscore.errors import Finding
from sevscore.serving.dispatcher import Stay
from sevscore.store.keys import BadField, read_key, read_moment

FIELDS = frozenset(Stay._fields)


def read_stay(
    given: Mapping[str, Any], zone: str | None, spelling: Spelling | None = None
) -> tuple[Stay, list[Finding]]:
    """What can be read, and the faults of the rest. A refused patient thus keeps their place on the ward."""
    read: dict[str, Any] = {}
    faults: list[Finding] = []
    for name in Stay._fields:
        value = given.get(name)
        if value is None:
            continue
        try:
            read[name] = read_moment(value, zone, spelling=spelling) if name == "time" else read_key(value)
        except BadField as error:
            faults.append(field_fault(name, error))
    return Stay(**read), faults


def field_fault(name: str, error: BadField) -> Finding:
    code = "invalid_time" if name.endswith("time") else "invalid_key"
    return {"feature": name, "code": code, "message": f"{name} {error}."}
