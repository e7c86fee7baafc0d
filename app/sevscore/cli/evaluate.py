"""`sevscore evaluate`."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sevscore.cli import need_training_extra, notify
from sevscore.cli.options import (
    AS_IN_TRAINING,
    AS_IT_COMES,
    UNTIMED,
    CohortColumns,
    Names,
    ReadingOptions,
    TableFile,
    TimingOptions,
    listed,
)
from sevscore.cli.progress import progress
from sevscore.errors import InputError

if TYPE_CHECKING:
    from sevscore import Scorer


def evaluate(
    model: Path,
    file: TableFile,
    /,
    *,
    out: Path | None = None,
    json: bool = False,
    columns: CohortColumns = AS_IN_TRAINING,
    compare: Names = None,
    lower_is_worse: bool = False,
    timing: TimingOptions = UNTIMED,
    reading: ReadingOptions = AS_IT_COMES,
) -> None:
    """Validate a frozen model on new patients, and measure each feature's drift from training.

    Parameters
    ----------
    model
        A model folder.
    file
        A table with the model's features and the outcome; - is standard input.
    out
        Write the full report to this .html file, or its figures to this .json file.
    json
        Print every figure as JSON, in place of the summary.
    compare
        Columns of existing scores, to set beside this model's. Write gcs:lower if a lower value is worse.
    lower_is_worse
        On every one of those scores a lower value is worse, as on the Glasgow Coma Scale.
    """
    need_training_extra()
    from sevscore import Scorer
    from sevscore_training import evidence, intake
    from sevscore_training.intake.rivals import LOWER

    if lower_is_worse and not compare:
        raise InputError("--lower-is-worse describes an existing score. Name its column with --compare.")
    rivals = [name.removesuffix(LOWER) + LOWER if lower_is_worse else name for name in listed(compare) or []]
    scorer = Scorer.load(model)
    if out:
        check_destination(out, model, file)
    with progress("Reading") as advance:
        cohort = intake.read_cohort_for(
            scorer,
            file,
            reading,
            outcome=columns.outcome,
            id=columns.id,
            subgroups=listed(columns.subgroups) or [],
            compare=rivals,
            timing=timing,
        )
        advance("Validating")
        evaluation = evidence.evaluate(cohort, scorer)
    deliver(evaluation, scorer, out, json)


def deliver(evaluation: dict[str, Any], scorer: "Scorer", out: Path | None, json: bool) -> None:
    """Print the summary or the figures, and write the file that --out names."""
    from sevscore.tables.write.files import whole_file
    from sevscore_training.report import render, terminal

    data = dumps(evaluation, indent=2, allow_nan=False)
    if out:
        with whole_file(out) as target:
            target.write((data if out.suffix.lower() == ".json" else render(scorer, evaluation)).encode())
    print(data if json else terminal.summarise(evaluation))
    if out or not json:
        notify(f"Wrote {out}." if out else "For the full report with its pictures, add --out evaluation.html.")


def check_destination(out: Path, model: Path, file: Path) -> None:
    from sevscore.artifact.folder import REPORT, SIDECAR
    from sevscore.tables.write.files import check_folder_of

    if out.is_dir() or out.suffix.lower() not in {".html", ".json"}:
        raise InputError(f"--out must name an .html or a .json file, such as evaluation.html, and {out} does not.")
    check_folder_of(out)
    for kept in (file, model / SIDECAR, model / REPORT):
        if out.exists() and kept.exists() and out.samefile(kept):
            raise InputError(f"--out would overwrite {kept}. Name another file.")
