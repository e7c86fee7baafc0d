"""Understanding a table of stays together with its observations."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from sevscore.arrays import Floats, Integers
from sevscore.artifact.measurements import ADULT_FROM_YEARS, named
from sevscore.artifact.sidecar import Feature, Observed
from sevscore.artifact.timed import Layout, Summary
from sevscore.clinical.fhir.bulk import Mapped
from sevscore.errors import InputError
from sevscore.names import name_key
from sevscore.observations.history import History
from sevscore.observations.names import Meaning
from sevscore.observations.plan import Plan
from sevscore.observations.times import find_zone
from sevscore.tables.observations import Measured, Observations, open_observations, read_observations
from sevscore.tables.options import Reading
from sevscore.tables.read.opening import open_table
from sevscore.tables.stays import Stays
from sevscore.tables.timeline import readings_of
from sevscore_training import privacy
from sevscore_training.config import Config, FeatureConfig
from sevscore_training.intake import quantities
from sevscore_training.intake.columns import Column
from sevscore_training.intake.packing import pack
from sevscore_training.intake.sheet import Sheet, in_natural_order
from sevscore_training.intake.survey import UNASKED, Survey, Timed, survey_sheet
from sevscore_training.intake.timed import one_file, summaries
from sevscore_training.intake.timed.measurements import LeftOut, MeasurementReader

CONSTANT = "constant where it is recorded"


def survey_timed(path: Path, observed: Path, config: Config, reading: Reading) -> Survey:
    if not (config.id and config.at):
        raise InputError(
            "--observations needs --id, the column that names the stay in both tables, and --at, the stays' column "
            "with the moment of scoring or one moment for all, such as 24h."
        )
    find_zone(config.zone)
    layout = Layout(
        id=config.id, at=config.at, columns=config.layout, known=config.known, times=config.times, zone=config.zone
    )
    sheet, observations = _load(path, observed, layout, config, reading)
    Stays(sheet.table, layout, observations)  # A fault in the times is named before any in the columns.
    of_stays, of_measurements = _split_config(config, sheet, observations)
    found = survey_sheet(sheet, of_stays, reading)
    return _Summariser(found, layout, observations, of_measurements).survey()


def _load(path: Path, observed: Path, layout: Layout, config: Config, reading: Reading) -> tuple[Sheet, Observations]:
    expected = [name for name in (config.outcome, layout.id, layout.at) if name]
    if layout.columns and path.is_file() and observed.is_file() and path.samefile(observed):
        with open_table(path, reading, expected) as table:
            stays, source = one_file.split(table, layout, config.outcome)
            return Sheet.of(stays), read_observations(source, layout, reading.decimal)
    mapped = {
        code: Mapped(name, own.fhir)
        for name, own in config.features.items()
        if own.fhir
        for code in own.fhir.observation
    }
    sheet = Sheet.load(path, reading, expected)
    with open_observations(observed, layout, reading, mapped) as (source, own):
        return sheet, read_observations(source, own, reading.decimal)


def _split_config(config: Config, sheet: Sheet, observations: Observations) -> tuple[Config, Config]:
    """The config as it concerns the stays' columns, and as it concerns the measurements, under their own spellings."""
    table, names = sheet.table, {name_key(name): name for name in observations.measured}

    def measured(given: list[str]) -> list[str]:
        return [names[name_key(name)] for name in given if name_key(name) in names]

    def others(given: list[str]) -> list[str]:
        return [name for name in given if name_key(name) not in names or table.find(name)]

    only = others(config.only)
    ignore = others(config.ignore) + [name for name in [table.find(config.at or "")] if name]
    if config.only and not only:
        ignore += table.columns
    features = {name: config.features[name] for name in others([*config.features])}
    declared = {own: config.features[name] for name in config.features for own in measured([name])}
    of_measurements = {
        "only": measured(config.only) or config.only,
        "ignore": measured(config.ignore),
        "features": declared,
    }
    return config.model_copy(update={"only": only, "ignore": ignore, "features": features}), config.model_copy(
        update=of_measurements
    )


