"""E. P. Csirmaz's study of a continuous score learned from categories, with our default beside his three models."""

from collections.abc import Callable

import numpy as np
import torch

from sevscore import Scorer
from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Sidecar
from sevscore.scoring.assessment import categorise
from sevscore_training import pipeline
from sevscore_training.cohort import Cohort
from sevscore_training.config import Encoder
from sevscore_training.report.canvas import house_style
from sevscore_training.report.formats import figure, table
from sevscore_training.studies import Findings, baselines, bottleneck_figures, simulate

PUBLISHED_WEIGHTS = dict(zip(simulate.NAMES, [-0.223, -0.142, 0.431, 0.481, 1.189, 1.441, 0.864, 1.109], strict=True))
PUBLISHED_THRESHOLDS = {"home / hospital": -1.755, "hospital / died": 0.292}


def reproduce(*, rows: int, epochs: int, seed: int, progress: Callable[[str], None]) -> Findings:
    torch.manual_seed(seed)
    training, fresh = simulate.simulate(rows, seed), simulate.simulate(rows // 5, seed + 1)
    progress("Training the plain networks")
    models = {
        "Plain classifier": baselines.classifier(training, epochs),
        "Squared-error regression": baselines.regression(training, epochs),
    }
    progress("Training the bottlenecks")
    linear = _train(training, "linear", seed)
    scorers = {"Linear bottleneck": linear, "sevscore's default": _train(training, "auto", seed)}
    models |= {name: _as_predictor(scorer) for name, scorer in scorers.items()}

    near, judged = simulate.nearness(fresh.values, seed), {name: model(fresh.values) for name, model in models.items()}
    results = [
        [
            name,
            f"{np.mean(given == fresh.outcomes):.1%}",
            f"{simulate.order_inside(scores, fresh.outcomes, near):.2f}",
            f"{simulate.pile_up(scores):.2f}",
        ]
        for name, (scores, given) in judged.items()
    ]
    text = [
        table(["Model", "Accuracy", "Order inside a category", "Pile-up"], results),
        f"Trained on {rows:,} simulated patients, and judged on {rows // 5:,} fresh ones.",
        _against_published(linear.sidecar),
        "Weights are per standard deviation. A score's scale is arbitrary: ours is set so that the age weights agree.",
    ]
    with house_style():
        figures = {
            "scores.svg": bottleneck_figures.histograms({name: s for name, (s, _) in judged.items()}, fresh.outcomes),
            "outcome-map.svg": bottleneck_figures.outcome_maps(models),
            "head.svg": bottleneck_figures.crossing_lines(scorers, fresh.values),
        }
    return Findings("\n\n".join(text), figures)


def _train(cohort: Cohort, encoder: Encoder, seed: int) -> Scorer:
    model = pipeline.fit_model(cohort, encoder=encoder, seed=seed)
    return Scorer(encoder, model.sidecar, model.onnx)


def _as_predictor(scorer: Scorer) -> baselines.Predictor:
    def predict(values: Floats) -> tuple[Floats, Integers]:
        scores, _ = scorer.graph.run(values)
        return scores, categorise(scores, np.array(scorer.sidecar.thresholds))

    return predict


def _against_published(linear: Sidecar) -> str:
    assert linear.formula
    weights = {term.feature: term.weight_per_sd for term in linear.formula.terms}
    scale = PUBLISHED_WEIGHTS["age"] / weights["age"]
    pairs = [(name, published, weights[name]) for name, published in PUBLISHED_WEIGHTS.items()]
    for (name, published), ours in zip(PUBLISHED_THRESHOLDS.items(), linear.thresholds, strict=True):
        pairs.append((f"Threshold, {name}", published, ours))
    rows = [
        [name, figure(published, "+.3f"), figure(scale * ours, "+.3f"), figure(scale * ours - published, "+.3f")]
        for name, published, ours in pairs
    ]
    return table(["Linear term", "Published", "Here", "Difference"], rows)
