"""A CDS Hooks `patient-view` service for a model: what it asks to have fetched, and how it reads that."""

from hashlib import sha256
from typing import Any, Literal, NamedTuple, Required
from urllib.parse import quote

from pydantic import TypeAdapter, with_config
from typing_extensions import TypedDict

from sevscore.artifact.fhir_mapping import FhirMapping
from sevscore.artifact.folder import DEMO_NOTICE
from sevscore.artifact.sidecar import Sidecar
from sevscore.clinical.diagnoses import is_icd
from sevscore.clinical.fhir.chart import Records, Subject, Unavailable, refusal
from sevscore.clinical.fhir.extraction import Extraction, extract
from sevscore.clinical.fhir.panels import panels_of
from sevscore.clinical.fhir.resources import RESOURCE, STRICT, Bundle, Entry, parse
from sevscore.clinical.fhir.times import Moment
from sevscore.clinical.fhir.wording import title
from sevscore.errors import InputError
from sevscore.scoring.model import Model

PATIENT = "{{context.patientId}}"
# A search asks for this many Observations: enough to find the newest that is sound, or all of a window.
NEWEST, WHOLE_WINDOW = 20, 1000
LONGEST_CODE_LIST = 1500
"""Servers and proxies may refuse a URL of over 2,000 characters."""


class Search(NamedTuple):
    key: str
    query: str


class Context(TypedDict):
    patientId: str


@with_config(STRICT)
class HookCall(TypedDict, total=False):
    hook: Required[Literal["patient-view"]]
    hookInstance: Required[str]
    fhirServer: str | None
    context: Required[Context]
    prefetch: dict[str, Any] | None


HOOK_CALL = TypeAdapter(HookCall)


def describe_service(model: Model) -> dict[str, Any]:
    card = model.sidecar.card
    words = [
        card.demo and DEMO_NOTICE,
        f"Severity score and category: {', '.join(model.sidecar.categories)}.",
        card.intended_use,
    ]
    return {
        "hook": "patient-view",
        "id": model.name,
        "title": title(model),
        "description": " ".join(text for text in words if text),
        "prefetch": {"patient": f"Patient/{PATIENT}"} | dict(_searches(model.sidecar).values()),
        "usageRequirements": "Every prefetch template must be satisfied: this service never calls the FHIR server.",
    }


def read_hook(model: Model, data: Any, moment: Moment) -> Extraction:
    """From a decoded request. Raises `Unavailable` for a 412, and `Refused` for a patient who cannot be scored."""
    call = parse(HOOK_CALL, data, "request")
    prefetch = call.get("prefetch") or {}
    keys = {name: search.key for name, search in _searches(model.sidecar).items()}
    absent = [key for key in dict.fromkeys(["patient", *keys.values()]) if key not in prefetch]
    if absent:
        raise Unavailable(
            f"These prefetch keys are absent: {', '.join(absent)}. Send all that /cds-services now lists."
        )
    subject = _subject(call, _fetched(prefetch, "patient", "Patient"))
    records = {key: _records(prefetch, key) for key in dict.fromkeys(keys.values())}
    return extract(model, subject, {name: records[key] for name, key in keys.items()}, moment)


def _searches(sidecar: Sidecar) -> dict[str, Search]:
    """The search for each feature that needs one."""
    mappings = {feature.name: feature.fhir for feature in sidecar.subjects if feature.fhir}
    summarised = {feature.subject for feature in sidecar.features if feature.summary and feature.summary.hours}
    conditions = _condition_search([token for mapping in mappings.values() for token in mapping.condition])
    return {
        name: conditions
        if mapping.condition
        else _observation_search(mapping, WHOLE_WINDOW if name in summarised else NEWEST)
        for name, mapping in mappings.items()
        if mapping.condition or mapping.observation
    }


def _condition_search(tokens: list[str]) -> Search:
    codes = _any_of(tokens)
    # A server matches codes exactly, and so would leave out a narrower ICD code.
    everything = len(codes) > LONGEST_CODE_LIST or any(map(is_icd, tokens))
    query = f"Condition?patient={PATIENT}{'' if everything else f'&code={codes}'}&_count=200"
    return Search(_key(query), query)


def _observation_search(mapping: FhirMapping, count: int) -> Search:
    def query(parameter: str, panels: list[str]) -> str:
        codes = _any_of(mapping.observation + panels)
        return f"Observation?patient={PATIENT}&{parameter}={codes}&_sort=-date&_count={count}"

    # Every server has `code`, which finds a component through its panel. The key stands for what the mapping itself
    # asks for, so that it stays the same when the catalogue learns of another panel.
    asked = query("code" if mapping.panels else "combo-code", mapping.panels)
    return Search(_key(asked), query("code", panels_of(mapping)))


def _any_of(tokens: list[str]) -> str:
    escaped = (token.replace("\\", "\\\\").replace(",", "\\,").replace("$", "\\$") for token in dict.fromkeys(tokens))
    return ",".join(quote(token, safe=":/|") for token in escaped)


def _key(query: str) -> str:
    """It changes with the query, so that a search from an older model's discovery cannot say no for a new code."""
    return f"{query.partition('?')[0].lower()}s-{sha256(query.encode()).hexdigest()[:8]}"


def _fetched(prefetch: dict[str, Any], key: str, kind: str) -> Any:
    if prefetch[key] is None:
        return None
    resource = parse(RESOURCE, prefetch[key], f"prefetch.{key}")
    if resource["resourceType"] == "OperationOutcome":
        raise Unavailable(f"The prefetch of {key} failed. Call again once it succeeds.")
    if resource["resourceType"] != kind:
        raise InputError(f"prefetch.{key} must be a {kind}, or null for no data.")
    return resource


def _subject(call: HookCall, patient: Any) -> Subject:
    if not patient:
        raise Unavailable("prefetch.patient is null. Send the Patient whose chart is open.")
    wanted = call["context"]["patientId"]
    if patient.get("id") != wanted:
        raise refusal("other_patient", "The prefetched Patient is not the one whose chart is open.")
    entry: Entry = {"resource": patient}
    server = call.get("fhirServer")
    if server:
        entry["fullUrl"] = f"{server.rstrip('/')}/Patient/{wanted}"
    return Subject(entry, one_server=True)


def _records(prefetch: dict[str, Any], key: str) -> Records:
    bundle: Bundle = _fetched(prefetch, key, "Bundle") or Bundle(resourceType="Bundle")
    records = Records.of(bundle, all_conditions=True)
    if records.damaged:
        raise Unavailable(f"prefetch.{key} reports a failed search, or is not its first page. Fetch it again.")
    return records
