"""The words that a RiskAssessment and a card share."""

import re
from collections.abc import Callable

from sevscore.artifact.folder import DEMO_NOTICE
from sevscore.clinical.fhir.extraction import Extraction
from sevscore.errors import Finding
from sevscore.scoring.assessment import Answer
from sevscore.scoring.model import Model

# An underscore inside a word is no markup. The last two would start a link.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#@$]|(?<![^\W_])_|_(?![^\W_])|:(?=/)|(?<=www)\.", re.IGNORECASE)


def as_text(text: str) -> str:
    """Markdown that shows `text` as it is, anywhere but at the start of a line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def title(model: Model) -> str:
    return model.sidecar.card.title or model.name


def headline(model: Model, answer: Answer, fit: Callable[[str], str] = str) -> str:
    """The risk band and the chance of the worst outcome. A category's label, such as "died", is never the verdict.

    `fit` shortens the two names where there is little room.
    """
    sidecar = model.sidecar
    band = fit(sidecar.band_names[sidecar.categories.index(answer["category"])])
    worst = sidecar.categories[-1]
    chance = percent(answer["probabilities"][worst])
    return f"{band[:1].upper()}{band[1:]}: {chance} chance of “{fit(worst)}”{horizon(model)}"


def horizon(model: Model) -> str:
    """The words that follow a chance, if the model's card says how far ahead it looks."""
    days = model.sidecar.card.horizon_days
    return f" within {days:g} {'day' if days == 1 else 'days'}" if days else ""


def percent(probability: float) -> str:
    """No model is certain, so no text says 0% or 100%."""
    return "under 1%" if probability < 0.01 else "over 99%" if probability > 0.99 else f"{probability:.0%}"


def model_notices(model: Model) -> list[str]:
    """What a reader must know of the model before any of its answers."""
    demo = [DEMO_NOTICE] if model.sidecar.card.demo else []
    return demo + [notice["message"] for notice in model.notices]


def patient_warnings(model: Model, answer: Answer) -> list[Finding]:
    """The warnings about this patient, without the model's notices, which stand apart."""
    return [warning for warning in answer["warnings"] if warning not in model.notices]


def taken_as_no(model: Model, extraction: Extraction) -> list[str]:
    """A sentence that names each no that rests on an absence: a diagnosis under an unmapped code would go unseen."""
    found = extraction.found
    names = [f.name for f in model.subjects if f.fhir and f.fhir.condition and found[f.name].value is False]
    return [f"Taken as no, since no Condition with a mapped code applies: {', '.join(names)}."] if names else []
