"""The report's pictures. They show groups of patients, never one patient."""

import textwrap
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from sevscore.artifact.sidecar import Feature, Sidecar
from sevscore_training.evidence.concerns import or_worse
from sevscore_training.evidence.performance import Data
from sevscore_training.report.canvas import BLUE, GREY, INK, ORANGE, Panels, house_style, shades, svg

SCORE_LABEL = "Severity score (higher is worse)"


def draw(evidence: Data, sidecar: Sidecar) -> dict[str, Any]:
    features = {feature.name: feature for feature in sidecar.features}
    curves = [effect for effect in evidence["effects"] if features[effect["feature"]].kind == "number"]
    # The last boundary is the last category, and is drawn once.
    risks = [(or_worse(b["category"], sidecar.categories), b["calibration"]) for b in evidence["boundaries"][:-1]]
    risks += [(f"“{c['category']}”", c["calibration"]) for c in evidence["categories"]]
    with house_style():
        observed = Panels("Predicted (%)", "Observed (%)")
        benefit = Panels("Risk at which you would act (%)", "Net benefit per 100")
        change = Panels("", "Change in score")
        return {
            "histogram": histogram(evidence["scores"], sidecar),
            "probabilities": probabilities(evidence["scores"], sidecar),
            "calibration": [(name, found, calibration(observed, found["curve"])) for name, found in risks],
            "decisions": [decision_curve(benefit, entry["net_benefit"]) for entry in evidence["boundaries"]],
            "stability": instability(evidence["stability"], sidecar) if evidence.get("stability") else [],
            "effects": {e["feature"]: effect_curve(change, e, features[e["feature"]], _span(curves)) for e in curves},
        }


def histogram(scores: Data, sidecar: Sidecar) -> Markup:
    """A row for each outcome, each scaled to its own peak, so that a rare outcome shows."""
    size = len(sidecar.categories)
    figure, axes = _along_the_score(scores, sidecar, max(0.55 * size, 1.7))
    for row, (counts, shade) in enumerate(zip(scores["histogram"], shades(size), strict=True)):
        if counts:
            heights = row + 0.88 * np.array(counts) / max(counts)
            axes.stairs(heights, scores["edges"], baseline=row, fill=True, facecolor=shade, edgecolor=INK, lw=0.5)
        else:
            axes.text(scores["edges"][0], row + 0.4, "  too few patients to draw", color=GREY, va="center")
    axes.set_yticks(np.arange(size) + 0.4, [_label(name) for name in sidecar.categories])
    axes.tick_params(left=False)
    axes.set_ylim(0, size)
    return svg(figure)


def probabilities(scores: Data, sidecar: Sidecar) -> Markup:
    """Stacked from the worst outcome up, so that each edge is the risk of "this category or worse"."""
    figure, axes = _along_the_score(scores, sidecar, 2.3)
    colours = shades(len(sidecar.categories))
    axes.stackplot(scores["grid"], 100 * np.array(scores["probabilities"])[::-1], colors=colours[::-1], ec="w", lw=0.8)
    axes.set(ylim=(0, 100), ylabel="Probability (%)")
    keys = [Rectangle((0, 0), 1, 1, facecolor=colour, edgecolor=INK, lw=0.5) for colour in colours]
    names = [_label(name, 1 if len(colours) > 6 else 2) for name in sidecar.categories]
    figure.legend(keys, names, loc="center left", handlelength=1, borderaxespad=0, handletextpad=0.5)
    return svg(figure)


def calibration(panels: Panels, curve: list[Data]) -> Markup:
    predicted = [100 * point["predicted"] for point in curve]
    seen, low, high = ([100 * point["observed"][key] for point in curve] for key in ("value", "low", "high"))
    panels.axes.plot([0, 100], [0, 100], "--", color=GREY, lw=1)
    panels.axes.vlines(predicted, low, high, color=BLUE, lw=0.9)
    panels.axes.plot(predicted, seen, "o-", color=BLUE, lw=1, ms=3.5, clip_on=False)
    top = min(1.08 * max(predicted + high, default=100), 100)
    return panels.take((0, top), (0, top))


