"""The report's pictures. They show groups of patients, never one patient."""

import textwrap
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from sevscore.artifact.sidecar import Feature, Sidecar
from sevscore_training.evidence.concerns import or_worse
from sevscore_training.evidence.performance import Data
from sevscore_training.report.canvas import BLUE, GREY, INK, ORANGE, Panels, house_style, shades, svg

SCORE_LABEL = "Severity score (higher is worse)"
# In inches. The score's figures are drawn narrow, so that their text can be read on a phone.
SCORE_WIDTH, BARS_HEIGHT, LINE_HEIGHT = 4.2, 0.4, 0.16


def draw(evidence: Data, sidecar: Sidecar) -> dict[str, Any]:
    features = {feature.name: feature for feature in sidecar.features}
    curves = [effect for effect in evidence["effects"] if features[effect["feature"]].kind == "number"]
    # The last boundary is the last category, and is drawn once.
    risks = [(or_worse(b["category"], sidecar.categories), b["calibration"]) for b in evidence["boundaries"][:-1]]
    risks += [(f"“{c['category']}”", c["calibration"]) for c in evidence["categories"]]
    alerts = _alert_risks(evidence["scores"], sidecar.thresholds)
    starts = [*alerts[:-1], *[None] * len(alerts), alerts[-1]]
    with house_style():
        observed = Panels("Predicted (%)", "Observed (%)")
        benefit = Panels("Risk at which you would act (%)", "Net benefit per 100")
        change = Panels("Value", "Change in score")
        return {
            "histogram": histogram(evidence["scores"], sidecar),
            "probabilities": probabilities(evidence["scores"], sidecar),
            "calibration": [
                (name, found, calibration(observed, found["curve"], start))
                for (name, found), start in zip(risks, starts, strict=True)
            ],
            "key": list(zip(sidecar.categories, map(to_hex, shades(len(sidecar.categories))), strict=True)),
            "decisions": [decision_curve(benefit, entry["net_benefit"]) for entry in evidence["boundaries"]],
            "stability": instability(evidence["stability"], sidecar) if evidence.get("stability") else [],
            "effects": {e["feature"]: effect_curve(change, e, features[e["feature"]], _span(curves)) for e in curves},
        }


def histogram(scores: Data, sidecar: Sidecar) -> Markup:
    """A row for each outcome, each scaled to its own peak, so that a rare outcome shows."""
    names = [_wrapped(name) for name in sidecar.categories]
    bases = np.cumsum([0, *(BARS_HEIGHT + LINE_HEIGHT * (len(lines) + 0.6) for lines in names)])
    figure, axes = _along_the_score(scores, sidecar, bases[-1])
    left = scores["edges"][0]
    for base, lines, counts, shade in zip(bases[:-1], names, scores["histogram"], shades(len(names)), strict=True):
        backing = {"facecolor": "w", "lw": 0, "pad": 1}
        axes.text(left, base + BARS_HEIGHT + 0.03, "\n".join(lines), va="bottom", bbox=backing, zorder=4)
        if counts:
            heights = base + BARS_HEIGHT * np.array(counts) / max(counts)
            axes.stairs(heights, scores["edges"], baseline=base, fill=True, facecolor=shade, edgecolor=INK, lw=0.5)
        else:
            axes.text(left, base + BARS_HEIGHT / 2, "too few patients to draw", color=GREY, va="center")
    axes.set(yticks=[], ylim=(0, bases[-1]))
    axes.spines["left"].set_visible(False)
    return svg(figure)


def probabilities(scores: Data, sidecar: Sidecar) -> Markup:
    """Stacked from the worst outcome up, so that each edge is the risk of "this category or worse"."""
    figure, axes = _along_the_score(scores, sidecar, 2.6)
    colours = shades(len(sidecar.categories))
    axes.stackplot(scores["grid"], 100 * np.array(scores["probabilities"])[::-1], colors=colours[::-1], ec="w", lw=0.8)
    axes.set(ylim=(0, 100), ylabel="Probability (%)")
    return svg(figure)


def calibration(panels: Panels, curve: list[Data], alerts_from: float | None) -> Markup:
    """The axes reach past the risk at which alerts start, since that is where the risks must be right."""
    predicted = [100 * point["predicted"] for point in curve]
    seen, low, high = ([100 * point["observed"][key] for point in curve] for key in ("value", "low", "high"))
    panels.axes.plot([0, 100], [0, 100], "--", color=GREY, lw=1)
    panels.axes.vlines(predicted, low, high, color=BLUE, lw=0.9)
    panels.axes.plot(predicted, seen, "o-", color=BLUE, lw=1, ms=3.5, clip_on=False)
    top = max(predicted + high, default=100)
    if alerts_from is not None:
        panels.axes.plot([100 * alerts_from] * 2, [0, 100], ":", color=ORANGE, lw=1.4)
        top = max(top, 120 * alerts_from)
    top = min(1.08 * top, 100)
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
    return panels.take(ends, span)


def _alert_risks(scores: Data, thresholds: list[float]) -> list[float | None]:
    """The risk of "this category or worse" at each threshold. None where no patient's score came near."""
    grid, found = scores["grid"], []
    for category, threshold in enumerate(thresholds, 1):
        risk = np.sum(scores["probabilities"][category:], axis=0)
        is_reached = bool(grid) and grid[0] <= threshold <= grid[-1]
        found.append(float(np.interp(threshold, grid, risk)) if is_reached else None)
    return found


def _span(effects: list[Data]) -> tuple[float, float]:
    """One scale for every curve, so that a small effect looks small."""
    changes = [change for effect in effects for change in effect["low"] + effect["high"]]
    return 1.05 * min(changes) - 0.05, 1.05 * max(changes) + 0.05


def _along_the_score(scores: Data, sidecar: Sidecar, height: float) -> tuple[Figure, Axes]:
    figure = Figure((SCORE_WIDTH, height + 0.85))
    axes = figure.add_axes((0.13, 0.45 / (height + 0.85), 0.83, height / (height + 0.85)))
    ends = scores["edges"][0], scores["edges"][-1]
    axes.set(xlim=ends, xlabel=SCORE_LABEL)
    axes.vlines(sidecar.thresholds, 0, 1, transform=axes.get_xaxis_transform(), color="w", lw=2.4, zorder=3)
    axes.vlines(sidecar.thresholds, 0, 1, transform=axes.get_xaxis_transform(), color=INK, lw=1, ls="--", zorder=3)
    crowded = np.diff(sidecar.thresholds).min(initial=np.inf) < 0.12 * (ends[1] - ends[0])
    for index, threshold in enumerate(sidecar.thresholds):
        above = 1 + (0.04 + 0.16 * (crowded and index % 2)) / height
        text = f"{threshold:z.2f}".replace("-", "−")
        axes.text(threshold, above, text, transform=axes.get_xaxis_transform(), ha="center", va="bottom")
    return figure, axes


def _wrapped(name: str) -> list[str]:
    """The whole name, in lines that fit. Some scripts have letters twice as wide as Latin ones."""
    return textwrap.wrap(name, 44 if name.isascii() else 26)