class _Summariser:
    def __init__(self, found: Survey, layout: Layout, observations: Observations, config: Config) -> None:
        self._found, self._layout, self._config, self._observations = found, layout, config, observations
        self._stays, self._moments = self._rows(found.sheet)
        last = np.full(len(observations.stays) + 1, -np.inf)
        np.maximum.at(last, self._stays, self._moments)
        # What came after a stay's last moment of scoring has no say even in the units, the ranges or the windows.
        self._past = {name: each.pick(each.known <= last[each.stay]) for name, each in observations.measured.items()}
        self._columns: list[Column] = []
        self._notices = [*observations.notices]

    def _rows(self, sheet: Sheet) -> tuple[Integers, Floats]:
        stays = Stays(replace(sheet, kept=np.ones_like(sheet.kept)).table, self._layout, self._observations)
        return stays.read(pl.concat(chunk.cells for chunk in sheet.table.chunks()))

    def survey(self) -> Survey:
        hours = summaries.windows(self._spans())
        measurements = self._measurements()
        offered = [summary for each in measurements for summary in self._offered(each, hours)]
        table = self._summarise(measurements, offered, self._stays, self._moments)
        chosen = {each.name: self._chosen(each, offered, table) for each in measurements}
        self._columns += [Column(name, "left out", CONSTANT) for name, columns in chosen.items() if not columns]
        used = [each for each in measurements if chosen[each.name]]
        features = [column for columns in chosen.values() for column in columns]
        if not used:
            why = [
                column.remark if column.role == "unreadable" else f"{column.name} is {column.remark}."
                for column in self._columns
            ]
            raise InputError(" ".join([f"{self._observations.name} has no measurement to learn from.", *why[:20]]))
        unused = [column.name for column in self._columns if privacy.are_enough(self._past[column.name].stay)]
        observed = Observed(measurements=self._completed(used), unused=unused, layout=self._layout)
        blank = replace(self._found.sheet, kept=self._found.outcomes.blank)
        taken = [column.feature.summary for column in features if column.feature and column.feature.summary]
        without_outcome = self._summarise(used, taken, *self._rows(blank)) if len(blank) else None
        timed = Timed(observed, features, self._config.features, self._notices, without_outcome)
        return replace(self._found, columns=[*self._found.columns, *self._columns], timed=timed)

    def _spans(self) -> Floats:
        """For each row that has a past, the seconds since its first reading."""
        first = np.full(len(self._observations.stays) + 1, np.inf)
        for each in self._past.values():
            np.minimum.at(first, each.stay, each.time)
        spans = self._moments - first[self._stays]
        if (lacking := int((spans < 0).sum())) * 2 > len(spans):
            raise InputError(
                f"{lacking:,} of {len(spans):,} stays have no observation by their moment of scoring. Check that "
                f"{self._layout.id} names the same stays in both tables, and that their times have the same start."
            )
        if lacking:
            self._notices.append(
                "Some stays have no observation by their moment of scoring. Scoring refuses such a stay."
            )
        return np.extract(spans >= 0, spans)

    def _measurements(self) -> list[Feature]:
        config, found, children = self._config, [], self._are_children()
        fixed = {name_key(column.name) for column in self._found.columns if column.feature}
        for name in in_natural_order(self._past):
            own = config.features.get(name, FeatureConfig())
            own = own.model_copy(update={"missing": [*dict.fromkeys(own.missing + config.missing)]})
            reader = MeasurementReader(name, self._past[name], own, children)
            try:
                if name in config.ignore or (config.only and name not in config.only):
                    raise LeftOut(UNASKED)
                if name_key(name) == name_key(config.outcome or ""):
                    raise LeftOut("the outcome")
                if name_key(name) in fixed:
                    raise LeftOut("also a column of the stays, which was used")
                found.append(reader.read())
                self._notices += reader.notices
            except LeftOut as why:
                # A name that so few patients have may be a note that was typed in the wrong place.
                if privacy.are_enough(reader.measured.stay) or name in config.features:
                    self._columns.append(Column(name, "left out", str(why)))
            except InputError as error:
                self._columns.append(Column(name, "unreadable", str(error)))
        if rare := len(self._past) - len(found) - len(self._columns):
            self._notices.append(
                f"Left out, as recorded for fewer than five patients in time: {rare:,} of the measurements."
            )
        return found

    def _are_children(self) -> bool:
        for name, measured in self._past.items():
            entry, scale = named(name) or (None, None)
            if entry and entry.name == "age":
                ages = measured.quantities(self._config.missing, None).numbers
                years = entry.scales[0].conversion_from(scale or entry.scales[0])
                return bool(
                    np.isfinite(ages).any() and years.apply(np.median(ages[np.isfinite(ages)])) < ADULT_FROM_YEARS
                )
        return quantities.is_of_children(self._found.sheet, {}, self._found.reading.decimal)

    def _offered(self, measurement: Feature, hours: list[float]) -> list[Summary]:
        if labels := self._config.features.get(measurement.name, FeatureConfig()).summaries:
            return summaries.named_in_config(measurement, labels)
        return summaries.candidates(measurement, hours, _never_changes(measurement, self._past[measurement.name]))

    def _summarise(self, measurements: list[Feature], taken: list[Summary], stays: Integers, moments: Floats) -> Floats:
        if not measurements:
            return np.empty((len(stays), 0))
        sources = [(Meaning(at), self._observations.measured[each.name]) for at, each in enumerate(measurements)]
        return History(Plan(measurements, taken), readings_of(measurements, sources)).at(stays, moments).values

    def _chosen(self, measurement: Feature, offered: list[Summary], table: Floats) -> list[Column]:
        places = [place for place, summary in enumerate(offered) if summary.of == measurement.name]
        if not self._config.features.get(measurement.name, FeatureConfig()).summaries:
            places = [places[kept] for kept in summaries.that_pay(table[:, places])]
        made = (summaries.as_feature(measurement, offered[at], table[:, at], self._found.patients) for at in places)
        return [
            Column(feature.name, "feature", feature=feature, packed=pack(pl.Series(values)))
            for feature, values in filter(None, made)
        ]

    def _completed(self, measurements: list[Feature]) -> list[Feature]:
        """With the share of the stays that lack each, and with no mapping that would fit two of them."""
        sharing, completed = Counter(each.measure for each in measurements), []
        for each in measurements:
            lacking = ~np.isin(
                self._stays, self._past[each.name].stay[self._past[each.name].cells.is_not_null().to_numpy()]
            )
            update: dict[str, object] = {"missing_share": privacy.share(lacking, self._found.patients)}
            # A record's one blood pressure must not count as both the cuff's and the arterial line's.
            if (
                each.measure
                and sharing[each.measure] > 1
                and not self._config.features.get(each.name, FeatureConfig()).fhir
            ):
                update["fhir"] = None
            completed.append(each.model_copy(update=update))
        return completed


def _never_changes(measurement: Feature, measured: Measured) -> bool:
    readings = pl.DataFrame({"stay": measured.stay, "value": measured.values(measurement)}).filter(
        pl.col("value").is_finite()
    )
    return readings.n_unique() == readings["stay"].n_unique()
