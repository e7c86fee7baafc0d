"""A model, summarised for the terminal."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.table import Table

from sevscore.artifact.approval import concerns_of, how_to_approve
from sevscore.artifact.folder import DEMO_NOTICE, POINTS_CARD
from sevscore.artifact.sidecar import Formula, Points, Sidecar
from sevscore.scorer import Scorer
from sevscore.scoring.points import bands
from sevscore.scoring.rules import accepts


def overview(scorer: Scorer) -> Iterator[str | Table]:
    sidecar = scorer.sidecar
    yield f"{scorer.name}, version {scorer.version}: {sidecar.encoder} encoder, {sidecar.provenance.rows:,} rows"
    if sidecar.card.demo:
        yield DEMO_NOTICE
    if sidecar.provenance.parent:
        yield f"Recalibrated from version {sidecar.provenance.parent}."
    moved_from = sidecar.metrics.get("thresholds_moved_from")
    if moved_from:
        yield f"The thresholds were moved from those of version {moved_from}."
    yield _features(scorer)
    if sidecar.formula:
        yield _weights(sidecar.formula)
    if sidecar.points:
        yield from _points(sidecar, sidecar.points)
    yield _thresholds(sidecar)
    yield sidecar.threshold_meaning
    if sidecar.metrics:
        yield _figures(sidecar.metrics)
        for concern in concerns_of(sidecar):
            yield f"{concern['level'].capitalize()}: {concern['message']}"
    if scorer.notices:
        # The other notices are the Stops, which stand above.
        yield scorer.notices[-1]["message"]
    if scorer.awaits_approval:
        yield f"It will not be served. {how_to_approve('MODEL')}"


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(title=f"\n{title}", title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, show_edge=False)
    table.min_width = len(title)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _features(scorer: Scorer) -> Table:
    rows = [
        [
            f.name,
            accepts(f),
            f"{f.missing_share:.1%}" if f.missing_share else "refused",
            f"{_swing(scorer, column):.3f}",
        ]
        for column, f in enumerate(scorer.sidecar.features)
    ]
    return _table("Features", ["name", "accepts", "missing", "moves a typical score by"], rows)


def _swing(scorer: Scorer, column: int) -> float:
    feature = scorer.sidecar.features[column]
    values = np.linspace(*feature.training_range, 100) if feature.training_range else np.arange(len(feature.choices))
    patients = np.tile(scorer.typical, (len(values), 1))
    patients[:, column] = values
    return float(np.ptp(scorer.graph.run(patients)[0]))


def _weights(formula: Formula) -> Table:
    rows = [
        [term.label, f"{term.weight: .4g}", "{:.4g} to {:.4g}".format(*term.interval), f"{term.weight_per_sd: .3f}"]
        for term in formula.terms
    ]
    rows.append(["(intercept)", f"{formula.intercept: .4g}", "", ""])
    return _table("Weights", ["term", "per unit", "95% interval", "per SD"], rows)


def _points(sidecar: Sidecar, points: Points) -> Iterator[str | Table]:
    optional = {feature.name for feature in sidecar.features if feature.missing_share}
    rows = []
    for item in points.items:
        rows += [[item.feature, row.label, str(row.points)] for row in item.rows]
        if item.feature in optional:
            rows.append([item.feature, "missing", str(item.missing)])
    yield _table(f"Points (to print: {POINTS_CARD})", ["feature", "value", "points"], rows)
    if points.unused:
        yield f"Not on the card, and so never considered: {', '.join(points.unused)}."
    totals = [
        [sidecar.categories[band.category], str(band.totals[0]), str(band.totals[-1])]
        for band in bands(points, sidecar.thresholds)
    ]
    yield _table("Totals", ["category", "from", "to"], totals)


def _thresholds(sidecar: Sidecar) -> Table:
    starts = ["", *(f"{threshold: .6f}" for threshold in sidecar.thresholds)]
    rows = zip(sidecar.categories, starts, (f"{share:.1%}" for share in sidecar.category_shares), strict=True)
    return _table(f"Thresholds ({sidecar.threshold_rule})", ["category", "from score", "training share"], rows)


def _figures(metrics: dict[str, Any]) -> Table:
    def interval(figure: dict[str, float | None]) -> str:
        return "n/a" if figure["low"] is None else f"{figure['low']:.3f} to {figure['high']:.3f}"

    rows = [
        [name.replace("_", " "), f"{figure['value']:.3f}", interval(figure)]
        for name, figure in metrics["overall"].items()
        if figure["value"] is not None
    ]
    return _table(f"Held out: {metrics['method']}, {metrics['rows']:,} rows", ["figure", "value", "95% interval"], rows)
