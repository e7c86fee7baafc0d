"""The pictures of the validation across time and sites, and of the comparisons with existing scores."""

import textwrap
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from sevscore_training.evidence.performance import Data
from sevscore_training.evidence.rivals import compared
from sevscore_training.report.canvas import BLUE, GREY, INK, ORANGE, Panels, house_style, svg
from sevscore_training.report.figures import decision_curve


def draw(evidence: Data) -> dict[str, Any]:
    with house_style():
        benefit = Panels("Risk at which you would act (%)", "Net benefit per 100")
        rivals = [
            (rival, [_decision_curves(benefit, boundary["net_benefit"]) for boundary in rival["boundaries"]])
            for rival in compared(evidence)
        ]
        return {"rivals": rivals, "forests": _forests(evidence) if evidence.get("splits") else {}}


def _decision_curves(panels: Panels, benefit: Data | None) -> Markup | None:
    if benefit is None:
        return None
    panels.axes.plot(100 * np.array(benefit["risk"]), 100 * np.array(benefit["theirs"]), "-.", color=INK, lw=1.2)
    return decision_curve(panels, benefit)


def _forests(evidence: Data) -> dict[str, Markup]:
    """Ranking, and the calibration of the worst outcome. The first row is the cross-validation, for comparison."""
    rows = [evidence, *evidence["splits"]]
    names = ["Cross-validation", *(split["name"] for split in evidence["splits"])]
    calibrations = [row["boundaries"][-1]["calibration"] for row in rows]
    measures = [
        ("ORC", [row["overall"]["orc"] for row in rows], evidence["overall"]["orc"]["value"]),
        ("Calibration intercept", [calibration["intercept"] for calibration in calibrations], 0),
        ("Calibration slope", [calibration["slope"] for calibration in calibrations], 1),
    ]
    return {label: _forest(label, names, estimates, reference) for label, estimates, reference in measures}


def _forest(label: str, names: list[str], estimates: list[Data], reference: float) -> Markup:
    height = 0.32 * len(names) + 0.55
    figure = Figure((3.3, height))
    axes = figure.add_axes((0.4, 0.5 / height, 0.56, 1 - 0.55 / height))
    axes.axvline(reference, color=GREY, lw=1, ls="--")
    for row, estimate in enumerate(estimates):
        colour = BLUE if row else ORANGE
        if estimate["low"] is not None:
            axes.hlines(row, estimate["low"], estimate["high"], color=colour, lw=1.2)
        if estimate["value"] is not None:
            axes.plot(estimate["value"], row, "s" if row else "D", color=colour, ms=4)
    axes.set_yticks(range(len(names)), [textwrap.fill(name, 16, max_lines=2, placeholder="…") for name in names])
    axes.tick_params(left=False)
    axes.locator_params(axis="x", nbins=3)
    axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
    return svg(figure)
