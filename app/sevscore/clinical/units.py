"""Which of the accepted units a UCUM code stands for."""

import re
from collections.abc import Container

_ANNOTATION = re.compile(r"\{[^{}]*\}")
_SMALL_LITRE = re.compile(r"(?<![A-Za-z])([dmu]?)l(?![A-Za-z])")
_SYNONYMS = {"": "1", "1/min": "/min", "mmHg": "mm[Hg]"}


def accepted_unit(code: str, accepted: Container[str]) -> str | None:
    """The accepted code that means the same, if there is one.

    In UCUM an annotation, as in `mm[Hg]{cuff}`, leaves the unit what it is, and a litre is `l` or `L`. An accepted
    code keeps its own annotation, by which its author may tell two assays apart.
    """
    bare = _ANNOTATION.sub("", code)
    spellings = [code, bare, _SYNONYMS.get(bare, bare), _SMALL_LITRE.sub(r"\1L", bare)] if code else []
    return next((spelling for spelling in spellings if spelling in accepted), None)
