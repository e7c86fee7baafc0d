"""A mapped model with known weights, and FHIR resources for it."""

from datetime import UTC, datetime, timedelta

from handmade import FEATURES, write_model
from sevscore.artifact.sidecar import Feature

LOINC, SNOMED, UCUM = "http://loinc.org", "http://snomed.info/sct", "http://unitsofmeasure.org"
TEMPERATURE, LACTATE, PAIN, DIABETES = "8310-5", "2524-7", "38208-5", "44054006"
MAPPINGS = {
    "age": {"patient": "age"},
    "temperature": {
        "observation": [f"{LOINC}|{TEMPERATURE}"],
        "units": {"Cel": 1, "[degF]": {"subtract": 32, "divide": 1.8}},
        "look_back_hours": 24,
    },
    "lactate": {"observation": [f"{LOINC}|{LACTATE}"], "units": {"mmol/L": 1}, "look_back_hours": 12},
    "diabetes": {"condition": [f"{SNOMED}|{DIABETES}"], "when": "current"},
    "pain": {
        "observation": [f"{LOINC}|{PAIN}"],
        "values": {f"{SNOMED}|255604002": "Mild", f"{SNOMED}|24484000": "Severe", "0": "None"},
        "look_back_days": 2,
    },
}
NOW = datetime.now(UTC)
DROP = object()


def mapped_features(**changes):
    """`changes` replaces fields of the named features."""
    return [
        Feature(**f.model_dump() | {"whole": f.name == "age", "fhir": MAPPINGS[f.name]} | changes.get(f.name, {}))
        for f in FEATURES
    ]


def write_mapped_model(folder, **fields):
    return write_model(folder, **{"features": mapped_features()} | fields)


def ago(hours):
    return (NOW - timedelta(hours=hours)).isoformat(timespec="seconds")


def coded(system, *codes):
    return {"coding": [{"system": system, "code": code} for code in codes]}


def term(system, code):
    return coded(f"http://terminology.hl7.org/CodeSystem/{system}", code)


def quantity(value, code, **more):
    return {"value": value, "system": UCUM, "code": code, **more}


def _resource(kind, fields):
    return {"resourceType": kind} | {key: value for key, value in fields.items() if value is not DROP}


def patient(**fields):
    born = (NOW - timedelta(days=68.5 * 365.25)).date().isoformat()
    return _resource("Patient", {"id": "mrn-4711", "gender": "female", "birthDate": born} | fields)


def observation(loinc, hours=1, **fields):
    usual = {"status": "final", "code": coded(LOINC, loinc), "subject": {"reference": "Patient/mrn-4711"}}
    return _resource("Observation", usual | {"effectiveDateTime": ago(hours)} | fields)


def temperature(value=38.0, hours=1, unit="Cel", **fields):
    return observation(TEMPERATURE, hours, **{"valueQuantity": quantity(value, unit)} | fields)


def lactate(value=1.5, hours=1, **fields):
    return observation(LACTATE, hours, **{"valueQuantity": quantity(value, "mmol/L")} | fields)


def pain(**fields):
    return observation(PAIN, **{"valueCodeableConcept": coded(SNOMED, "255604002")} | fields)


def condition(clinical="active", verification="confirmed", **fields):
    usual = {
        "code": coded(SNOMED, DIABETES),
        "subject": {"reference": "Patient/mrn-4711"},
        "clinicalStatus": term("condition-clinical", clinical) if clinical else DROP,
        "verificationStatus": term("condition-ver-status", verification) if verification else DROP,
    }
    return _resource("Condition", usual | fields)


def bundle(*resources, **fields):
    return {"resourceType": "Bundle", "type": "collection", "entry": [{"resource": r} for r in resources]} | fields


def usual_bundle():
    """`handmade.PATIENT`, who scores 0.75."""
    return bundle(patient(), temperature(id="t1"), lactate(id="l1"), pain(id="p1"))


def page(*resources):
    return bundle(*resources, type="searchset", link=[{"relation": "next", "url": "page-2"}])


def hook_call(service, who=None, **results):
    """A `patient-view` request that satisfies the service's templates; `results` replaces some, by feature."""
    usual = {
        "temperature": bundle(temperature()),
        "lactate": bundle(lactate()),
        "pain": bundle(pain()),
        "diabetes": None,
    }
    codes = {"temperature": TEMPERATURE, "lactate": LACTATE, "pain": PAIN, "diabetes": DIABETES}
    prefetch = {"patient": who or patient()}
    for name, result in (usual | results).items():
        (key,) = (key for key, query in service["prefetch"].items() if f"|{codes[name]}" in query)
        if result is not DROP:
            prefetch[key] = result
    context = {"userId": "Practitioner/1", "patientId": "mrn-4711"}
    return {"hook": "patient-view", "hookInstance": "1", "context": context, "prefetch": prefetch}
