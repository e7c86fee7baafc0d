"""A trained model's summaries for a table of stays."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self, get_args

import numpy as np
import polars as pl

from sevscore.arrays import Floats
from sevscore.artifact.sidecar import Feature
from sevscore.artifact.timed import Layout, Spelling
from sevscore.clinical.fhir.bulk import by_code
from sevscore.errors import InputError, summarise
from sevscore.names import name_key
from sevscore.observations.history import History, Readings
from sevscore.observations.names import UNUSED, Meaning
from sevscore.observations.observer import conflict, observer_of
from sevscore.observations.times import find_zone, read_duration
from sevscore.scoring.model import Model
from sevscore.scoring.rules import Faults
from sevscore.tables.observations import Measured, Observations, open_observations, read_observations
from sevscore.tables.options import Reading, Timing, join_names, split_names
from sevscore.tables.read.table import Table, listing
from sevscore.tables.stays import Stays, in_small_chunks
from sevscore.threads import in_threads

# A measurement that no stay has is taken to be lost if training makes that less likely than this.
LEAST_CHANCE = 1e-6
COURSE_NOTICE = "The model was validated at the moments that it was trained on. Its chances at others are less sure."


class Timeline:
    def __init__(
        self, model: Model, table: Table, layout: Layout, observations: Observations, every: str | None = None
    ) -> None:
        """With `every`, the table gets a row for each such step of each stay."""
        self._observer, self.notices = observer_of(model), [*observations.notices]
        self._stays = Stays(table, layout, observations)
        if every:
            if not (step := read_duration(every)) or step % 1:
                raise InputError("--every takes a length of time, such as 1h, 30min or 1d.")
            table, layout = self._stays.course(step)
            self._stays = Stays(table, layout, observations)
            self.notices.append(COURSE_NOTICE)
        self.id = self._stays.id
        measurements, names = self._observer.measurements, self._observer.names
        meanings = {name: meaning for name in observations.measured if (meaning := names.find(name))}
        present = {meaning.measurement for meaning in meanings.values()}
        warnings, errors = names.strangers([name for name in observations.measured if name not in meanings], present)
        if errors:
            raise InputError(f"{observations.name}: {summarise(errors)}")
        self.notices += [warning["message"] for warning in warnings]
        lacking = [each for at, each in enumerate(measurements) if at not in present and not table.find(each.name)]
        _check_lacking(lacking, table, observations)
        named = {name_key(each.name) for each in lacking}
        self.table = in_small_chunks(replace(table, absent=[n for n in table.absent if name_key(n) not in named]))
        sources = [(meaning, observations.measured[name]) for name, meaning in meanings.items()]
        self._history = History(self._observer.plan, readings_of(measurements, sources))

    @classmethod
    def open(
        cls, model: Model, table: Table, timing: Timing, reading: Reading, id: str | None, every: str | None = None
    ) -> Self:
        """The tables are laid out as in training, but for what `timing` and `id` say."""
        path, observer = path_of(timing), observer_of(model)
        layout = layout_of(timing, id, observer.layout)
        with open_observations(path, layout, reading, by_code(observer.measurements)) as (source, own):
            return cls(model, table, layout, read_observations(source, own, reading.decimal), every)

    def complete(self, cells: pl.DataFrame, values: Floats) -> tuple[Faults, Faults]:
        """Put the summaries into these rows' matrix of values. Gives each row's faults, and its warnings."""
        found = self._observer.observe(self._history, *self._stays.read(cells))
        observed = ~np.isnan(found.values)
        for row, column in np.argwhere(observed & ~np.isnan(values) & (values != found.values)).tolist():
            found.faults.setdefault(row, []).append(conflict(self._observer.features[column]))
        np.copyto(values, found.values, where=observed)
        return found.faults, found.warnings


def path_of(timing: Timing) -> Path:
    if not timing.observations:
        raise InputError("The options for timed observations go with --observations, which names their table.")
    return timing.observations


def layout_of(timing: Timing, id: str | None, usual: Layout) -> Layout:
    """The usual layout, with what the options say."""
    if timing.times not in (None, *get_args(Spelling)):
        raise InputError(f"--times takes one of {', '.join(get_args(Spelling))}.")
    given = asdict(timing) | {"id": id, "columns": split_names(timing.layout or "")}
    layout = usual.model_copy(update={name: given[name] for name in Layout.model_fields if given[name]})
    find_zone(layout.zone)
    return layout


def readings_of(measurements: Sequence[Feature], sources: Iterable[tuple[Meaning, Measured]]) -> Readings:
    """The readings of these measurements, from what each name of a table means and what it holds."""

    def read(source: tuple[Meaning, Measured]) -> Readings:
        (at, unit), measured = source
        values = measured.values(measurements[at], unit)
        return Readings(measured.stay, np.full(len(values), at), measured.time, measured.known, values)

    none = (np.empty(0, np.intp), np.empty(0, np.intp), *np.empty((3, 0)))
    parts = in_threads(read, (source for source in sources if source[0].measurement != UNUSED))
    return Readings(*in_threads(np.concatenate, zip(none, *parts, strict=True)))


def _check_lacking(lacking: list[Feature], table: Table, observations: Observations) -> None:
    """A measurement that an export left out would count as missing for every patient, and the sickest look well."""
    allowed = {*map(name_key, table.absent)}
    unlikely = [each for each in lacking if each.missing_share ** len(observations.stays) < LEAST_CHANCE]
    if names := [each.name for each in unlikely if name_key(each.name) not in allowed]:
        raise InputError(
            f"{observations.name} has no reading of {listing(names)}. If that is so for all of these patients, and "
            f"the export lost nothing, say so with --absent {join_names([*table.absent, *names])}"
        )
