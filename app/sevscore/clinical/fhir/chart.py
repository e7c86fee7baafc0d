"""One patient and their records, out of Bundles."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, cast

from sevscore.artifact.sidecar import Value
from sevscore.clinical.fhir.resources import (
    Bundle,
    Condition,
    Entry,
    Measurement,
    Observation,
    OperationOutcome,
    Patient,
    Reference,
    Resource,
    is_modified,
    tokens,
)
from sevscore.errors import InputError, Refused


class Remark(NamedTuple):
    code: str
    text: str
    """It follows the feature's name, and holds nothing from the patient's record."""


OTHER_PATIENT = Remark("other_patient", "has a record whose subject is absent or is not this patient")
MODIFIED = Remark("modified", "has a record with a modifier extension or implicit rules, whose meaning is unknown")


class Unusable(Exception):
    """The record holds something for a feature that can be neither used nor taken as missing."""

    def __init__(self, remark: Remark) -> None:
        self.remark = remark


class Unavailable(InputError):
    """Data that the model needs was not fetched, or only in part."""


@dataclass(slots=True)
class Found:
    """What the record says of one feature. Without a value, the first remark says why."""

    value: Value = None
    sources: list[Entry] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)


def refusal(code: str, message: str) -> Refused:
    """Build a refusal whose cause lies in no single feature."""
    return Refused([{"feature": "", "code": code, "message": message}])


class Subject:
    """The patient, and the references that mean them."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.patient = cast(Patient, entry["resource"])
        self._url = entry.get("fullUrl", "")
        self._relative = self.patient.get("id") and f"Patient/{self.patient['id']}"

    def is_meant_by(self, reference: Reference, entry: Entry) -> bool:
        target = reference.get("reference", "").partition("/_history/")[0]
        if not target or target == self._url:
            return bool(target)
        # A relative reference belongs to the server that its own entry came from.
        bases = {url.rsplit("/", 2)[0] for url in (entry.get("fullUrl", ""), self._url) if url.startswith("http")}
        return target == self._relative and len(bases) < 2


@dataclass(slots=True)
class Records:
    """A Bundle's resources, with those of the Bundles inside it."""

    patients: list[Entry] = field(default_factory=list)
    conditions: list[tuple[Entry, Condition]] = field(default_factory=list)
    measurements: dict[str, list[tuple[Entry, Observation, Measurement]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """Observations and their components, under each of their codes."""
    observations: list[Observation] = field(default_factory=list)
    """The Observations keep the order that they have in the Bundle."""
    all_conditions: bool = False
    """The sender looked for every Condition that the model maps."""
    more_pages: bool = False
    damaged: bool = False
    """A search failed, or its first page is not here."""
    _seen: dict[tuple[str, str], Resource] = field(default_factory=dict)

    @classmethod
    def of(cls, bundle: Bundle, *, all_conditions: bool) -> Self:
        records = cls(all_conditions=all_conditions)
        records._add_bundle(bundle)
        return records

    def only_subject(self) -> Subject:
        if len(self.patients) != 1:
            raise refusal("not_one_patient", f"The Bundle must hold one Patient; it holds {len(self.patients)}.")
        return Subject(self.patients[0])

    def _add_bundle(self, bundle: Bundle) -> None:
        if is_modified(bundle):
            raise refusal(MODIFIED.code, "The Bundle has implicit rules, whose meaning is unknown.")
        entries = bundle.get("entry", [])
        relations = {link.get("relation") for link in bundle.get("link", ())}
        self.more_pages |= "next" in relations or bundle.get("total", 0) > sum(map(_is_match, entries))
        self.damaged |= bool(relations & {"previous", "prev"})
        for entry in entries:
            self.damaged |= not entry.get("response", {}).get("status", "200").startswith("2")
            if "resource" in entry and self._is_new(entry):
                self._add(entry, entry["resource"])

    def _is_new(self, entry: Entry) -> bool:
        """Overlapping searches repeat a resource; but of two versions, either may be the withdrawn one."""
        resource = entry["resource"]
        name = resource.get("id") or entry.get("fullUrl")
        if not name or resource["resourceType"] not in ("Patient", "Observation", "Condition"):
            return True
        known = self._seen.setdefault((resource["resourceType"], name), resource)
        if known != resource:
            raise refusal("conflict", "The Bundle holds two different resources under one id. Send the current one.")
        return known is resource

    def _add(self, entry: Entry, resource: Any) -> None:
        match resource["resourceType"]:
            case "Bundle":
                self._add_bundle(resource)
            case "OperationOutcome":
                self.damaged |= _reports_a_gap(resource)
            case "Patient":
                self.patients.append(entry)
            case "Condition":
                self.conditions.append((entry, resource))
            case "Observation":
                self.observations.append(resource)
                for part in (resource, *resource.get("component", ())):
                    for token in tokens(part["code"]):
                        self.measurements[token].append((entry, resource, part))


def _is_match(entry: Entry) -> bool:
    if "resource" not in entry or entry["resource"]["resourceType"] == "OperationOutcome":
        return False
    return entry.get("search", {}).get("mode", "match") == "match"


def _reports_a_gap(outcome: OperationOutcome) -> bool:
    return any(
        issue.get("severity") not in ("information", "warning")
        or issue.get("code") in ("incomplete", "suppressed", "too-costly", "timeout")
        for issue in outcome.get("issue", ())
    )
