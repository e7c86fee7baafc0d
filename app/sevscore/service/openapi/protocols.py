"""The messages of other standards, in outline. The standards define the rest."""

from typing import Any, Literal, NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from sevscore.service.routes.inference import MODEL, VERSION
from sevscore.service.routes.tensors import Tensor

described = with_config(ConfigDict(use_attribute_docstrings=True, extra="allow"))


@described
class Live(TypedDict):
    live: bool
    """Always true."""


@described
class Ready(TypedDict):
    ready: bool
    """Always true: anything else is an error, with its reason."""
    name: NotRequired[str]
    """The model's name, if a model was asked about."""


@described
class ServerMetadata(TypedDict):
    name: str
    """Always `sevscore`."""
    version: str
    """The version of the software."""
    extensions: list[str]
    """The protocol's extensions that are supported."""


@described
class TensorMetadata(TypedDict):
    name: str
    """The name of the feature, or of the output."""
    datatype: str
    """FP64 for a number, BOOL for true or false, and BYTES for text."""
    shape: list[int]
    """-1 stands for the number of patients."""


@described
class ModelMetadata(TypedDict):
    name: str
    """The model's name."""
    versions: list[str]
    """The one version that is loaded."""
    platform: str
    """Always `onnx_onnxv1`."""
    inputs: list[TensorMetadata]
    """A tensor for each feature."""
    outputs: list[TensorMetadata]
    """The tensors that can be asked for."""


@described
class InferenceResponse(TypedDict):
    model_name: str
    """The model that gave the answers."""
    model_version: str
    """A hash of that model's content."""
    id: NotRequired[str]
    """The id that was sent."""
    outputs: list[Tensor]
    """Each has a row for each patient, in the order of the request."""


@described
class ScoreInput(TypedDict):
    """A FHIR R4 Bundle, or Parameters that hold one."""

    resourceType: Literal["Bundle", "Parameters"]
    """Which of the two it is."""
    entry: NotRequired[list[dict[str, Any]]]
    """In a Bundle: one Patient, with their Observations and Conditions."""
    parameter: NotRequired[list[dict[str, Any]]]
    """In Parameters: `bundle`, and any of the query's parameters that the query does not give."""


@described
class RiskAssessment(TypedDict):
    """A FHIR R4 RiskAssessment."""

    resourceType: Literal["RiskAssessment"]
    """The type of the resource."""
    prediction: list[dict[str, Any]]
    """The outcomes, with their probabilities as percentages."""


@described
class FhirDefinition(TypedDict):
    """A FHIR R4 resource that says what the service can do."""

    resourceType: Literal["CapabilityStatement", "OperationDefinition"]
    """The type of the resource."""


@described
class Discovery(TypedDict):
    services: list[dict[str, Any]]
    """Each has the `id` to call, and the `prefetch` templates to satisfy."""


@described
class HookRequest(TypedDict):
    """A CDS Hooks 2.0 call."""

    hook: Literal["patient-view"]
    """The hook that was triggered."""
    hookInstance: str
    """The caller's id for this call."""
    fhirServer: NotRequired[str | None]
    """The base of the records' references. It is never called."""
    context: dict[str, Any]
    """Its `patientId` is the id of the Patient whose chart is open."""
    prefetch: NotRequired[dict[str, Any] | None]
    """The result of each template that `/cds-services` lists, under the same key. Without them all, it is a 412."""


@described
class HookResponse(TypedDict):
    cards: list[dict[str, Any]]
    """One card: the patient's risk band, or why they cannot be scored."""


FHIR_SCORE, HOOK = "/fhir/RiskAssessment/$score", "/cds-services/{name}"
REQUESTS = [ScoreInput, HookRequest]
ANSWERS: dict[str, type] = {
    "/v2": ServerMetadata,
    "/v2/health/live": Live,
    "/v2/health/ready": Ready,
    **{
        model + route: kind
        for model in (MODEL, VERSION)
        for route, kind in {"": ModelMetadata, "/ready": Ready, "/infer": InferenceResponse}.items()
    },
    FHIR_SCORE: RiskAssessment,
    "/fhir/metadata": FhirDefinition,
    "/fhir/OperationDefinition/score": FhirDefinition,
    "/cds-services": Discovery,
    HOOK: HookResponse,
}
