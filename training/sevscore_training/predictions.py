"""The validation's prediction for each row, as a table. It is patient data, so no model folder ever holds it."""

from pathlib import Path

import numpy as np
import polars as pl

from sevscore.artifact.folder import SIDECAR
from sevscore.errors import InputError
from sevscore.tables.scoring import make_room
from sevscore.tables.write.formats import writer_for
from sevscore_training.cohort import Cohort, HeldOut
from sevscore_training.intake.identifiers import names_a_person
from sevscore_training.intake.survey import Survey


def row_keys(found: Survey) -> pl.DataFrame:
    """What joins each row of the cohort to the author's table: its two numbers, and the patient's id.

    `row` is the number that a spreadsheet shows. `position` counts from 1 at the first patient, as R would.
    """
    sheet = found.sheet
    ids = [column.name for column in found.columns if column.role == "id"]
    # An id that never repeats has no role in training, but joins best of all.
    ids = ids or [column.name for column in found.columns if column.role == "left out" and names_a_person(column.name)]
    numbers = {"row": sheet.rows, "position": np.flatnonzero(sheet.kept) + 1}
    return _with_ids(pl.DataFrame(numbers), pl.DataFrame([sheet[name] for name in ids]))


def predictions_table(keys: pl.DataFrame, cohort: Cohort, held_out: HeldOut) -> pl.DataFrame:
    """A row for each that the validation held out, in the order of the author's table."""
    categories = pl.Series(cohort.categories)
    chances = zip(cohort.categories, held_out.probabilities.T, strict=True)
    results = pl.DataFrame(
        {
            "fold": held_out.folds + 1,
            "outcome": categories.gather(cohort.outcomes[held_out.rows]),
            "score": held_out.scores,
            "category": categories.gather(held_out.assigned),
            **{f"p_{category}": column for category, column in chances},
        }
    )
    keys = keys[held_out.rows].rename(make_room(keys.columns, results.columns))
    return keys.hstack(results).sort("position")


def check_file(file: Path, replace: bool, out: Path | None = None) -> None:
    """Refuse a file that could not be written, or that would lie in a model folder or in the new one, `out`."""
    target = file.resolve()
    is_in_new_folder = out is not None and target.is_relative_to(out.resolve())
    if is_in_new_folder or any((folder / SIDECAR).exists() for folder in target.parents):
        raise InputError(f"{file} is in a model folder, which must hold no patient data. Name a file outside it.")
    writer_for(file)
    if file.is_file() and not replace:
        raise InputError(f"{file} exists. Name another file, or give --replace.")


def _with_ids(numbers: pl.DataFrame, ids: pl.DataFrame) -> pl.DataFrame:
    return numbers.with_columns(ids.rename(make_room(ids.columns, numbers.columns)).get_columns())
