"""Whether a diagnosis code is among those that a feature maps. An ICD code takes in every code below it."""

import re
from collections.abc import Sequence

_ICD_URL = re.compile(r"icd(?:-|/release/)?(9|10|11)", re.IGNORECASE)
_ICD_OIDS = {
    "urn:oid:2.16.840.1.113883.6.2": "9",
    "urn:oid:2.16.840.1.113883.6.42": "9",
    "urn:oid:2.16.840.1.113883.6.103": "9",
    "urn:oid:2.16.840.1.113883.6.3": "10",
    "urn:oid:2.16.840.1.113883.6.90": "10",
}
ICD = "ICD-"


class Diagnoses:
    """A feature's codes. Each code, here and in the methods, is written as SYSTEM|CODE."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self._tokens = set(tokens)
        self._families = {_family(token) for token in tokens}
        self._blocks = [(_family(token), *_ends(token)) for token in tokens if is_icd(token)]

    def include(self, token: str) -> bool:
        """Whether the code is one of these, or narrower than one."""
        family, code = _family(token), _plain(token.partition("|")[2])
        return token in self._tokens or any(
            family == known and first <= code and code[: len(last)] <= last for known, first, last in self._blocks
        )

    def may_include(self, token: str) -> bool:
        """Whether the code is broader than one of these, as C34 is than C34.1."""
        family, code = _family(token), _plain(token.partition("|")[2])
        return any(family == known and first.startswith(code) for known, first, _ in self._blocks)

    def share_system_with(self, token: str) -> bool:
        return _family(token) in self._families


def is_icd(token: str) -> bool:
    return _family(token).startswith(ICD)


def _family(token: str) -> str:
    """The code's system; for ICD its revision, whose national editions share their categories."""
    system = token.partition("|")[0]
    named = _ICD_URL.search(system)
    revision = named[1] if named else _ICD_OIDS.get(system)
    return ICD + revision if revision else system


def _ends(token: str) -> tuple[str, str]:
    """The first and last code of a block such as C00-C97. A single code is both."""
    first, _, last = token.partition("|")[2].replace("\N{EN DASH}", "-").partition("-")
    return _plain(first), _plain(last) or _plain(first)


def _plain(code: str) -> str:
    """Billing systems leave out the dot."""
    return re.sub(r"[^A-Z0-9]", "", code.upper())
