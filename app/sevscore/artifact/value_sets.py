"""The codes of an expanded FHIR ValueSet, from a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

CUT_SHORT = "http://hl7.org/fhir/StructureDefinition/valueset-toocostly"


class Member(BaseModel):
    system: str = ""
    code: str = ""
    """A member without a code only groups others."""
    contains: list["Member"] = []


class Extension(BaseModel):
    url: str
    valueBoolean: bool = False


class Expansion(BaseModel):
    total: int = 0
    offset: int = 0
    extension: list[Extension] = []
    contains: list[Member]


class ValueSet(BaseModel):
    resourceType: Literal["ValueSet"]
    expansion: Expansion


def read_value_set(path: Path) -> list[str]:
    """Every code, as SYSTEM|CODE. Raises `ValueError` for a partial list, since a code left out would read as no."""
    cure = "Save the whole answer of a terminology server's ValueSet/$expand, as JSON"
    try:
        expansion = ValueSet.model_validate_json(path.read_text(encoding="utf-8-sig")).expansion
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    except (ValidationError, UnicodeDecodeError):
        raise ValueError(f"{path} is not a ValueSet with an expansion, in UTF-8. {cure}") from None
    members = list(_flattened(expansion.contains))
    codes = [f"{member.system}|{member.code}" for member in members if member.code]
    cut_short = any(extension.url == CUT_SHORT and extension.valueBoolean for extension in expansion.extension)
    if not codes or cut_short or expansion.offset or expansion.total > len(members):
        raise ValueError(f"{path} holds only a part of its expansion. {cure}")
    return codes


def _flattened(members: list[Member]) -> Iterator[Member]:
    for member in members:
        yield member
        yield from _flattened(member.contains)
