"""`sevscore study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter
from cyclopts.validators import Number

from sevscore.cli import need_training_extra, notify
from sevscore.cli.options import AS_IT_COMES, Names, ReadingOptions, TableFile, listed
from sevscore.cli.progress import progress
from sevscore.errors import InputError

if TYPE_CHECKING:
    from sevscore_training.studies import Findings

Count = Annotated[int, Parameter(validator=Number(gte=1))]
Seed = Annotated[int, Parameter(validator=Number(gte=0, lt=2**31))]

study = App(name="study", help="Reproduce the two published studies.")


@study.command
def bottleneck(
    *,
    out: Path = Path("study"),
    rows: Annotated[int, Parameter(validator=Number(gte=500, lte=1_000_000))] = 100_000,
    epochs: Count = 100,
    seed: Seed = 0,
) -> None:
    """Compare a plain classifier, a regression, the linear bottleneck and our default on Pathogen A (Csirmaz).

    Parameters
    ----------
    out
        The folder for the figures.
    rows
        Simulated patients to train on. A fifth as many fresh ones judge each model.
    epochs
        For the plain classifier and the regression.
    seed
        Decides the patients and the starting weights.
    """
    _prepare(out)
    from sevscore_training.studies.bottleneck import reproduce

    with progress("Simulating") as advance:
        findings = reproduce(rows=rows, epochs=epochs, seed=seed, progress=advance)
    _present(findings, out)


@study.command
def heads(
    file: TableFile,
    /,
    *,
    outcome: str | None = None,
    order: Names = None,
    ignore: Names = None,
    config: Path | None = None,
    out: Path = Path("study"),
    repeats: Count = 5,
    epochs: Count = 150,
    seed: Seed | None = None,
    reading: ReadingOptions = AS_IT_COMES,
) -> None:
    """Compare the calibration of four output heads on a table with two outcomes (Allen).

    Parameters
    ----------
    file
        A table with one row for each patient.
    outcome
        The outcome's column.
    order
        Its two labels, the less severe first.
    ignore
        Columns that are no features.
    config
        A training config, as for `sevscore train`.
    out
        The folder for the figure.
    repeats
        Rounds of four-fold cross-validation.
    epochs
        For each network.
    seed
        Decides the splits and the starting weights.
    """
    _prepare(out)
    from sevscore_training.config import Config
    from sevscore_training.intake import read_cohort

    settings = Config.load(config, outcome=outcome, order=listed(order), ignore=listed(ignore), seed=seed)
    cohort = read_cohort(file, settings, reading)
    for notice in [*cohort.notices, *(f"Left out {rows:,}: {reason}" for reason, rows in cohort.left_out.items())]:
        notify(notice)

    from sevscore_training.studies.heads import reproduce

    with progress("Splitting") as advance:
        findings = reproduce(cohort, repeats=repeats, epochs=epochs, seed=settings.seed, progress=advance)
    _present(findings, out)


def _prepare(out: Path) -> None:
    need_training_extra()
    if out.exists() and not out.is_dir():
        raise InputError(f"--out names a folder for the figures, and {out} is a file. Name another.")


def _present(findings: "Findings", out: Path) -> None:
    from sevscore.tables.write.files import whole_file

    print(findings.text)
    out.mkdir(parents=True, exist_ok=True)
    for name, picture in findings.figures.items():
        with whole_file(out / name) as file:
            file.write(picture.encode())
        notify(f"Wrote {out / name}.")
