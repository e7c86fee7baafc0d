"""The FHIR operation `RiskAssessment/$score`: its input, and its description."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Required, Self

from pydantic import TypeAdapter, with_config
from typing_extensions import TypedDict

from sevscore.artifact.folder import DEMO_NOTICE
from sevscore.clinical.fhir.chart import Records, refusal
from sevscore.clinical.fhir.extraction import Extraction, extract
from sevscore.clinical.fhir.outcome import CANONICAL
from sevscore.clinical.fhir.resources import RESOURCE, STRICT, Bundle, Modifiable, is_modified, parse
from sevscore.clinical.fhir.times import Moment
from sevscore.clinical.fhir.wording import as_text
from sevscore.errors import InputError
from sevscore.scoring.model import Model

DEFINITION = f"{CANONICAL}/OperationDefinition/score"
INPUTS = {
    "bundle": ("Bundle", "One Patient, with their Observations and Conditions."),
    "model": ("string", "The model's name; without it, the default model."),
    "asOf": ("dateTime", "Score with what was known at this time. A date means the start of that day."),
    "conditionsComplete": (
        "boolean",
        "The Bundle holds all of the patient's Conditions, so that an absent one means no.",
    ),
}
IGNORED_IN_URL = {"_format", "_pretty"}


class Parameter(Modifiable, total=False):
    name: Required[str]
    resource: Any
    valueString: str
    valueDate: str
    valueDateTime: str
    valueInstant: str
    valueBoolean: bool


@with_config(STRICT)
class Body(TypedDict, total=False):
    resourceType: Required[Literal["Bundle", "Parameters"]]
    parameter: list[Parameter]


BODY = TypeAdapter(Body)


@dataclass(slots=True)
class Inputs:
    bundle: Bundle
    model: str | None
    moment: Moment
    conditions_complete: bool

    @classmethod
    def read(cls, data: Any, query: Mapping[str, str]) -> Self:
        """Read the request from a decoded Bundle or Parameters, and the parameters in the URL."""
        body = parse(BODY, data, "body")
        given: list[tuple[str, Any]] = [(name, value) for name, value in query.items() if name not in IGNORED_IN_URL]
        if body["resourceType"] == "Bundle":
            given.append(("bundle", data))
        else:
            given += map(_named_value, body.get("parameter", ()))
        values = dict(given)
        # A misspelt asOf must not give today's score.
        if len(values) < len(given) or values.keys() - INPUTS.keys():
            raise InputError(f"A parameter is unknown or repeated. $score takes each of {', '.join(INPUTS)} once.")
        bundle = parse(RESOURCE, values["bundle"], "Bundle") if "bundle" in values else None
        if not bundle or bundle["resourceType"] != "Bundle":
            raise InputError("The parameter bundle must hold a Bundle.")
        complete = values.get("conditionsComplete", "false")
        if complete not in ("true", "false"):
            raise InputError("conditionsComplete must be true or false.")
        moment = Moment.at(str(values["asOf"])) if "asOf" in values else Moment.now()
        return cls(bundle, str(values["model"]) if "model" in values else None, moment, complete == "true")

    def extract(self, model: Model) -> Extraction:
        records = Records.of(self.bundle, all_conditions=self.conditions_complete)
        if records.more_pages or records.damaged:
            raise refusal("incomplete", "The Bundle is one page of several, or reports a failed search. Send it whole.")
        if records.withheld:
            raise refusal(
                "withheld", "The Bundle says that records were withheld. Fetch it with the right to see them."
            )
        names = [feature.name for feature in model.subjects]
        return extract(model, records.only_subject(), dict.fromkeys(names, records), self.moment)


def _named_value(parameter: Parameter) -> tuple[str, Any]:
    values = [value for key, value in parameter.items() if key.startswith(("value", "resource"))]
    if len(values) != 1 or is_modified(parameter):
        raise InputError("Each parameter needs one value of its own type: see /fhir/OperationDefinition/score.")
    return parameter["name"], str(values[0]).lower() if isinstance(values[0], bool) else values[0]


def operation_definition() -> dict[str, Any]:
    parameters = [
        {"name": name, "use": "in", "min": int(name == "bundle"), "max": "1", "documentation": text, "type": kind}
        for name, (kind, text) in INPUTS.items()
    ]
    return {
        "resourceType": "OperationDefinition",
        "id": "score",
        "url": DEFINITION,
        "name": "Score",
        "status": "active",
        "kind": "operation",
        "description": "Scores one patient's severity from a Bundle. Probabilities are percentages.",
        "affectsState": False,
        "code": "score",
        "resource": ["RiskAssessment"],
        "system": False,
        "type": True,
        "instance": False,
        "parameter": [*parameters, {"name": "return", "use": "out", "min": 1, "max": "1", "type": "RiskAssessment"}],
    }


def capability_statement(software_version: str, mapped: Sequence[Model]) -> dict[str, Any]:
    names = [f"{model.name} ({DEMO_NOTICE})" if model.sidecar.card.demo else model.name for model in mapped]
    models = as_text(f"Models with a FHIR mapping: {', '.join(names) or 'none'}")
    resources = [
        {"type": "RiskAssessment", "operation": [{"name": "score", "definition": DEFINITION, "documentation": models}]},
        {"type": "OperationDefinition", "interaction": [{"code": "read"}]},
    ]
    return {
        "resourceType": "CapabilityStatement",
        "name": "Sevscore",
        "status": "active",
        "date": Moment.now().time.date().isoformat(),
        "kind": "instance",
        "software": {"name": "sevscore", "version": software_version},
        "implementation": {"description": "Severity scores from a patient's Bundle. No resource is stored."},
        "fhirVersion": "4.0.1",
        "format": ["json"],
        "rest": [{"mode": "server", "resource": resources}],
    }
