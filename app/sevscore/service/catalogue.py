"""The routes that say what is loaded."""

from typing import Any

from pydantic import BaseModel

from sevscore.errors import Finding
from sevscore.folder import DEMO_NOTICE
from sevscore.scorer import Scorer
from sevscore.service.calls import Call, Route
from sevscore.service.replies import Reply
from sevscore.sidecar import Card, Feature, Provenance

HEADLINE_METRICS = ["method", "rows", "overall", "concerns"]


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


def _facts(scorer: Scorer) -> dict[str, Any]:
    sidecar, card = scorer.sidecar, scorer.sidecar.card
    return {
        **dict(sidecar),
        **scorer.id,
        "title": card.title,
        "demo": card.demo,
        "notice": DEMO_NOTICE if card.demo else None,
        "notices": scorer.notices,
        "band_names": sidecar.band_names,
        "threshold_meaning": sidecar.threshold_meaning,
        "score_range": (sidecar.score_quantiles[0][0], sidecar.score_quantiles[-1][-1]),
        "metrics": {name: sidecar.metrics[name] for name in HEADLINE_METRICS if name in sidecar.metrics},
    }


async def list_models(call: Call) -> Reply:
    registry = call.service.registry
    models = [ModelSummary(**_facts(model)) for model in registry.models.values()]
    return Reply(ModelList(models=models, default=registry.default).model_dump_json().encode())


async def describe_model(call: Call) -> Reply:
    return Reply(ModelDescription(**_facts(call.model())).model_dump_json().encode())


ROUTES = [Route("GET", "/models", list_models), Route("GET", "/models/{name}", describe_model)]
