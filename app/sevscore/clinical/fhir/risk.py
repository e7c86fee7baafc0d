"""An answer as a FHIR R4 RiskAssessment."""

from datetime import timedelta
from typing import Any

from sevscore.clinical.fhir.extraction import Extraction
from sevscore.clinical.fhir.outcome import CANONICAL, concept
from sevscore.clinical.fhir.resources import Entry
from sevscore.clinical.fhir.wording import as_text, headline, model_notices, patient_warnings, taken_as_no, title
from sevscore.scoring.assessment import SCALARS, Answer
from sevscore.scoring.model import Model

LONGEST_HORIZON_DAYS = 200 * 365
UNKNOWN = {"extension": [{"url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason", "valueCode": "unknown"}]}


def risk_assessment(model: Model, extraction: Extraction, answer: Answer) -> dict[str, Any]:
    sidecar, time = model.sidecar, extraction.moment.time.replace(microsecond=0)
    warnings = answer["warnings"]
    notes = model_notices(model)
    notes += [f"{headline(model, answer)}. {sidecar.threshold_meaning} Probabilities are percentages."]
    notes += taken_as_no(model, extraction)
    notes += [f"Warning: {warning['message']}" for warning in patient_warnings(model, answer)]
    # Without any period, a prediction would be a lifetime risk.
    period: dict[str, Any] = UNKNOWN
    days = sidecar.card.horizon_days
    if days:
        end = time + timedelta(days=min(days, LONGEST_HORIZON_DAYS))
        period = {"start": time.isoformat(), "end": end.isoformat(timespec="seconds")}
    return {
        "resourceType": "RiskAssessment",
        "extension": [
            *_results(answer),
            _extension("model-version", valueString=model.version),
            *(_extension("warning", valueCodeableConcept=concept(warning)) for warning in warnings),
        ],
        "status": "preliminary" if any(warning["code"] == "preliminary" for warning in warnings) else "final",
        "method": {"text": f"{title(model)}: sevscore model {model.name}, version {model.version}"},
        "subject": _reference(extraction.subject.entry),
        "occurrenceDateTime": time.isoformat(),
        "basis": _basis(model, extraction),
        "prediction": [
            {"outcome": {"text": category}, "probabilityDecimal": round(100 * probability, 4), "whenPeriod": period}
            for category, probability in answer["probabilities"].items()
        ],
        "note": [{"text": as_text(note)} for note in notes],
    }


def _results(answer: Answer) -> list[dict[str, Any]]:
    nearest = answer["nearest_threshold"]
    parts = [
        {"url": "value", "valueDecimal": nearest["value"]},
        {"url": "neighbour", "valueString": nearest["neighbour"]},
        {"url": "direction", "valueCode": nearest["direction"]},
    ]
    values: dict[str, Any] = dict(answer)
    scalars = [
        _extension(name.replace("_", "-"), **{"valueString" if kind is str else "valueDecimal": values[name]})
        for name, kind in SCALARS.items()
        if values[name] is not None
    ]
    return [*scalars, _extension("nearest-threshold", extension=parts)]


def _extension(name: str, **value: Any) -> dict[str, Any]:
    return {"url": f"{CANONICAL}/StructureDefinition/{name}", **value}


def _basis(model: Model, extraction: Extraction) -> list[dict[str, str]]:
    """Each resource used, once, with the values taken from it."""
    used: dict[int, tuple[Entry, dict[str, None]]] = {id(extraction.subject.entry): (extraction.subject.entry, {})}
    for feature in model.subjects:
        found = extraction.found[feature.name]
        shown = feature.name if found.readings else f"{feature.name}: {feature.show(found.value)}"
        for entry in found.sources:
            used.setdefault(id(entry), (entry, {}))[1][shown] = None
    return [_reference(entry, "; ".join(values)) for entry, values in used.values()]


def _reference(entry: Entry, display: str = "") -> dict[str, str]:
    kind, id = entry["resource"]["resourceType"], entry["resource"].get("id")
    target = entry.get("fullUrl") or (id and f"{kind}/{id}")
    parts = {"reference": target, "type": kind, "display": display}
    if not (target or display):
        parts["display"] = "The Patient in the Bundle, which has no id"
    return {key: value for key, value in parts.items() if value}
