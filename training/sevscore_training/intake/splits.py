"""Whom to hold out for a validation across time or sites. No patient is on both sides of a split."""

import numpy as np

from sevscore.arrays import Flags, Floats, Integers
from sevscore.errors import InputError
from sevscore.tables.derived import read_dates
from sevscore.tables.read.labels import as_text
from sevscore_training import privacy
from sevscore_training.cohort import Split
from sevscore_training.config import Config
from sevscore_training.intake.sheet import Sheet, in_natural_order

LATEST_SHARE = 0.2
FEWEST_HELD_OUT = 20
"""A smaller site is not named, and is held out together with the other small ones."""
MOST_SITES = 30
"""Each site costs one more training."""


def read_splits(sheet: Sheet, config: Config, patients: Integers, outcomes: Integers) -> list[Split]:
    splits = []
    if config.hold_out_latest:
        column = sheet.table.column(config.hold_out_latest, "--hold-out-latest")
        splits.append(_latest(column, _days(sheet, column, config), patients))
    if config.hold_out_sites:
        splits += _sites(sheet, sheet.table.column(config.hold_out_sites, "--hold-out-sites"), config, patients)
    for split in splits:
        enough = privacy.common(outcomes[split.training], patients[split.training], len(config.order))
        if not enough.all():
            raise InputError(
                f"Without the patients who are held out by {split.column} ({split.name}), fewer than"
                f" {privacy.FEWEST_PATIENTS} are left with the outcome {config.order[enough.argmin()]!r}, which is"
                " too few to train on. Add patients, merge categories, or hold out by another column."
            )
    return splits


def _days(sheet: Sheet, column: str, config: Config) -> Floats:
    """Each row's date in days from 1970, or NaN if it is missing. A year alone counts as its first day."""
    cells = as_text(sheet[column]).str.replace(r"^\s*([0-9]{4})\s*$", "${1}-01-01")
    present = sheet.labels(column, config.missing).codes >= 0
    orders = [config.dates] if config.dates else ["day-first", "month-first"]
    readings = [np.where(present, read_dates(cells, order).to_physical().to_numpy(), np.nan) for order in orders]
    unread = min((present & np.isnan(days) for days in readings), key=np.count_nonzero)
    if unread.any():
        raise InputError(
            f"{sheet.first(unread, column)}: the date cannot be read. Write every date as 2024-03-31, or with a"
            " four-digit year last and in the one order that --dates names: day-first or month-first."
        )
    whole = [days for days in readings if not np.isnan(days[present]).any()]
    if not np.array_equal(whole[0], whole[-1], equal_nan=True):
        raise InputError(
            f"The dates in {column} can be read with the day first or with the month first."
            " Give --dates day-first or --dates month-first."
        )
    return whole[0]


def _latest(column: str, days: Floats, patients: Integers) -> Split:
    """Hold out the patients who first came last. Training sees no row from their time, and none without a date."""
    first_days = np.full(patients.max() + 1, np.nan)
    np.fmin.at(first_days, patients, days)
    starts, counts = np.unique(first_days[~np.isnan(first_days)], return_counts=True)
    from_then = counts[::-1].cumsum()[::-1]
    usable = np.flatnonzero((from_then >= FEWEST_HELD_OUT) & (from_then < counts.sum()))
    if not len(usable):
        raise InputError(
            f"No date in {column} parts the earlier patients from {FEWEST_HELD_OUT} or more later ones."
            " Add patients, or give --hold-out-latest another column."
        )
    start = starts[usable[np.abs(from_then[usable] / counts.sum() - LATEST_SHARE).argmin()]]
    # The day itself could be one patient's, so only its month is named.
    month = np.datetime64(int(start), "D").astype("datetime64[M]")
    judged = (first_days[patients] >= start) & ~np.isnan(days)
    return Split("time", column, f"latest, from {month}", np.flatnonzero(days < start), np.flatnonzero(judged))


def _sites(sheet: Sheet, column: str, config: Config, patients: Integers) -> list[Split]:
    labels = sheet.labels(column, config.missing)
    visits = np.unique(np.column_stack([labels.codes, patients])[labels.codes >= 0], axis=0)
    large = np.flatnonzero(np.bincount(visits[:, 0]) >= FEWEST_HELD_OUT)
    if not 2 <= len(large) <= MOST_SITES:
        raise InputError(
            f"--hold-out-sites needs 2 to {MOST_SITES} sites of at least {FEWEST_HELD_OUT} patients, and {column} has"
            f" {len(large):,}. Name another column, or group the sites by region."
        )

    def without(name: str, rows: Flags) -> Split:
        elsewhere = ~np.isin(patients, patients[rows])
        return Split("site", column, name, np.flatnonzero(elsewhere), np.flatnonzero(rows))

    codes = {labels.names[code]: code for code in large}
    splits = [without(name, labels.codes == codes[name]) for name in in_natural_order(codes)]
    rest = ~np.isin(labels.codes, large)
    if len(np.unique(patients[rest])) >= FEWEST_HELD_OUT:
        splits.append(without("(small or unknown sites)", rest))
    return splits
