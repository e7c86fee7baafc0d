"""From a table of outcomes to what the store keeps of them."""

from contextlib import suppress

from sevscore.artifact.sidecar import Sidecar
from sevscore.artifact.timed import Spelling
from sevscore.errors import InputError
from sevscore.observations.times import AmbiguousDate, BadTime, find_zone, read_time
from sevscore.store.entries import Outcome
from sevscore.store.keys import DATE_AND_TIME, BadField, read_key, read_moment
from sevscore.tables.observations import whole
from sevscore.tables.read.labels import MISSING, Coded, as_text, key
from sevscore.tables.read.outcomes import EXCLUDED, outcome_meanings
from sevscore.tables.read.table import Table, listing
from sevscore.tables.times import read_times


class OutcomeTable:
    """A table's columns of keys, outcomes and times. An error names a row and a column, and never a cell's value."""

    def __init__(self, table: Table, patient: str, outcome: str, time: str) -> None:
        self._table, self._patient, self._outcome, self._time = table, patient, outcome, time
        if len({patient, outcome, time}) < 3:
            raise InputError("--patient, --outcome and --time must name three different columns.")
        self._cells, self._rows = whole(table, [patient, outcome, time])
        if not len(self._rows):
            raise InputError(f"{table.name} has a header but no outcomes. Add a row for each stay.")

    def read(self, sidecar: Sidecar, zone: str | None, spelling: Spelling | None) -> list[Outcome]:
        """One outcome for each stay. It is None where the cell is empty."""
        find_zone(zone)
        # The whole column may show the order of day and month. A fault in it is named below, with its own cure.
        with suppress(InputError):
            spelling = read_times(Coded.of(self._cells[self._time]), spelling, zone, str).spelling
        rows = zip(self._keys(), self._labels(sidecar), as_text(self._cells[self._time]), strict=True)
        found: dict[str, tuple[int, Outcome]] = {}
        for position, (patient, label, time) in enumerate(rows):
            try:
                outcome = Outcome(patient, label, 0 if label is None else _seconds(time, zone, spelling))
            except (BadField, AmbiguousDate) as error:
                raise self._error(position, self._time, f"the time {error}") from None
            first, earlier = found.setdefault(patient, (position, outcome))
            if outcome != earlier:
                fault = f"row {self._rows[first]} gives this stay another outcome or time. Keep the row that is right"
                raise self._error(position, self._patient, fault)
        return [outcome for _, outcome in found.values()]

    def _keys(self) -> list[str]:
        keys = []
        for position, cell in enumerate(self._cells[self._patient]):
            try:
                keys.append(read_key(int(cell) if isinstance(cell, float) and cell.is_integer() else cell))
            except BadField as error:
                raise self._error(position, self._patient, f"the key {error}") from None
        return keys

    def _labels(self, sidecar: Sidecar) -> list[str | None]:
        """Each row's category. A label that the model excludes stays as it is, so that the stay is no longer open."""
        cells = as_text(self._cells[self._outcome]).fill_null("")
        meanings = outcome_meanings(sidecar.categories, sidecar.outcome)
        labels: dict[str, str | None] = {}
        for text in cells.unique(maintain_order=True):
            meaning = meanings.get(key(text))
            if meaning is not None:
                labels[text] = key(text) if meaning == EXCLUDED else sidecar.categories[int(meaning)]
            elif key(text) in MISSING:
                labels[text] = None
            else:
                known = listing([*sidecar.categories, *sidecar.outcome.merged, *sidecar.outcome.excluded])
                fault = f"the model has no such outcome. Write one of {known}"
                raise self._error(cells.to_list().index(text), self._outcome, fault)
        return [labels[text] for text in cells]

    def _error(self, position: int, column: str, fault: str) -> InputError:
        return InputError(f"{self._table.place(self._rows[position], column)}: {fault.rstrip('.')}.")


def _seconds(text: str | None, zone: str | None, spelling: Spelling | None) -> float:
    if not text:
        raise BadField("is missing. Say when the outcome happened")
    try:
        clock = read_time(text, spelling, zone, early=True).clock
    except AmbiguousDate:
        raise
    except BadTime:
        raise BadField(f"cannot be read as a date and time. {DATE_AND_TIME}") from None
    # A guess at the zone could put scores from after the outcome before it.
    if clock in ("local times", "dates") and not zone:
        raise BadField("names no zone. Say which with --zone, such as Europe/London or UTC")
    return read_moment(text, zone, whole_day=True, spelling=spelling)
