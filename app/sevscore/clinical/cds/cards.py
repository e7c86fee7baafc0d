"""An explanation, or a refusal, as a CDS Hooks card."""

from typing import Any
from uuid import uuid4

from sevscore.artifact.sidecar import Feature
from sevscore.clinical.fhir.extraction import Extraction
from sevscore.clinical.fhir.wording import (
    as_text,
    headline,
    horizon,
    model_notices,
    patient_warnings,
    percent,
    taken_as_no,
    title,
)
from sevscore.errors import Finding
from sevscore.explain import Explanation
from sevscore.scoring.model import Model

REASONS_SHOWN = 3
LABEL_LENGTH = 28
"""Two labels and the fixed words stay under a summary's 140 characters."""


def score_card(model: Model, extraction: Extraction, answer: Explanation) -> dict[str, Any]:
    sidecar, warnings = model.sidecar, patient_warnings(model, answer)
    band = sidecar.categories.index(answer["category"])
    closeness = "in the highest band"
    distance = answer["distance_to_worse"]
    if distance is not None:
        gap = f"{distance:.2f}" if distance >= 0.01 else "just"
        closeness = f"{gap} below the threshold to {as_text(sidecar.band_names[band + 1])}"
    summary = f"{headline(model, answer, _short)}{'; see warnings' if warnings else ''}."
    chances = ", ".join(f"{as_text(name)} {percent(p)}" for name, p in answer["probabilities"].items())
    paragraphs = [
        f"**{as_text(headline(model, answer))}.**",
        f"The score, {answer['score']:.2f}, is {closeness}, and above that of"
        f" {answer['percentile_in_category']:g}% of this band's training patients. {sidecar.threshold_meaning}",
        *_uncertainty(answer),
        f"Chance of each outcome{horizon(model)}: {chances}.",
        *_listed("Main reasons, against a typical training patient", _reasons(model, extraction, answer)),
        *map(as_text, taken_as_no(model, extraction)),
        *_listed("Warnings", _lines(warnings)),
    ]
    return _card(model, summary, paragraphs, calm=band == 0 and not warnings and not model.notices)


def _uncertainty(answer: Explanation) -> list[str]:
    certainty = answer["category_certainty"]
    if certainty is None:
        return []
    return [
        f"Its 90% interval is {answer['score_low']:.2f} to {answer['score_high']:.2f}. The chance that a model trained"
        f" on other such patients would give the same band is {percent(certainty)}."
    ]


def refusal_card(model: Model, errors: list[Finding]) -> dict[str, Any]:
    names = list(dict.fromkeys(error["feature"] for error in errors if error["feature"]))
    cause = f": check {_short(names[0])}" if names else ""
    more = f" and {len(names) - 1} more" if len(names) > 1 else ""
    summary = f"Cannot score severity{cause}{more}. This does not mean low risk."
    return _card(model, summary, _listed("No score was made, because", _lines(errors)), calm=False)


def _card(model: Model, summary: str, paragraphs: list[str], *, calm: bool) -> dict[str, Any]:
    if model.sidecar.card.demo:
        summary = f"Demo: {summary}"
    elif model.notices:
        summary = f"Unreliable model: {summary}"
    paragraphs = [*(f"**{as_text(notice)}**" for notice in model_notices(model)), *paragraphs]
    return {
        "uuid": str(uuid4()),
        "summary": summary,
        "indicator": "info" if calm else "warning",
        "detail": "\n\n".join([*paragraphs, f"Model {as_text(model.name)}, version {model.version}."]),
        "source": {"label": title(model)},
    }


def _reasons(model: Model, extraction: Extraction, answer: Explanation) -> list[str]:
    parts = answer["contributions"]
    largest = sorted(model.subjects, key=lambda feature: -abs(parts[feature.name]))[:REASONS_SHOWN]
    reasons = []
    for feature in largest:
        part, shown = parts[feature.name], _state(model, feature, extraction, answer)
        if round(part, 2):
            verb = "Raises" if part > 0 else "Lowers"
            reasons.append(f"{verb} the score by {abs(part):.2f}: {as_text(shown)}")
    return reasons


def _state(model: Model, subject: Feature, extraction: Extraction, answer: Explanation) -> str:
    """Such as "age is 81 years", or for a measurement, "heart rate, rising, now 128 /min"."""
    own = [feature for feature in model.sidecar.features if feature.subject == subject.name]
    latest = next((feature for feature in own if not feature.summary or feature.summary.take == "latest"), None)
    value = extraction.features[latest.name] if latest else None
    shown = subject.show(float(f"{value:.5g}") if isinstance(value, float) else value)
    if own[0].name == subject.name:
        return f"{subject.name} is {shown}"
    words = [subject.name, answer.get("trends", {}).get(subject.name), latest and f"now {shown}"]
    return ", ".join(word for word in words if word)


def _lines(findings: list[Finding]) -> list[str]:
    # The entity keeps a name such as "1. value" from starting a list of its own.
    lines = [as_text(finding["message"]) for finding in findings]
    return [line if line[0].isalpha() or line[0] == "\\" else f"&#{ord(line[0])};{line[1:]}" for line in lines]


def _listed(heading: str, lines: list[str]) -> list[str]:
    return [f"{heading}:", "\n".join(f"- {line}" for line in lines)] if lines else []


def _short(label: str) -> str:
    label = " ".join(label.split())
    return label if len(label) <= LABEL_LENGTH else f"{label[: LABEL_LENGTH - 1]}…"
