"""The pictures of the bottleneck study."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sevscore import Scorer
from sevscore.arrays import Floats, Integers
from sevscore_training.report.canvas import BLUE, GREY, INK, ORANGE, shades, svg
from sevscore_training.studies.baselines import Predictor
from sevscore_training.studies.simulate import CATEGORIES, NAMES, RANGES, outcomes_of

MAP_PRESSURE = 40
MAP_POINTS = 150
COLOURS = shades(len(CATEGORIES))


def histograms(scores: dict[str, Floats], outcomes: Integers) -> str:
    figure = Figure((11, 3.1), layout="constrained")
    for (name, own), axes in zip(scores.items(), figure.subplots(1, len(scores)), strict=True):
        edges = np.linspace(np.percentile(own, 0.5), np.percentile(own, 99.5), 61)
        counts = np.array([np.histogram(own[outcomes == category], edges)[0] for category in range(len(CATEGORIES))])
        for heights, colour in zip(100 * counts.cumsum(axis=0)[::-1] / len(own), COLOURS[::-1], strict=True):
            axes.stairs(heights, edges, fill=True, color=colour)
        axes.set(title=name, xlabel="Score")
    figure.supylabel("Patients (%)", size="medium")
    return _with_key(figure)


def outcome_maps(models: dict[str, Predictor]) -> str:
    """The true outcome and each model's category, over weight and age, for one kind of patient."""
    weight, age = np.meshgrid(*(np.linspace(*RANGES[name], MAP_POINTS) for name in ("weight_deviation", "age")))
    patients = np.zeros((age.size, len(NAMES)))
    patients[:, NAMES.index("weight_deviation")] = weight.ravel()
    patients[:, NAMES.index("age")] = age.ravel()
    patients[:, NAMES.index("blood_pressure_deviation")] = MAP_PRESSURE
    maps = {"True outcome": outcomes_of(patients)} | {name: model(patients)[1] for name, model in models.items()}

    figure = Figure((11, 3.3), layout="constrained")
    for (name, given), axes in zip(maps.items(), figure.subplots(1, len(maps), sharey=True), strict=True):
        axes.contourf(weight, age, given.reshape(age.shape), np.arange(len(CATEGORIES) + 1) - 0.5, colors=COLOURS)
        axes.set(title=name, xlabel="Weight deviation")
    figure.supylabel("Age", size="medium")
    figure.suptitle(f"A non-smoker with no infection or cancer, and a blood pressure deviation of {MAP_PRESSURE}")
    return _with_key(figure)


def crossing_lines(scorers: dict[str, Scorer], patients: Floats) -> str:
    """Each head's logits, recovered from the exported model's probabilities."""
    figure = Figure((9, 3.4), layout="constrained")
    for (name, scorer), axes in zip(scorers.items(), figure.subplots(1, len(scorers)), strict=True):
        scores, probabilities = scorer.graph.run(patients)
        shown = scores.argsort()[np.linspace(0.02 * len(scores), 0.98 * len(scores), 200).astype(int)]
        logits = np.log(probabilities[shown].clip(np.finfo(float).tiny))
        lines = (logits - logits[:, :1]).T
        for category, line, colour, dash in zip(CATEGORIES, lines, [INK, ORANGE, BLUE], [":", "--", "-"], strict=True):
            axes.plot(scores[shown], line, dash, color=colour, label=category)
        for threshold in scorer.sidecar.thresholds:
            axes.axvline(threshold, color=GREY, lw=0.8)
        axes.set(title=name, xlabel="Score; upright lines are the thresholds", ylabel="Logit, against home")
        axes.legend()
    return svg(figure)


def _with_key(figure: Figure) -> str:
    keys = [Patch(color=colour, label=name) for name, colour in zip(CATEGORIES, COLOURS, strict=True)]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    return svg(figure)
