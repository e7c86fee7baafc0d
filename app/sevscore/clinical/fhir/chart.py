"""One patient and their records, out of Bundles."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, cast
from urllib.parse import parse_qs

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
    is_redacted,
    tokens,
)
from sevscore.errors import InputError, Refused

FAILURES = {"incomplete", "too-costly", "timeout", "transient", "throttled", "exception", "lock-error", "no-store"}
DENIALS = {"security", "login", "unknown", "expired", "forbidden"}
"""With `FAILURES`, the types of issue that show a gap even where their severity is only a warning."""


class Remark(NamedTuple):
    code: str
    text: str
    """It follows the feature's name, and holds nothing from the patient's record."""


OTHER_PATIENT = Remark("other_patient", "has a record whose subject is absent or is not this patient")
MODIFIED = Remark("modified", "has a record with a modifier extension or implicit rules, whose meaning is unknown")
WITHHELD = Remark("withheld", "may be among the records that the server withheld")
NOTICE = Remark("server_notice", "rests on a search that came with a notice from the server, and may be partial")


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
    readings: list[dict[str, Any]] = field(default_factory=list)
    """For a measurement that the model summarises, these take the place of the value."""


def refusal(code: str, message: str) -> Refused:
    """Build a refusal whose cause lies in no single feature."""
    return Refused([{"feature": "", "code": code, "message": message}])


class Subject:
    """The patient, and the references that mean them."""

    def __init__(self, entry: Entry, *, one_server: bool = False) -> None:
        """With `one_server`, every record comes from the patient's server, under whatever address a proxy gives it."""
        self.entry = entry
        self.patient = cast(Patient, entry["resource"])
        self._url = entry.get("fullUrl", "")
        self._relative = self.patient.get("id") and f"Patient/{self.patient['id']}"
        self._one_server = one_server

    def is_meant_by(self, reference: Reference, entry: Entry) -> bool:
        return self._mismatch(reference, entry) is None

    def check(self, reference: Reference, entry: Entry) -> None:
        """Raise `Unusable` unless the reference means this patient."""
        mismatch = self._mismatch(reference, entry)
        if mismatch:
            raise Unusable(mismatch)

    def _mismatch(self, reference: Reference, entry: Entry) -> Remark | None:
        target = reference.get("reference", "").partition("/_history/")[0]
        # In a contained resource, "#" means its container.
        if target and (target == self._url or (target == "#" and entry is self.entry)):
            return None
        named, own, home = _base(target), _base(entry.get("fullUrl", "")), _base(self._url)
        if not target or ("/".join(target.split("/")[-2:]) if named else target) != self._relative:
            return OTHER_PATIENT
        # A relative reference belongs to the server that its own entry came from.
        base = named or own
        if base in ("", home) or (base == own and (self._one_server or not home)):
            return None
        where = f"at {home}" if home else "of no stated server: send fhirServer, or the Patient's fullUrl"
        return Remark(OTHER_PATIENT.code, f"has a record of a patient at {base}, but this patient is {where}")


def _base(url: str) -> str:
    """The server in a resource's URL, without its scheme, login or default port; empty if it names none."""
    scheme, _, rest = url.partition("://")
    if scheme.lower() not in ("http", "https"):
        return ""
    authority, slash, path = rest.rsplit("/", 2)[0].partition("/Patient/")[0].partition("/")
    host = authority.rpartition("@")[2].lower().removesuffix(":443").removesuffix(":80")
    return host + slash + path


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
    withheld: bool = False
    """The server says that it kept records back, which no retry cures."""
    noticed: bool = False
    """The server added a routine notice, such as that some kinds of record were not searched."""
    unsorted: bool = False
    """The server shows that it did not sort by date, newest first."""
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
        self.withheld |= is_redacted(bundle)
        # A server's self link repeats the search parameters that it obeyed.
        searches = [link.get("url", "") for link in bundle.get("link", ()) if link.get("relation") == "self"]
        self.unsorted |= not all(map(_sorts_newest_first, searches))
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
                self._add_outcome(resource)
            case "Patient":
                self.patients.append(entry)
            case "Observation":
                self.observations.append(resource)
        self._index(entry, resource)

    def _index(self, entry: Entry, resource: Any) -> None:
        """File a Condition or Observation, and those that a resource contains, under the entry that holds them."""
        if resource["resourceType"] == "Condition":
            self.conditions.append((entry, resource))
        elif resource["resourceType"] == "Observation":
            for part in (resource, *resource.get("component", ())):
                for token in tokens(part["code"]):
                    self.measurements[token].append((entry, resource, part))
        if resource.get("status") != "entered-in-error":
            # What a report contains was known once the report was issued, and shares any doubt about its meaning.
            shared = {key: resource[key] for key in ("issued", "modifierExtension", "implicitRules") if key in resource}
            for contained in resource.get("contained", ()):
                self._index(entry, shared | contained)

    def _add_outcome(self, outcome: OperationOutcome) -> None:
        for issue in outcome.get("issue", ()):
            code, mild = issue.get("code"), issue.get("severity") in ("information", "warning")
            if code in DENIALS or (code == "suppressed" and not mild):
                self.withheld = True
            elif code in FAILURES or not mild:
                self.damaged = True
            elif (issue["severity"], code) != ("information", "informational"):
                self.noticed = True
            self.unsorted |= code == "not-supported"


def _is_match(entry: Entry) -> bool:
    if "resource" not in entry or entry["resource"]["resourceType"] == "OperationOutcome":
        return False
    return entry.get("search", {}).get("mode", "match") == "match"


def _sorts_newest_first(url: str) -> bool:
    order = parse_qs(url.partition("?")[2]).get("_sort", [""])
    return order[0].partition(",")[0] == "-date"
