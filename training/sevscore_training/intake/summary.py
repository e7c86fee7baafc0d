"""What was understood of a training table, for the terminal."""

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from sevscore.arrays import Integers
from sevscore.artifact.sidecar import Feature
from sevscore.tables.read.table import listing
from sevscore_training import privacy
from sevscore_training.cohort import Cohort
from sevscore_training.intake.columns import Column
from sevscore_training.intake.survey import Survey


def describe(feature: Feature) -> str:
    if feature.training_range:
        low, high = feature.training_range
        seen = f"{low:.6g} to {high:.6g} {feature.unit or ''}".strip()
        recognised = feature.measure and f"recognised as {feature.measure}"
        normal = feature.normal and "normal from {:g} to {:g}".format(*feature.normal)
        return "; ".join(filter(None, [seen, recognised, normal]))
    return listing(feature.levels, most=6) or "yes or no"


def show(found: Survey, cohort: Cohort) -> None:
    """Print the summary on standard error, which keeps standard output for results."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    counts = np.bincount(cohort.outcomes, minlength=len(cohort.categories))
    order = " < ".join(f"{name} ({count:,})" for name, count in zip(cohort.categories, counts, strict=True))
    patients = cohort.patients.max() + 1
    shared = f" of {patients:,} patients" if patients < len(cohort.patients) else ""
    console.print(f"{found.sheet.table.name}: {len(cohort.patients):,} rows{shared}, {len(cohort.features)} features")
    console.print(f"Outcome, from least to most severe: {order}", soft_wrap=True)
    for why, count in cohort.left_out.items():
        console.print(f"Rows left out, {why}: {count:,}")

    table = Table("Column", "Role", "Kind", "Missing", "Values", box=box.SIMPLE_HEAD, pad_edge=False)
    table.columns[3].justify = "right"
    for column in table.columns:
        column.overflow = "fold"
    for understood in found.columns:
        table.add_row(*_row(understood, cohort.patients))
    for measurement in found.timed.observed.measurements if found.timed else []:
        labels = [f.summary.label for f in cohort.features if f.summary and f.summary.of == measurement.name]
        values = f"{describe(measurement)}; takes {', '.join(labels)}"
        table.add_row(measurement.name, "measurement", measurement.kind, f"{measurement.missing_share:.0%}", values)
    console.print(table)
    for notice in cohort.notices:
        console.print(f"Notice: {notice}", soft_wrap=True)
    if cohort.leaking:
        console.print(
            f"Likely leakage: {listing(cohort.leaking)}. A column that gives the outcome away is seldom known when a "
            "patient is scored. If it is not, leave it out with --ignore.",
            style="bold",
            soft_wrap=True,
        )


def _row(column: Column, patients: Integers) -> list[str]:
    if not column.feature:
        return [column.name, column.role, "", "", column.remark]
    missing = privacy.count(np.isnan(column.values), patients)
    shown = "few" if missing is None else f"{missing:,}"
    return [column.name, column.role, column.feature.kind, shown, describe(column.feature)]
