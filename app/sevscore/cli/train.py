"""`sevscore train`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from sevscore.cli import need_training_extra, notify
from sevscore.cli.inspect import show_written
from sevscore.cli.options import AS_IT_COMES, UNTIMED, Names, ReadingOptions, TableFile, TimingOptions, listed
from sevscore.cli.progress import progress
from sevscore.errors import InputError


def train(
    file: TableFile,
    /,
    *,
    outcome: str | None = None,
    order: Names = None,
    out: Path | None = None,
    id: str | None = None,
    ignore: Names = None,
    features: Names = None,
    exclude: Names = None,
    missing: Names = None,
    subgroups: Names = None,
    compare: Names = None,
    hold_out_latest: str | None = None,
    dates: Literal["day-first", "month-first"] | None = None,
    hold_out_sites: str | None = None,
    encoder: Literal["auto", "linear", "additive", "network", "points"] | None = None,
    thresholds: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    seed: int | None = None,
    predictions: Path | None = None,
    config: Path | None = None,
    write_config: Path | None = None,
    replace: bool = False,
    timing: TimingOptions = UNTIMED,
    reading: ReadingOptions = AS_IT_COMES,
) -> None:
    """Train, validate and export a model from a table.

    A list is separated by commas; an item that holds a comma stands in double quotes.

    Parameters
    ----------
    file
        CSV, Excel, Parquet, JSON, SPSS, Stata or SAS, packed or not; - is standard input.
    outcome
        The column that holds the outcome.
    order
        The outcome's labels, from least to most severe.
    out
        The model folder to write.
    id
        The column that names the patient. A patient's rows stay together in validation.
    ignore
        Columns that are no features, such as those not yet known when a patient is scored.
    features
        The only columns that are features.
    exclude
        Outcome labels whose rows are left out.
    missing
        What else means a missing value, in every column.
    subgroups
        Columns by which the report compares groups, such as site or sex.
    compare
        Columns of existing scores to compare with, which are no features. Write gcs:lower if a lower value is worse.
    hold_out_latest
        A column of dates. Also validate on the latest fifth of the patients, after training on the earlier ones.
    dates
        The order of those dates, if they end in their year and could be read either way.
    hold_out_sites
        A column of sites. Also validate on each site in turn, after training on the others.
    encoder
        How features become the score. The default, auto, chooses by cross-validation; points gives a card to print.
    thresholds
        auto (the default), most-likely, prevalence, sensitivity:0.9, alert-rate:0.1, risk:0.2, or your own cut-offs.
    seed
        The same seed and table give the same model. The default is 0.
    predictions
        A private file, outside the model folder, for each row's out-of-fold prediction.
    config
        A TOML file with these settings, each feature's details and the model card. Options override it.
    write_config
        Write what was understood of the table as a config to edit. Without --out, stop there.
    replace
        Replace an existing model folder, file of predictions or written config.
    """
    need_training_extra()
    from sevscore.tables.write.files import whole_file
    from sevscore.tables.write.formats import write_table
    from sevscore_training.calibration.thresholds import parse_rule
    from sevscore_training.config import Config
    from sevscore_training.export.publish import check_destination
    from sevscore_training.intake import summary, survey, survey_timed
    from sevscore_training.intake.draft import draft_config
    from sevscore_training.predictions import predictions_table, row_keys

    lists = {"order": order, "ignore": ignore, "only": features, "exclude": exclude, "missing": missing}
    settings = Config.load(
        config,
        **{name: listed(option) for name, option in (lists | {"subgroups": subgroups, "compare": compare}).items()},
        outcome=outcome,
        id=id,
        hold_out_latest=hold_out_latest,
        dates=dates,
        hold_out_sites=hold_out_sites,
        encoder=encoder,
        thresholds=thresholds,
        seed=seed,
        layout=listed([timing.layout] if timing.layout else None),
        **{name: getattr(timing, name) for name in ("at", "known", "times", "zone")},
    )
    if not timing.observations and (settings.layout or settings.at):
        raise InputError("--layout and --at describe timed observations. Name their table with --observations.")
    for source in filter(None, [file, timing.observations]):
        _check_outputs(source, out, write_config, replace)
        if predictions:
            _check_predictions(predictions, source, out, replace)
    if out:
        check_destination(out, replace)
    if len(settings.order) > 1:
        parse_rule(settings.thresholds, len(settings.order))

    with progress("Reading"):
        observed = timing.observations
        found = survey_timed(file, observed, settings, reading) if observed else survey(file, settings, reading)
    # A config is most wanted when the table cannot be trained on yet.
    cohort = None if found.problems and not out else found.cohort()
    if cohort:
        summary.show(found, cohort)
    draft = draft_config(found, cohort.leaking if cohort else []) if write_config else ""
    problems = found.problems
    keys = row_keys(found)
    del found  # This frees the table's cells, whose memory the fit may need.
    if cohort and out:
        from sevscore_training import pipeline, release
        from sevscore_training.report import terminal

        with progress("Training") as advance:
            options = {name: getattr(settings, name) for name in ("encoder", "thresholds", "seed", "card")}
            model = pipeline.fit_model(cohort, **options, progress=advance)
            release.save(model, out, replace=replace)
        show_written(out, terminal.study(model.sidecar.metrics))
        if predictions and model.held_out:
            write_table([predictions_table(keys, cohort, model.held_out)], predictions, private=True)
            notify(f"Wrote {predictions}, with the {len(model.held_out.rows):,} rows that validation held out.")
    if write_config:
        with whole_file(write_config) as target:
            target.write(draft.encode())
        for problem in problems:
            notify(f"To settle: {problem}")
        notify(f"Wrote {write_config}. Edit it, then train with --config {write_config}.")


def _check_predictions(predictions: Path, file: Path, out: Path | None, replace: bool) -> None:
    from sevscore_training.predictions import check_file

    if not out:
        raise InputError("--predictions come from training a model. Name its folder with --out.")
    if predictions.exists() and file.exists() and predictions.samefile(file):
        raise InputError(f"--predictions would replace the table {file}. Name another file.")
    check_file(predictions, replace, out)


def _check_outputs(file: Path, out: Path | None, write_config: Path | None, replace: bool) -> None:
    from sevscore.tables.write.files import check_folder_of

    if not (out or write_config):
        raise InputError("--out must name the model folder to write. To look at the table first, give --write-config.")
    if out and file.resolve().is_relative_to(out.resolve()):
        raise InputError(f"--out {out} would replace the table {file}. Name another folder.")
    if write_config and write_config.suffix.lower() != ".toml":
        raise InputError("--write-config takes a file name that ends in .toml.")
    if write_config:
        check_folder_of(write_config)
    if write_config and write_config.exists() and not replace:
        raise InputError(f"{write_config} exists. Name another file, or give --replace.")
