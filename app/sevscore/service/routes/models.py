"""The routes that say what is loaded."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from sevscore.artifact.folder import DEMO_NOTICE
from sevscore.artifact.sidecar import Card, Feature, Provenance
from sevscore.errors import Finding
from sevscore.scoring.model import Model
from sevscore.service.context import Authenticated
from sevscore.service.responses import KEYED, failures

HEADLINE_METRICS = ["method", "rows", "overall", "concerns"]

router = APIRouter(tags=["Models"], responses=failures(*KEYED))


class ModelSummary(BaseModel):
    name: str
    version: str
    title: str | None
    demo: bool
    notice: str | None
    categories: list[str]


class ModelList(BaseModel):
    models: list[ModelSummary]
    default: str | None


class ModelDescription(ModelSummary):
    band_names: list[str]
    notices: list[Finding]
    card: Card
    thresholds: list[float]
    threshold_rule: str
    threshold_meaning: str
    score_range: tuple[float, float]
    category_shares: list[float]
    features: list[Feature]
    encoder: str
    metrics: dict[str, Any]
    provenance: Provenance


def _facts(model: Model) -> dict[str, Any]:
    sidecar, card = model.sidecar, model.sidecar.card
    return {
        **dict(sidecar),
        **model.id,
        "title": card.title,
        "demo": card.demo,
        "notice": DEMO_NOTICE if card.demo else None,
        "notices": model.notices,
        "band_names": sidecar.band_names,
        "threshold_meaning": sidecar.threshold_meaning,
        "score_range": (sidecar.score_quantiles[0][0], sidecar.score_quantiles[-1][-1]),
        "metrics": {name: sidecar.metrics[name] for name in HEADLINE_METRICS if name in sidecar.metrics},
    }


@router.get("/models", summary="List the models")
async def list_models(context: Authenticated) -> ModelList:
    registry = context.service.registry
    models = [ModelSummary(**_facts(model)) for model in registry.models.values()]
    return ModelList(models=models, default=registry.default)


@router.get("/models/{name}", summary="Describe a model", responses=failures(404))
async def describe_model(context: Authenticated) -> ModelDescription:
    """Its card, features, thresholds and headline figures."""
    return ModelDescription(**_facts(context.model()))
