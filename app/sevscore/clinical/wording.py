"""The words that a RiskAssessment and a card share."""

import re

from sevscore.clinical.extraction import Extraction
from sevscore.scorer import Scorer

# An underscore inside a word is no markup. The last two would start a link.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#@$]|(?<![^\W_])_|_(?![^\W_])|:(?=/)|(?<=www)\.", re.IGNORECASE)


def as_text(text: str) -> str:
    """Markdown that shows `text` as it is, anywhere but at the start of a line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def title(scorer: Scorer) -> str:
    return scorer.sidecar.card.title or scorer.name


def taken_as_no(scorer: Scorer, extraction: Extraction) -> list[str]:
    """A sentence that names each no that rests on an absence: a diagnosis under an unmapped code would go unseen."""
    values = extraction.features
    names = [f.name for f in scorer.sidecar.features if f.fhir and f.fhir.condition and values[f.name] is False]
    return [f"Taken as no, since no Condition with a mapped code applies: {', '.join(names)}."] if names else []
