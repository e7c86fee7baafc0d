"""Understanding a training table: each column's role, the rows that count, and what stands in the way."""

from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

import numpy as np

from sevscore.arrays import Floats, Integers
from sevscore.artifact.sidecar import Feature, Observed, Outcome
from sevscore.errors import InputError
from sevscore.tables.binding import Binding
from sevscore.tables.options import Reading
from sevscore.tables.read.numbers import find_notations
from sevscore.tables.read.table import listing
from sevscore_training.cohort import Cohort
from sevscore_training.config import Config, FeatureConfig
from sevscore_training.intake import identifiers, quantities, sources, suspicions
from sevscore_training.intake.columns import Column, ColumnReader
from sevscore_training.intake.groups import patient_numbers, read_patients, read_subgroups
from sevscore_training.intake.layouts import check_layout
from sevscore_training.intake.outcomes import Outcomes, read_outcomes, stated_outcome, too_few
from sevscore_training.intake.rivals import compared_columns, read_existing_scores
from sevscore_training.intake.sheet import Sheet
from sevscore_training.intake.splits import read_splits

MOST_FEATURES = 1_000
PROBLEMS_SHOWN = 20
UNASKED = "not asked for"


@dataclass(frozen=True)
class Timed:
    """What timed observations add to a table of stays."""

    observed: Observed
    summaries: list[Column]
    declared: dict[str, FeatureConfig]
    """What the config says of the measurements."""
    notices: list[str]
    without_outcome: Floats | None
    """(rows with a blank outcome, summaries)."""


