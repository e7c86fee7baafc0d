"""Put the document together, for one caller and the models that are loaded now."""

import re
from copy import deepcopy
from urllib.parse import quote

from sevscore.artifact.folder import DEMO_NOTICE
from sevscore.clinical.fhir.extraction import is_mapped
from sevscore.scoring.model import Model
from sevscore.service.openapi import operations
from sevscore.service.openapi.protocols import ANSWERS, FHIR_SCORE, HOOK
from sevscore.service.openapi.schemas import Json, complete_schemas, reference
from sevscore.service.routes import history
from sevscore.service.routes.inference import MODEL, VERSION
from sevscore.service.state import Service

NAMED = "/models/{name}"
SCORING = {"/score": operations.add_patient, "/score/batch": operations.add_batch, "/explain": operations.add_patient}
PATH_PARAMETERS = {"name": "The model's name, as `/models` lists it.", "version": "The version that is loaded."}
GENERIC = (
    "**The models' features and examples are not shown.** Where the service has keys, press Authorize and give a valid"
    " one, or ask for `openapi.json` with it."
)
UNMAPPED = "No loaded model has a whole FHIR mapping, so `$score` and the hook have no example."


def build_document(bare: Json, service: Service, *, with_models: bool) -> Json:
    """`bare` is FastAPI's document, which is left as it is."""
    document = deepcopy(bare)
    paths, registry = document["paths"], service.registry
    models: dict[str, Model] = dict(registry.models) if with_models else {}
    default = models.get(registry.default or "")
    # The examples of routes that take any model's name are for the default model, where that will do.
    candidates = sorted(models.values(), key=lambda model: model is not default)
    shown = next(iter(candidates), None)
    mapped = next((model for model in candidates if is_mapped(model.sidecar)), None)

    if not service.access.keyed:
        _drop_keys(paths, service)
    for model in models.values():
        paths |= _own_paths(paths, model)
    for route, add in SCORING.items():
        add(paths[route]["post"], default, typed=True)
        add(paths[NAMED + route]["post"], shown, typed=False)
    for path, kind in ANSWERS.items():
        for media in _operation(paths, path)["responses"]["200"]["content"].values():
            media["schema"] = reference(kind)
    for path, body in [*history.REQUESTS.items(), (f"{NAMED}/ward", history.REQUESTS["/ward"])]:
        operations.add_body(paths[path]["post"], *body)
    for prefix in MODEL, VERSION:
        operations.add_inference(paths[f"{prefix}/infer"]["post"], shown)
    operations.add_fhir_score(paths[FHIR_SCORE]["post"], mapped)
    operations.add_hook(paths[HOOK]["post"], mapped)
    for path in [NAMED, f"{NAMED}/ward", *(NAMED + route for route in SCORING), *ANSWERS]:
        _add_path_parameters(_operation(paths, path), path, mapped if path == HOOK else shown)

    notes = [f"**{name}: {DEMO_NOTICE}**" for name, model in models.items() if model.sidecar.card.demo]
    if not mapped:
        notes.append(UNMAPPED if with_models else GENERIC)
    document["info"]["description"] = "\n\n".join([document["info"].get("description", ""), *notes]).strip()
    # An address relative to the document's own holds under any prefix.
    document["servers"] = [{"url": "."}]
    document["components"]["schemas"] = complete_schemas(document["components"]["schemas"])
    return document


def _own_paths(paths: Json, model: Model) -> Json:
    """The routes under `/models/{name}` with this model's name filled in, and typed with its features."""
    own = {}
    for route in ["", *SCORING]:
        item = deepcopy(paths[NAMED + route])
        (operation,) = item.values()
        operation["tags"] = [f"Model {model.name}"]
        operation["operationId"] += f"_{model.name}"
        if route:
            SCORING[route](operation, model, typed=True)
        own[f"/models/{quote(model.name, safe='')}{route}"] = item
    return own


def _add_path_parameters(operation: Json, path: str, model: Model | None) -> None:
    for name in re.findall(r"{(\w+)}", path):
        example = {"example": getattr(model, name)} if model else {}
        operations.add_parameter(operation, name, "path", PATH_PARAMETERS[name], {"type": "string"}, **example)


def _drop_keys(paths: Json, service: Service) -> None:
    """A service with no API keys asks for none, though CDS Hooks may still ask for a signed token."""
    for path, item in paths.items():
        if not (service.cds_callers and path.startswith("/cds-services")):
            for operation in item.values():
                if operation.get("security") == [{"key": []}]:
                    del operation["security"]


def _operation(paths: Json, path: str) -> Json:
    operation: Json = paths[path].get("post") or paths[path]["get"]
    return operation
