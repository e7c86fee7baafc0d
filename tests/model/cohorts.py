"""Made-up cohorts, and models fitted to them without a report."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from sevscore.artifact.sidecar import Feature, Outcome
from sevscore.scoring.assessment import categorise
from sevscore.scoring.runtime import Graph
from sevscore_training.calibration.thresholds import Rule, parse_rule, settle
from sevscore_training.cohort import Cohort
from sevscore_training.export.onnx_file import export, verify
from sevscore_training.intake.description import describe_values
from sevscore_training.model.fitting import FittedModel, fit
from sevscore_training.model.folds import Folds
from sevscore_training.model.members import Members
from sevscore_training.model.uncertainty import fit_spread


def cohort_of(columns, outcomes, *, levels={}, flags=(), monotone={}, patients=None):  # noqa: B006
    """`columns` maps names to values; a column is a number unless `levels` counts its levels or `flags` names it."""
    features = []
    patients = np.arange(len(outcomes)) if patients is None else patients
    for name, values in columns.items():
        seen = float(np.nanmin(values)), float(np.nanmax(values))
        if name in levels:
            kind = {"kind": "level", "levels": [f"level {index}" for index in range(levels[name])]}
        else:
            kind = {"kind": "boolean"} if name in flags else {"kind": "number", "limits": seen}
        described = describe_values(kind["kind"], kind.get("levels", []), np.asarray(values, float), patients, seen)
        features.append(Feature(name=name, monotone=monotone.get(name), **kind, **described))
    categories = [f"grade {index}" for index in range(max(outcomes) + 1)]
    values = np.column_stack([*columns.values()]).astype(float)
    return Cohort(features, categories, Outcome(column="outcome"), values, np.asarray(outcomes, np.intp), patients)


def graded(risk, shares):
    """Outcomes with these shares, in the order of the risk."""
    return np.quantile(risk, np.cumsum(shares)[:-1] / np.sum(shares)).searchsorted(risk)


def ward(rows, seed=0, shares=(5, 3, 2), noise=0.6, **options):
    """A bend, a step, an interaction, levels and missing values."""
    random = np.random.default_rng(seed)
    age, pulse, lactate = random.normal(size=(3, rows))
    frail, unit = random.integers(2, size=rows), random.integers(4, size=rows)
    risk = age + 0.6 * pulse**2 + 1.5 * (lactate > 0.5) + frail * age + 0.4 * (unit == 2)
    columns = {
        "age": 60 + 15 * age,
        "pulse": 80 + 12 * pulse,
        "lactate": np.where(random.random(rows) < 0.15, np.nan, np.exp(lactate)),
        "frail": frail,
        "unit": np.where(random.random(rows) < 0.05, np.nan, unit),
    }
    outcomes = graded(risk + noise * random.logistic(size=rows), shares)
    return cohort_of(columns, outcomes, levels={"unit": 4}, flags=["frail"], **options)


def members_of(cohort, seed=0, enough_rows=0):
    """By default two folds are judged, which is the quickest."""
    return Members(cohort, Folds.of(cohort, seed, enough_rows), seed)


@dataclass
class Exported:
    model: FittedModel
    rule: Rule
    thresholds: np.ndarray
    onnx: bytes
    graph: Graph

    def scores(self, values):
        return self.graph.run(values)[0]

    def categories(self, values):
        return categorise(self.scores(values), self.thresholds)


def exported(cohort, encoder, rule="auto", **options):
    with threadpool_limits(1):
        members = members_of(cohort, **options)
        model = fit(members, encoder)
        # The linear refit is the quickest, and these tests need only some spread to export.
        spread = fit_spread(model, [fit(members, "linear", frozenset({0}))], cohort.values, 0)
    held, thresholds = settle(parse_rule(rule, len(cohort.categories)), model.calibration, cohort.categories)
    onnx = export(model, spread, len(cohort.features))
    verify(onnx, model, spread, thresholds, cohort.features, cohort.values)
    return Exported(model, held, thresholds, onnx, Graph(onnx))
