"""How names and labels are compared, and which one a misspelling may mean."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from unicodedata import normalize

from sevscore.errors import NAME_LENGTH_SHOWN


def fold(text: str) -> str:
    """The form in which names and labels are compared. Case, padding and how an accent is encoded do not count."""
    return normalize("NFC", text.strip().lower())


def name_key(name: str) -> str:
    """The form in which headers are compared. Spaces, hyphens, underscores and accents do not count either."""
    return re.sub(r"[\s_\-\u2010-\u2015\u0300-\u036f]", "", normalize("NFKD", name).casefold())


def near_miss(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that may be this one misspelt, or with words added, such as its unit.

    `cutoff` is the least similarity, from 0 to 1, that counts as a misspelling.
    """
    wanted = _words(name)
    by_words = {_words(each): each for each in known}
    misspelt = get_close_matches(wanted, by_words, n=1, cutoff=cutoff)
    longer = [words for words in by_words if f" {wanted} " in f" {words} "]
    return next((by_words[words] for words in misspelt + longer), None)


def _words(name: str) -> str:
    letters = fold(name[:NAME_LENGTH_SHOWN])
    return " ".join("".join(letter if letter.isalnum() else " " for letter in letters).split())