def decision_curve(panels: Panels, benefit: Data) -> Markup:
    risk, model, everyone = (100 * np.array(benefit[key]) for key in ("risk", "model", "everyone"))
    panels.axes.plot([0, 100], [0, 0], ":", color=INK, lw=1.2)
    panels.axes.plot(risk, everyone, "--", color=ORANGE, lw=1.3)
    panels.axes.plot(risk, model, color=BLUE)
    top = max(model.max(), everyone.max(), 1)
    last_useful = risk[model > 0.01 * top].max(initial=10)
    return panels.take((0, min(1.3 * last_useful, 100)), (-0.15 * top, 1.08 * top))


def instability(stability: Data, sidecar: Sidecar) -> list[Markup]:
    scores = stability["scores"]
    ends = min(scores + sidecar.thresholds) - 0.2, max(scores + sidecar.thresholds) + 0.2
    curves = {"90% interval, ±": stability["margins"], "Another category (%)": 100 * np.array(stability["changes"])}
    pictures = []
    for label, heights in curves.items():
        panels, top = Panels("Severity score", label), 1.15 * max(heights, default=0) + 0.01
        panels.axes.vlines(sidecar.thresholds, 0, top, color=GREY, lw=1, ls="--")
        panels.axes.plot(scores, heights, "o-", color=BLUE, lw=1, ms=2.5)
        pictures.append(panels.take(ends, (0, top)))
    return pictures


def effect_curve(panels: Panels, effect: Data, feature: Feature, span: tuple[float, float]) -> Markup:
    values = effect["values"]
    ends = (values[0], values[-1]) if len(values) > 1 else (values[0] - 1, values[0] + 1)
    panels.axes.plot(ends, [0, 0], color=GREY, lw=0.7)
    panels.axes.fill_between(values, effect["low"], effect["high"], color=BLUE, alpha=0.18, lw=0)
    panels.axes.plot(values, effect["change"], color=BLUE)
    panels.axes.plot([feature.typical], [0], "o", color=INK, mfc="w", clip_on=False)
    panels.axes.set_xlabel(_label(feature.unit or "", 1))
    return panels.take(ends, span)


def _span(effects: list[Data]) -> tuple[float, float]:
    """One scale for every curve, so that a small effect looks small."""
    changes = [change for effect in effects for change in effect["low"] + effect["high"]]
    return 1.05 * min(changes) - 0.05, 1.05 * max(changes) + 0.05


def _along_the_score(scores: Data, sidecar: Sidecar, height: float) -> tuple[Figure, Axes]:
    figure = Figure((9, height + 0.85))
    axes = figure.add_axes((0.23, 0.45 / (height + 0.85), 0.75, height / (height + 0.85)))
    ends = scores["edges"][0], scores["edges"][-1]
    axes.set(xlim=ends, xlabel=SCORE_LABEL)
    axes.vlines(sidecar.thresholds, 0, 1, transform=axes.get_xaxis_transform(), color="w", lw=2.4, zorder=3)
    axes.vlines(sidecar.thresholds, 0, 1, transform=axes.get_xaxis_transform(), color=INK, lw=1, ls="--", zorder=3)
    crowded = np.diff(sidecar.thresholds).min(initial=np.inf) < 0.07 * (ends[1] - ends[0])
    for index, threshold in enumerate(sidecar.thresholds):
        above = 1 + (0.04 + 0.16 * (crowded and index % 2)) / height
        text = f"{threshold:z.2f}".replace("-", "−")
        axes.text(threshold, above, text, transform=axes.get_xaxis_transform(), ha="center", va="bottom")
    return figure, axes


def _label(name: str, lines: int = 2) -> str:
    cut = textwrap.wrap(name, 20)
    return "\n".join(cut[:lines]) + ("…" if len(cut) > lines else "")