@dataclass(frozen=True)
class Survey:
    config: Config
    reading: Reading
    sheet: Sheet
    """The rows that count."""
    outcome: Outcome
    outcomes: Outcomes
    patients: Integers
    columns: list[Column]
    timed: Timed | None = None

    @property
    def used(self) -> list[tuple[Feature, Column]]:
        columns = [*self.columns, *(self.timed.summaries if self.timed else [])]
        return [(column.feature, column) for column in columns if column.feature]

    @property
    def categories(self) -> Integers:
        return self.outcomes.categories[self.outcomes.categories >= 0]

    @property
    def problems(self) -> list[str]:
        problem, name = self.outcomes.problem, self.sheet.table.name
        problems = [problem] if problem else too_few(self.config.order, self.categories, self.patients)
        problems += [column.remark for column in self.columns if column.role == "unreadable"]
        if not (problems or self.used):
            why = listing([f"{c.name} is {c.remark}" for c in self.columns if c.role == "left out"])
            problems.append(f"{name} has no column to learn from. Add one. {why}{'.' * bool(why)}".strip())
        count = len(self.used)
        if count > MOST_FEATURES:
            problems.append(
                f"{name} has {count:,} features; a model may have {MOST_FEATURES:,}. Choose with --features."
            )
        return problems

    def cohort(self) -> Cohort:
        problems = self.problems
        if problems:
            more = [f"There are {len(problems) - PROBLEMS_SHOWN} more."] * (len(problems) > PROBLEMS_SHOWN)
            raise InputError("\n".join([*problems[:PROBLEMS_SHOWN], *more]))
        used = self.used
        features, values = [feature for feature, _ in used], np.empty((len(self.sheet), len(used)))
        for position, (_, source) in enumerate(used):
            values[:, position] = source.values
        table, categories, subgroups = self.sheet.table, self.categories, {}
        for name in self.config.subgroups:
            column = table.column(name, "--subgroups")
            missing = _declared(self.config, self.sheet).get(column, FeatureConfig()).missing + self.config.missing
            subgroups[column] = read_subgroups(self.sheet, column, self.patients, missing, self.reading.decimal)
        return Cohort(
            features,
            self.config.order,
            self.outcome,
            values,
            categories,
            self.patients,
            subgroups,
            self.outcomes.left_out,
            notices=[
                *table.notices,
                *self._notices(),
                *self._lost_age(features),
                *(notice for _, column in used for notice in column.notices),
                *(self.timed.notices if self.timed else []),
                *suspicions.full_sets_of_dummies(features, values),
                *suspicions.hidden_codes(features, values),
            ],
            existing_scores=read_existing_scores(
                self.sheet, self.config.compare, self.config.missing, self.reading.decimal
            ),
            splits=read_splits(self.sheet, self.config, self.patients, categories),
            observed=self.timed.observed if self.timed else None,
            bands=self.config.bands_by_category,
            leaking=[f.name for f, source in used if suspicions.leaks(f, source.values, categories)],
            without_outcome=self._without_outcome(features) if self.outcomes.blank.any() else None,
        )

    def _without_outcome(self, features: list[Feature]) -> Floats:
        """As in the rows that count, a value that cannot be right is missing."""
        binding = Binding(self.sheet.table, features, self.reading.decimal, timed=bool(self.timed))
        values = np.vstack([*map(binding.matrix, replace(self.sheet, kept=self.outcomes.blank).table.chunks())])
        if self.timed:
            values[:, -len(self.timed.summaries) :] = self.timed.without_outcome
        floors, ceilings = np.transpose([feature.limits or (-np.inf, np.inf) for feature in features])
        return np.where(np.isfinite(values) & (values >= floors) & (values <= ceilings), values, np.nan)

    def _lost_age(self, features: list[Feature]) -> list[str]:
        if any(feature.measure == "age" for feature in features):
            return []
        return sources.lost_age(self.sheet, [c.name for c in self.columns if c.remark == identifiers.DATE])

    def _notices(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for column in self.columns:
            if column.role == "left out" and column.remark != UNASKED:
                by_reason.setdefault(column.remark, []).append(column.name)
        return [f"Left out as {why}: {listing(names)}." for why, names in by_reason.items()] + [
            f"Rows that share a value of {column.name} were taken as one patient's. If that is wrong, give --id."
            for column in self.columns
            if column.role == "id" and self.config.id is None
        ]


def survey(path: Path, config: Config, reading: Reading) -> Survey:
    expected = [name for name in (config.outcome, config.id, *config.only, *config.features) if name]
    return survey_sheet(Sheet.load(path, reading, expected), config, reading)


def survey_sheet(sheet: Sheet, config: Config, reading: Reading) -> Survey:
    """Survey a table that is already in memory, whether it came from a file or from a frame."""
    sheet, derived = sources.with_derived(sheet, config)
    table = sheet.table
    if config.outcome is None:
        raise InputError(f"--outcome must name the column that holds the outcome: one of {listing(table.columns)}.")
    outcome = stated_outcome(config, table.column(config.outcome, "--outcome"))
    id_column = table.column(config.id, "--id") if config.id else None
    roles = {outcome.column: "outcome"} | ({id_column: "id"} if id_column else {})
    only = {table.column(name, "--features") for name in config.only}
    ignored = {table.column(name, "--ignore") for name in config.ignore}
    if id_column == outcome.column or only & (ignored | roles.keys()):
        both = min(only & (ignored | roles.keys()), default=id_column)
        raise InputError(f"{both} is named by two of --outcome, --id, --features and --ignore. Give it one role.")

    declared = _declared(config, sheet)
    ignored |= _for_validation(config, sheet, only, declared)
    # A column that was split passes its role on to its parts, unless the config names them.
    split = {name: own.source.columns[0] for name, own in derived.items() if own.source and name not in declared}
    only |= {name for name, whole in split.items() if whole in only}
    ignored |= {name for name, whole in split.items() if whole in ignored}
    candidates = [name for name in table.columns if name in (only or table.columns) and name not in {*ignored, *roles}]
    check_layout(sheet, [name for name in candidates if name not in declared])

    outcomes = read_outcomes(sheet, outcome.column, config.order, outcome, config.missing)
    counted = outcomes.categories >= 0
    if not counted.any():
        raise InputError(outcomes.problem or f"{table.name}: every row's outcome is excluded. Exclude fewer labels.")
    sheet, categories = sheet.keep(counted), outcomes.categories[counted]
    patients = read_patients(sheet, id_column)
    notations = find_notations(sheet.table, candidates, reading.decimal)
    children = quantities.is_of_children(sheet, declared, reading.decimal)

    def read(name: str) -> Column:
        if name not in notations:
            return Column(name, roles.get(name, "left out"), "" if name in roles else UNASKED)
        if name in split.values():
            return Column(name, "left out", "one column, and split into systolic and diastolic")
        own = declared.get(name, FeatureConfig())
        source = derived[name].source if name in derived else None
        if source:
            measure = "age" if source.take == "age" else f"{source.take}_bp"
            unit = "years" if source.take == "age" else None
            own = own.model_copy(update={"source": source, "measure": own.measure or measure, "unit": own.unit or unit})
        own = own.model_copy(update={"missing": [*dict.fromkeys(own.missing + config.missing)]})
        asked = name in only or name in declared
        return ColumnReader(sheet, name, own, asked, notations[name], categories, patients, children).read()

    columns = _without_repeats([*map(read, table.columns)])
    if id_column is None and (found := _repeating_id(sheet, columns)):
        patients = read_patients(sheet, found)
        columns = [Column(found, "id") if column.name == found else read(column.name) for column in columns]
        columns = _without_repeats(columns)
    return Survey(config, reading, sheet, outcome, outcomes, patients, columns)


def _declared(config: Config, sheet: Sheet) -> dict[str, FeatureConfig]:
    return {sheet.table.column(name, "the config"): declared for name, declared in config.features.items()}


def _for_validation(config: Config, sheet: Sheet, only: set[str], declared: dict[str, FeatureConfig]) -> set[str]:
    """The columns that serve the validation alone: existing scores, and a date or site that is not asked for."""
    compared = {*compared_columns(sheet.table, config.compare)}
    if compared & only:
        raise InputError(f"{min(compared & only)} is named by --compare and by --features. Give it one role.")
    options = {"--hold-out-latest": config.hold_out_latest, "--hold-out-sites": config.hold_out_sites}
    splitting = {sheet.table.column(name, option) for option, name in options.items() if name}
    return compared | (splitting - only - declared.keys())


def _without_repeats(columns: list[Column]) -> list[Column]:
    first: dict[tuple[str, bytes], str] = {}
    kept = []
    for column in columns:
        if column.feature:
            content = repr(column.feature.choices), sha256(np.nan_to_num(column.values, nan=np.inf).tobytes()).digest()
            original = first.setdefault(content, column.name)
            if original != column.name:
                column = replace(column, role="left out", remark=f"a copy of {original}", feature=None)
        kept.append(column)
    return kept


def _repeating_id(sheet: Sheet, columns: list[Column]) -> str | None:
    """Without --id, an identifier that repeats still keeps a patient's rows together: validation would flatter."""
    candidates = []
    for column in columns:
        personal = identifiers.names_a_person(column.name)
        if column.role == "left out" and (personal or column.remark == identifiers.IDENTIFIER):
            patients = patient_numbers(sheet, column.name)
            count = patients.max() + 1
            if patients.min() >= 0 and (20 if personal else max(50, len(sheet) / 20)) < count < len(sheet):
                candidates.append((not personal, count, column.name))
    return min(candidates)[-1] if candidates else None
