"""From a table to the scored table, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sevscore.arrays import Flags, Floats, Integers
from sevscore.errors import summarise
from sevscore.explain.contributions import contributions, reference_score
from sevscore.scoring.assessment import SCALARS, Assessments
from sevscore.scoring.model import Model
from sevscore.scoring.rules import Code, Faults, Verdict
from sevscore.tables.binding import Binding
from sevscore.tables.options import Decimal
from sevscore.tables.read.labels import key
from sevscore.tables.read.numbers import AMBIGUITY, is_ambiguous
from sevscore.tables.read.quantities import AT_BOUND
from sevscore.tables.read.table import Chunk, Table
from sevscore.threads import in_threads

if TYPE_CHECKING:
    from sevscore.tables.timeline import Timeline

ROWS_EXPLAINED = 1_000  # At a time: explaining is slow, and Ctrl-C waits for the threads.


@dataclass(frozen=True)
class Scored:
    passed: pl.DataFrame
    """The input's columns that are not features, under the input's names."""
    frame: pl.DataFrame
    """The scored table."""
    rows: Integers
    """Each row's number in the input."""
    done: float
    values: Floats
    assessed: Assessments
    verdict: Verdict | None


class TableScorer:
    def __init__(
        self,
        model: Model,
        table: Table,
        decimal: Decimal | None = None,
        explain: bool = False,
        timeline: "Timeline | None" = None,
    ) -> None:
        self._model, self._table, self._explain, self._timeline = model, table, explain, timeline
        self.binding = Binding(table, model.sidecar.features, decimal, timed=bool(timeline))
        self._messages: dict[int, str] = {}
        self.results = [
            *SCALARS,
            *(f"p_{category}" for category in model.sidecar.categories),
            *("warnings", "error"),
        ]
        if explain:
            self.results += ["reference_score", *(f"contribution_{f.name}" for f in model.subjects)]
        self.renamed = make_room(self.binding.others, self.results)

    def chunks(self) -> Iterator[Scored]:
        """The scored table, in order."""
        chunks = self._table.chunks()
        if self._explain:
            chunks = (part for chunk in chunks for part in chunk.split(ROWS_EXPLAINED))
        return in_threads(self.score, chunks)

    def score(self, chunk: Chunk) -> Scored:
        values, bounded = self.binding.read(chunk)
        faults, remarks = self._timeline.complete(chunk.cells, values) if self._timeline else (None, None)
        assessed, verdict = self._model.score_matrix(values, faults, remarks)
        results = [
            *(self._column(assessed, name) for name in SCALARS),
            *map(pl.Series, assessed.probabilities.T),
        ]
        warnings = errors = pl.Series(dtype=pl.String).extend_constant(None, len(values))
        explained = self._contributions(values, verdict) if self._explain else []
        if verdict:
            warnings = self._words(verdict.codes, (verdict.codes > 0) & ~verdict.refused[:, None], verdict.remarks)
        for position in np.flatnonzero(bounded.any(axis=0)).tolist():
            note = pl.lit(f"{self.binding.features[position].name} is {AT_BOUND}.")
            warnings = _joined(warnings, pl.when(pl.Series(bounded[:, position])).then(note))
        if self.binding.warnings:
            warnings = _joined(warnings, pl.lit(" ".join(self.binding.warnings)))
        if self._model.notices:
            warnings = summarise(self._model.notices) + (" " + warnings).fill_null("")
        if verdict and verdict.refused.any():
            errors = self._errors(chunk, verdict)
            refused = pl.Series(verdict.refused)
            warnings = warnings.set(refused, None)
            results, explained = ([column.set(refused, None) for column in part] for part in (results, explained))
        columns = zip(self.results, [*results, warnings, errors, *explained], strict=True)
        passed = pl.DataFrame([chunk.cells[column] for column in self.binding.others])
        frame = pl.DataFrame(
            [_unpadded(column).alias(self.renamed.get(column.name, column.name)) for column in passed]
            + [column.alias(name) for name, column in columns]
        )
        return Scored(passed, frame, chunk.rows, chunk.done, values, assessed, verdict)

    def _column(self, assessed: Assessments, name: str) -> pl.Series:
        if name == "category":
            return pl.Series(self._model.sidecar.categories).gather(assessed.category)
        return pl.Series(getattr(assessed, name), nan_to_null=True)

    def _contributions(self, values: Floats, verdict: Verdict | None) -> list[pl.Series]:
        if verdict:
            values = np.where(verdict.refused[:, None], self._model.typical, verdict.values)
        reference = np.full(len(values), reference_score(self._model))
        return [*map(pl.Series, [reference, *contributions(self._model, values).T])]

    def _errors(self, chunk: Chunk, verdict: Verdict) -> pl.Series:
        reasons = verdict.codes >= Code.REQUIRED
        reasons[[*chunk.faults]] = False
        errors = self._words(verdict.codes, reasons, verdict.faults)
        ambiguous = np.zeros(len(errors), bool)
        for feature, column, codes in zip(self.binding.features, self.binding.columns, verdict.codes.T, strict=True):
            unread = np.flatnonzero(codes == Code.WRONG_TYPE)
            if column and feature.kind == "number" and len(unread):
                ambiguous[unread] |= is_ambiguous(chunk.cells[column].gather(unread))
        errors = (errors + f" {AMBIGUITY}").zip_with(pl.Series(ambiguous), errors)
        faults = [f"Row {chunk.rows[position]} {fault}" for position, fault in chunk.faults.items()]
        return errors.scatter([*chunk.faults], faults) if faults else errors

    def _words(self, codes: NDArray[np.uint8], wanted: Flags, earlier: Faults) -> pl.Series:
        """For each row, its `earlier` findings and the rules' messages for its wanted codes; null where it has none."""
        if earlier:
            first = pl.Series([summarise(earlier.get(row, [])) or None for row in range(len(codes))], dtype=pl.String)
            return _joined(first, pl.lit(self._words(codes, wanted, {})))
        # Many rows have the same findings, which are put into words once.
        findings = codes * wanted
        examples, kinds = _distinct_rows(findings)
        return self._joined_messages(findings[examples]).gather(kinds)

    def _joined_messages(self, codes: NDArray[np.uint8]) -> pl.Series:
        words = pl.Series(dtype=pl.String).extend_constant(None, len(codes))
        rows, columns = np.nonzero(codes)
        if not len(rows):
            return words
        findings = pl.Series(columns * len(Code) + codes[rows, columns])
        distinct = findings.unique()
        messages = findings.replace_strict(distinct, [*map(self._message, distinct)], return_dtype=pl.String)
        joined = (
            pl.DataFrame({"row": pl.Series(rows).set_sorted(), "message": messages})
            .group_by("row", maintain_order=True)
            .agg("message")
        )
        messages = joined["message"]
        if self._model.sidecar.observed:
            # The summaries of one measurement share their messages.
            messages = messages.list.unique(maintain_order=True)
        return words.scatter(joined["row"], messages.list.join(" "))

    def _message(self, finding: int) -> str:
        if finding not in self._messages:
            column, code = divmod(finding, len(Code))
            self._messages[finding] = self._model.rules.findings([0] * column + [code])[0]["message"]
        return self._messages[finding]


def make_room(columns: list[str], reserved: list[str]) -> dict[str, str]:
    """New names for the input's columns that have a reserved one: `score` becomes `input_score`."""
    clashes = set(map(key, reserved))
    taken, renamed = clashes | set(map(key, columns)), {}
    for column in columns:
        if key(column) in clashes:
            name = column
            while key(name) in taken:
                name = f"input_{name}"
            taken.add(key(name))
            renamed[column] = name
    return renamed


def _distinct_rows(matrix: NDArray[np.uint8]) -> tuple[Integers, Integers]:
    """The position of one row of each kind, and each row's kind. Eight bytes are compared at a time."""
    padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % 8)])
    words = pl.DataFrame(padded.view(np.uint64), orient="row")
    firsts = words.with_row_index().select(pl.first("index").over(words.columns)).to_series().to_numpy()
    is_first = firsts == np.arange(len(firsts))
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[firsts]


def _joined(warnings: pl.Series, more: pl.Expr) -> pl.Series:
    return pl.select(pl.concat_str(warnings, more, separator=" ", ignore_nulls=True).replace("", None)).to_series()


def _unpadded(column: pl.Series) -> pl.Series:
    return column.str.strip_chars().replace("", None) if column.dtype == pl.String else column
