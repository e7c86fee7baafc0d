"""The routes that say what is loaded."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from sevscore.artifact.folder import DEMO_NOTICE
from sevscore.artifact.sidecar import Card, Feature, Observed, Provenance
from sevscore.errors import Finding
from sevscore.scoring.model import Model
from sevscore.service.context import Authenticated
from sevscore.service.responses import KEYED, failures

HEADLINE_METRICS = ["method", "rows", "overall", "concerns"]

router = APIRouter(tags=["Models"], responses=failures(*KEYED))


class ModelSummary(BaseModel):
    name: str
    """The name of the model's folder."""
    version: str
    """A hash of the model's content."""
    title: str | None
    """The model's name for people."""
    demo: bool
    """Whether it is a synthetic demo, not for patient care."""
    notice: str | None
    """The words to show beside a demo's answers."""
    categories: list[str]
    """The outcome's categories, from least to most severe."""


class ModelList(BaseModel):
    models: list[ModelSummary]
    """The models that are loaded."""
    default: str | None
    """The name of the one that `/score` uses."""


class ModelDescription(ModelSummary):
    band_names: list[str]
    """What a page calls each category's risk band."""
    notices: list[Finding]
    """The warnings that come with every answer."""
    card: Card
    """What the model's author says of it."""
    thresholds: list[float]
    """The scores at which one category ends and the next begins."""
    threshold_rule: str
    """The rule that set the thresholds."""
    threshold_meaning: str
    """What a category means under that rule, in plain words."""
    score_range: tuple[float, float]
    """The lowest and the highest quantile of the training scores."""
    category_shares: list[float]
    """The share of the training patients that the model gives each category."""
    features: list[Feature]
    """What the model takes."""
    observed: Observed | None
    """The timed observations that some of the features are worked out from."""
    encoder: str
    """The kind of function that turns the features into the score."""
    metrics: dict[str, Any]
    """The headline figures of its validation."""
    provenance: Provenance
    """How it was made."""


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
