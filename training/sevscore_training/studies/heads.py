"""M. Allen's comparison of output heads for two outcomes, with a fourth head that shows the cause of his finding."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.preprocessing import MinMaxScaler
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from sevscore.arrays import Flags, Floats, Integers
from sevscore.errors import InputError
from sevscore_training.cohort import Cohort
from sevscore_training.evidence import metrics
from sevscore_training.evidence.design import Design, width
from sevscore_training.evidence.intervals import count_patients
from sevscore_training.report.canvas import BLUE, GREY, INK, house_style, svg
from sevscore_training.report.formats import table
from sevscore_training.studies import Findings, stack

FOLDS = 4
BATCH = 16
EXTREME = 0.05
MOST_NUMBERS = 200_000_000


@dataclass(frozen=True)
class Head:
    """Both functions take the last layer's two outputs; the loss also takes the outcomes, and is summed."""

    name: str
    risk: Callable[[Tensor], Tensor]
    loss: Callable[[Tensor, Tensor], Tensor]


HEADS = [
    # `cross_entropy` expects logits and applies softmax itself, so the first two heads are squashed twice.
    Head(
        "Dual softmax, as published",
        lambda outputs: outputs.softmax(-1)[..., 1],
        lambda outputs, outcomes: cross_entropy(outputs.softmax(-1), outcomes, reduction="sum"),
    ),
    Head(
        "Dual sigmoid, as published",
        lambda outputs: outputs[..., 1].sigmoid(),
        lambda outputs, outcomes: cross_entropy(outputs.sigmoid(), outcomes, reduction="sum"),
    ),
    Head(
        "Single sigmoid",
        lambda outputs: outputs[..., 1].sigmoid(),
        lambda outputs, outcomes: binary_cross_entropy_with_logits(outputs[..., 1], outcomes.float(), reduction="sum"),
    ),
    Head(
        "Softmax applied once",
        lambda outputs: outputs.softmax(-1)[..., 1],
        lambda outputs, outcomes: cross_entropy(outputs, outcomes, reduction="sum"),
    ),
]

CAUSE = """\
The two dual heads hand probabilities to a cross-entropy that applies softmax again. The loss then sees only risks
between 0.27 and 0.73, so any true risk outside that range drives the output to 0 or 1. "Softmax applied once" is the
first head without that second softmax."""


def reproduce(cohort: Cohort, *, repeats: int, epochs: int, seed: int, progress: Callable[[str], None]) -> Findings:
    _check(cohort, repeats)
    events = cohort.outcomes == 1
    risks, with_dropout = held_out_risks(cohort, repeats, epochs, seed, progress)

    def spread(measure: Callable[[Floats], float], by_repeat: Floats) -> str:
        values = [measure(risk) for risk in by_repeat]
        return f"{np.mean(values):.3f}" + (f" ± {np.std(values, ddof=1):.3f}" if repeats > 1 else "")

    rows = [
        [
            head.name,
            spread(lambda risk: float(np.mean((risk >= 0.5) == events)), plain),
            spread(lambda risk: float(np.mean((risk - events) ** 2)), plain),
            spread(lambda risk: metrics.calibration_error(risk, events), plain),
            spread(lambda risk: metrics.calibration_error(risk, events), dropped),
            f"{np.mean(np.abs(plain - 0.5) > 0.5 - EXTREME):.0%}",
        ]
        for head, plain, dropped in zip(HEADS, risks, with_dropout, strict=True)
    ]
    headings = ["Head", "Accuracy", "Brier score", "Calibration error", "Same, dropout left on", "Under 5% or over 95%"]
    method = f"{len(events):,} rows, {epochs} epochs; mean ± SD over {repeats} × {FOLDS}-fold cross-validation."
    with house_style():
        picture = _draw(risks, events, f"{cohort.outcome.column} is “{cohort.categories[1]}”")
    return Findings("\n\n".join([table(headings, rows), method, CAUSE]), {"heads.svg": picture})


