"""`sevscore score`."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from sevscore.cli import SOME_REFUSED, notify
from sevscore.cli.options import AS_IT_COMES, UNTIMED, ReadingOptions, TableFile, TimingOptions
from sevscore.cli.progress import Advance, progress
from sevscore.errors import InputError
from sevscore.tables.options import Order

if TYPE_CHECKING:
    import polars as pl

    from sevscore.tables.scoring import TableScorer

REFUSALS_SHOWN = 5


def score(
    model: Path,
    file: TableFile,
    /,
    *,
    out: TableFile | None = None,
    sort: bool = False,
    sort_by: Order | None = None,
    explain: bool = False,
    every: Annotated[str | None, Parameter(group="Timed observations")] = None,
    id: Annotated[str | None, Parameter(group="Timed observations")] = None,
    timing: TimingOptions = UNTIMED,
    reading: ReadingOptions = AS_IT_COMES,
) -> int:
    """Score a table of patients.

    The exit status is 3 if some rows were refused; the column `error` says why.

    Parameters
    ----------
    model
        A model folder.
    file
        CSV, Excel, Parquet, JSON, SPSS, Stata or SAS, packed or not; - is standard input.
    out
        A .csv, .tsv, .csv.gz, .xlsx or .parquet file. Without it, CSV goes to standard output.
    sort
        Put the patients who cannot be scored first, then the highest score.
    sort_by
        Sort by score, as --sort does, or by closeness to a worse category. Refused rows come first either way.
    explain
        Add each feature's contribution to the score.
    every
        Give each stay's course: a score for every such step, such as 1h, up to its moment of scoring.
    id
        The column that names the stay in both tables, if its name differs from that in training.
    """
    from sevscore import Scorer
    from sevscore.artifact.folder import DEMO_NOTICE
    from sevscore.tables.read.opening import STANDARD_INPUT, open_table
    from sevscore.tables.scoring import TableScorer
    from sevscore.tables.write.files import whole_file
    from sevscore.tables.write.formats import writer_for
    from sevscore.tables.write.sorting import sort_frames

    out = None if out == STANDARD_INPUT else out
    write = writer_for(out)
    source = os.fstat(0) if file == STANDARD_INPUT else file.stat()
    if out and out.is_file() and os.path.samestat(out.stat(), source):
        raise InputError("--out is the input, whose features would be lost. Name another file.")
    if out and out.is_file() and timing.observations and out.samefile(timing.observations):
        raise InputError("--out is the file of observations, which would be lost. Name another file.")
    scorer, tally = Scorer.load(model), Tally()
    if scorer.sidecar.card.demo:
        notify(DEMO_NOTICE)
    for finding in scorer.notices:
        notify(finding["message"])
    expected, timeline = [feature.name for feature in scorer.sidecar.features], None
    if scorer.sidecar.observed:
        expected += [id or scorer.sidecar.observed.layout.id, timing.at or scorer.sidecar.observed.layout.at]
    with ExitStack() as stack:
        with progress("Reading"):
            table = stack.enter_context(open_table(file, reading, expected))
            if timing != UNTIMED or every or id:
                from sevscore.tables.timeline import Timeline

                timeline = Timeline.open(scorer, table, timing, reading, id, every)
                table = timeline.table
            scoring = TableScorer(scorer, table, reading.decimal, explain, timeline)
        with whole_file(out, source=source) as target, progress("Scoring") as advance:
            frames = tally.count(scoring, advance)
            write(sort_frames(frames, sort_by or "score") if sort or sort_by else frames, target)
    for notice in [*scoring.binding.notices, *(timeline.notices if timeline else [])]:
        notify(notice)
    for name, new in scoring.renamed.items():
        notify(f"The input's column {name} is passed on as {new}.")
    if tally.versions - {scorer.version}:
        notify("Another version gave some of these records' answers. To score each with its own, run sevscore replay.")
    if not tally.refused:
        return 0
    for row, error in tally.first_refusals:
        notify(f"{table.place(row)}: {error}")
    notify(f"{tally.refused:,} of {tally.rows:,} rows were refused and have no score. The column `error` says why.")
    return SOME_REFUSED


class Tally:
    """Counts rows and refusals as they pass, for the closing message."""

    def __init__(self) -> None:
        self.rows = self.refused = 0
        self.versions: set[str] = set()
        """The model versions that an audit export names."""
        self.first_refusals: list[tuple[int, str]] = []

    def count(self, scoring: "TableScorer", advance: Advance) -> Iterator["pl.DataFrame"]:
        for part in scoring.chunks():
            if "audit_version" in part.passed.columns:
                self.versions.update(part.passed["audit_version"].drop_nulls().unique())
            errors = part.frame["error"]
            refused = errors.is_not_null().arg_true()
            self.rows, self.refused = self.rows + len(errors), self.refused + len(refused)
            shown = refused.head(REFUSALS_SHOWN - len(self.first_refusals))
            self.first_refusals += [(part.rows[position], errors[position]) for position in shown]
            advance("Scoring", part.done)
            yield part.frame
