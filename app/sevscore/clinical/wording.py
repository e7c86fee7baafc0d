"""The words that a RiskAssessment and a card share."""

import re

from sevscore.scorer import Scorer

# An underscore inside a word is no markup. The last two would start a link.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#@$]|(?<![^\W_])_|_(?![^\W_])|:(?=/)|(?<=www)\.", re.IGNORECASE)


def as_text(text: str) -> str:
    """Markdown that shows `text` as it is, anywhere but at the start of a line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def title(scorer: Scorer) -> str:
    return scorer.sidecar.card.title or scorer.name
