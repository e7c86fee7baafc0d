"""The parts of FHIR R4 resources that are read. Whatever passes `parse` has these shapes; other fields are dropped."""

from typing import Annotated, Any, Literal, Required, TypeVar

from pydantic import ConfigDict, Discriminator, Tag, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from sevscore.errors import InputError

Shape = TypeVar("Shape")
# A limit on length makes pydantic read each string, and so refuse one that cannot be written back as UTF-8.
STRICT = ConfigDict(strict=True, allow_inf_nan=False, str_max_length=2**20, str_strip_whitespace=True)
_READ = ("Bundle", "Patient", "Observation", "Condition", "OperationOutcome")
_TAGS = (*_READ, "Resource")
_REDACTIONS = {"REDACTED", "MASKED", "ABSTRED", "SUBSETTED"}


class Coding(TypedDict, total=False):
    system: str
    code: str


class Concept(TypedDict, total=False):
    coding: list[Coding]


class Reference(TypedDict, total=False):
    reference: str


class Period(TypedDict, total=False):
    start: str
    end: str


class Quantity(TypedDict, total=False):
    value: float
    comparator: str
    unit: str
    system: str
    code: str


class Range(TypedDict, total=False):
    low: Quantity
    high: Quantity


class Meta(TypedDict, total=False):
    security: list[Coding]
    tag: list[Coding]


class Modifiable(TypedDict, total=False):
    modifierExtension: list[Any]
    implicitRules: str


class Resource(Modifiable, total=False):
    resourceType: Required[str]
    id: str
    meta: Meta
    status: str
    issued: str
    contained: list["AnyResource"]


class PatientLink(TypedDict, total=False):
    type: str


class Patient(Resource, total=False):
    active: bool
    gender: str
    birthDate: str
    deceasedBoolean: bool
    deceasedDateTime: str
    link: list[PatientLink]


class Measurement(Modifiable, total=False):
    """What an Observation and its components have in common."""

    code: Required[Concept]
    valueQuantity: Quantity
    valueCodeableConcept: Concept
    valueBoolean: bool
    valueInteger: int
    valueString: str
    dataAbsentReason: Concept


class Observation(Resource, Measurement, total=False):
    subject: Reference
    encounter: Reference
    focus: list[Reference]
    effectiveDateTime: str
    effectiveInstant: str
    effectivePeriod: Period
    component: list[Measurement]


class Condition(Resource, total=False):
    code: Concept
    subject: Reference
    category: list[Concept]
    clinicalStatus: Concept
    verificationStatus: Concept
    recordedDate: str
    onsetDateTime: str
    onsetPeriod: Period
    onsetAge: Quantity
    onsetRange: Range
    onsetString: str
    abatementDateTime: str
    abatementPeriod: Period
    abatementAge: Quantity
    abatementRange: Range
    abatementString: str


class Issue(TypedDict, total=False):
    severity: str
    code: str


class OperationOutcome(Resource, total=False):
    issue: list[Issue]


class BundleLink(TypedDict, total=False):
    relation: str
    url: str


class Search(TypedDict, total=False):
    mode: str


class Response(TypedDict, total=False):
    status: str


class Entry(Modifiable, total=False):
    fullUrl: str
    resource: "AnyResource"
    search: Search
    response: Response


class Bundle(Resource, total=False):
    type: Literal["collection", "searchset", "document", "message", "transaction", "batch", "batch-response",
                  "transaction-response"]  # fmt: skip
    """A `history` Bundle is not accepted, because its older versions would pass for current ones."""
    total: int
    link: list[BundleLink]
    entry: list[Entry]


def _tag(resource: Any) -> str:
    # Parsing strips the type's name too, so a padded one must get the shape that it will be read as.
    kind = str(resource.get("resourceType")).strip() if isinstance(resource, dict) else ""
    return kind if kind in _READ else "Resource"


AnyResource = Annotated[
    Annotated[Bundle, Tag("Bundle")]
    | Annotated[Patient, Tag("Patient")]
    | Annotated[Observation, Tag("Observation")]
    | Annotated[Condition, Tag("Condition")]
    | Annotated[OperationOutcome, Tag("OperationOutcome")]
    | Annotated[Resource, Tag("Resource")],
    Discriminator(_tag),
]
RESOURCE: TypeAdapter[Any] = TypeAdapter(AnyResource, config=STRICT)


def parse(shape: TypeAdapter[Shape], data: Any, name: str) -> Shape:
    """Check decoded JSON against a shape. The error names the first wrong element, and never its content."""
    try:
        return shape.validate_python(data, strict=True)
    except ValidationError as error:
        problem = error.errors(include_url=False, include_input=False)[0]
    steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"] if step not in _TAGS]
    fault = "it is nested too deeply" if problem["type"] == "recursion_loop" else problem["msg"]
    raise InputError(f"{name}{''.join(steps[:12])} is malformed: {fault}.")


def tokens(concept: Concept) -> list[str]:
    """Every coding, as SYSTEM|CODE."""
    return [f"{coding.get('system')}|{coding['code']}" for coding in concept.get("coding", ()) if "code" in coding]


def codes(concept: Concept, system: str) -> set[str]:
    """The codes from one of HL7's own code systems, whose name senders often leave out."""
    url = f"http://terminology.hl7.org/CodeSystem/{system}"
    return {coding.get("code", "") for coding in concept.get("coding", ()) if coding.get("system", url) == url}


def is_redacted(resource: Resource) -> bool:
    """Whether its labels say that the server took something out."""
    meta = resource.get("meta", {})
    return any(label.get("code") in _REDACTIONS for label in [*meta.get("security", ()), *meta.get("tag", ())])


def is_modified(*elements: Modifiable) -> bool:
    """Whether something that FHIR forbids a reader to ignore may change the meaning."""
    return any(element.get("modifierExtension") or element.get("implicitRules") for element in elements)