def held_out_risks(cohort: Cohort, repeats: int, epochs: int, seed: int, progress: Callable[[str], None]) -> Floats:
    """(dropout off or on, heads, repeats, rows): each row's risk, from the network whose fold held it out."""
    torch.manual_seed(seed)
    splitter = RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=repeats, random_state=seed)
    trained, tested = zip(*splitter.split(cohort.values, cohort.outcomes), strict=True)
    inputs = torch.stack([_scaled(cohort, rows) for rows in trained])
    network = _network(len(HEADS) * len(trained), inputs.shape[-1])
    _train(network, inputs, torch.tensor(cohort.outcomes), trained, epochs, progress)

    risks = np.empty((2, len(HEADS), repeats, len(cohort.outcomes)))
    network.eval()
    for dropout, found in zip([False, True], risks, strict=True):
        for layer in network:
            layer.train(dropout and isinstance(layer, nn.Dropout))
        with torch.no_grad():
            outputs = torch.cat(
                [network(block.repeat(len(HEADS), 1, 1)) for block in torch.split(inputs, 256, dim=1)], dim=1
            )
        by_head = np.array([h.risk(own).numpy() for h, own in zip(HEADS, outputs.chunk(len(HEADS)), strict=True)])
        for split, rows in enumerate(tested):
            found[:, split // FOLDS, rows] = by_head[:, split, rows]
    return risks


def _check(cohort: Cohort, repeats: int) -> None:
    if len(cohort.categories) != 2:
        raise InputError(
            f"This study compares heads for two outcomes, and --order names {len(cohort.categories)}. "
            "Merge them into two under [merge] in a --config file."
        )
    if count_patients(cohort.patients) < len(cohort.patients):
        raise InputError("This study splits by row, as published, and some patients have several. Keep one row each.")
    # A split holds its own scaled table, and each head's weights with their gradients and Adam's two averages.
    columns = width(cohort.features)
    if FOLDS * repeats * columns * (len(cohort.outcomes) + 4 * 6 * columns * len(HEADS)) > MOST_NUMBERS:
        raise InputError("The table is too large for this study. Give fewer rows, features or --repeats.")


def _scaled(cohort: Cohort, training: Integers) -> Tensor:
    design = Design(cohort.features, cohort.values[training])(cohort.values)
    return torch.tensor(MinMaxScaler().fit(design[training]).transform(design))


def _network(networks: int, inputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before in (inputs, 2 * inputs):
        layers += [stack.Linear(networks, before, 2 * inputs), stack.BatchNorm(networks, 2 * inputs)]
        layers += [nn.ReLU(), nn.Dropout(0.5)]
    return nn.Sequential(*layers, stack.Linear(networks, 2 * inputs, 2))


def _train(
    network: nn.Module,
    inputs: Tensor,
    outcomes: Tensor,
    trained: tuple[Integers, ...],
    epochs: int,
    progress: Callable[[str], None],
) -> None:
    optimiser = torch.optim.Adam(network.parameters(), lr=0.001, fused=True)
    # Splits differ by a row, which sits out an epoch; and batch norm cannot take a last batch of one.
    size = min(map(len, trained))
    size -= size % BATCH == 1
    splits = torch.arange(len(trained))[:, None]
    for epoch in range(epochs):
        progress(f"Epoch {epoch + 1} of {epochs}")
        shuffled = torch.stack([torch.tensor(rows)[torch.randperm(len(rows))[:size]] for rows in trained])
        for batch in torch.split(shuffled, BATCH, dim=1):
            outputs = network(inputs[splits, batch].repeat(len(HEADS), 1, 1)).view(len(HEADS), -1, 2)
            losses = [head.loss(own, outcomes[batch].ravel()) for head, own in zip(HEADS, outputs, strict=True)]
            optimiser.zero_grad()
            torch.autograd.backward(torch.stack(losses).sum() / batch.shape[1])
            optimiser.step()


def _draw(risks: Floats, events: Flags, outcome: str) -> str:
    figure = Figure((11, 5.6), layout="constrained")
    above, below = figure.subplots(2, len(HEADS), sharex=True, sharey="row")
    for head, by_repeat, histogram, curve in zip(HEADS, risks, above, below, strict=True):
        shares = np.histogram(by_repeat, 20, (0, 1))[0] / by_repeat.size
        histogram.stairs(100 * shares, np.linspace(0, 1, 21), fill=True, color=BLUE)
        histogram.set_title(head.name)
        curve.plot([0, 1], [0, 1], "--", color=INK, lw=1)
        for risk in by_repeat:
            curve.plot(*_curve(risk, events), color=GREY, lw=0.6, alpha=0.6)
        curve.plot(*_curve(by_repeat.ravel(), np.tile(events, len(by_repeat))), "o-", color=BLUE)
    above[0].set_ylabel("Held-out rows (%)")
    below[0].set_ylabel("Observed share, by tenth of the rows")
    figure.supxlabel(f"Predicted probability that {outcome}", size="medium")
    return svg(figure)


def _curve(risk: Floats, events: Flags) -> tuple[list[float], list[float]]:
    groups = metrics.risk_groups(risk, 10)
    members = [groups == group for group in np.unique(groups)]
    return [risk[rows].mean() for rows in members], [events[rows].mean() for rows in members]
