"""A model's typical patient as FHIR records and as a hook call: its mappings, read backwards."""

from datetime import date, datetime, timedelta
from typing import Any

from sevscore.artifact.fhir_mapping import AGE_UNITS, FhirMapping
from sevscore.artifact.sidecar import Feature, Value
from sevscore.clinical.cds.prefetch import describe_service
from sevscore.clinical.fhir.demographics import DAYS_IN
from sevscore.clinical.fhir.observations import UCUM
from sevscore.names import fold
from sevscore.scoring.model import Model

Json = dict[str, Any]

PATIENT_ID = "example"
SUBJECT = {"reference": f"Patient/{PATIENT_ID}"}
ACTIVE = "http://terminology.hl7.org/CodeSystem/condition-clinical|active"


def example_parameters(model: Model, now: datetime) -> Json:
    """The body of `RiskAssessment/$score`. It holds its own time, so it never goes stale."""
    features = model.subjects
    resources = [_patient(features, now.date()), *_observations(features, now), *_conditions(features)]
    return {
        "resourceType": "Parameters",
        "parameter": [
            {"name": "model", "valueString": model.name},
            {"name": "asOf", "valueDateTime": now.isoformat(timespec="seconds")},
            {"name": "conditionsComplete", "valueBoolean": True},
            {"name": "bundle", "resource": _bundle("collection", resources)},
        ],
    }


def example_hook_call(model: Model, now: datetime) -> Json:
    """The body of a `patient-view` call. Each search is answered with all the records of its type."""
    features = model.subjects
    fetched = {
        "Patient": _patient(features, now.date()),
        "Observation": _bundle("searchset", _observations(features, now)),
        "Condition": _bundle("searchset", _conditions(features)),
    }
    templates = describe_service(model)["prefetch"]
    return {
        "hook": "patient-view",
        "hookInstance": "00000000-0000-4000-8000-000000000000",
        "context": {"userId": "Practitioner/example", "patientId": PATIENT_ID},
        "prefetch": {
            key: resource
            for key, template in templates.items()
            for kind, resource in fetched.items()
            if template.startswith(kind)
        },
    }


def _bundle(kind: str, resources: list[Json]) -> Json:
    # FHIR allows no empty list.
    entries = {"entry": [{"resource": resource} for resource in resources]} if resources else {}
    return {"resourceType": "Bundle", "type": kind, **entries}


def _patient(features: list[Feature], today: date) -> Json:
    patient = {"resourceType": "Patient", "id": PATIENT_ID}
    for feature in features:
        if feature.fhir and feature.fhir.patient == "age":
            days = feature.typical * DAYS_IN[AGE_UNITS[(feature.unit or "years").lower()]]
            # Completed years or months need a birthday that has safely passed.
            margin = 3 if feature.whole and days != feature.typical else 0
            patient["birthDate"] = (today - timedelta(days=round(days) + margin)).isoformat()
        elif feature.fhir and feature.fhir.patient == "sex":
            patient["gender"] = _typical_answer(feature, feature.fhir)
    return patient


def _conditions(features: list[Feature]) -> list[Json]:
    return [
        {
            "resourceType": "Condition",
            "clinicalStatus": _concept(ACTIVE),
            "code": _concept(feature.fhir.condition[0]),
            "subject": SUBJECT,
            "onsetDateTime": "2020-01-01",
        }
        for feature in features
        if feature.fhir and feature.fhir.condition and feature.typical
    ]


def _observations(features: list[Feature], now: datetime) -> list[Json]:
    return [
        {
            "resourceType": "Observation",
            "status": "final",
            "code": _concept(feature.fhir.observation[0]),
            "subject": SUBJECT,
            "effectiveDateTime": (now - timedelta(seconds=5)).isoformat(timespec="seconds"),
            **_typical_value(feature, feature.fhir),
        }
        for feature in features
        if feature.fhir and feature.fhir.observation
    ]


def _typical_value(feature: Feature, mapping: FhirMapping) -> Json:
    """An Observation's `value[x]`."""
    if mapping.units:
        # A unit that needs no conversion comes first.
        unit, steps = min(mapping.units.items(), key=lambda item: item[1].apply(1) != 1)
        value = (feature.typical - steps.add) * steps.divide / steps.multiply + steps.subtract
        return {"valueQuantity": {"value": value, "system": UCUM, "code": unit}}
    if feature.kind == "boolean" and not mapping.values.keys() & {"true", "false"}:
        return {"valueBoolean": bool(feature.typical)}
    answer = _typical_answer(feature, mapping)
    if answer in ("true", "false"):
        return {"valueBoolean": answer == "true"}
    return {"valueCodeableConcept": _concept(answer)} if "|" in answer else {"valueString": answer}


def _typical_answer(feature: Feature, mapping: FhirMapping) -> str:
    """The coded answer that stands for the typical value; if none does, the first."""

    def is_typical(value: Value) -> bool:
        return fold(str(value)) == fold(str(feature.decode(feature.typical)))

    return max(mapping.values, key=lambda answer: is_typical(mapping.values[answer]))


def _concept(token: str) -> Json:
    system, _, code = token.partition("|")
    return {"coding": [{"system": system, "code": code}]}
