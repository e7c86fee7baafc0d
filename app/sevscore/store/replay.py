"""Scoring recorded patients again, each with the version that answered for them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, Row, select

from sevscore.artifact.versions import folder_of
from sevscore.errors import InputError, ModelError, Refused, summarise
from sevscore.explain.contributions import contributions, reference_score
from sevscore.scoring.model import CHECK_TOLERANCE, Model
from sevscore.store.entries import timestamp
from sevscore.store.schema import records
from sevscore.store.store import Store

SAME, DIFFERS, WAS_REFUSED, NO_VERSION = "same", "differs", "was refused", "no version"
COPIED = ["request_id", "patient", "id", "version"]
COLUMNS = {
    **dict.fromkeys(["time", *COPIED, "replay"], pl.String),
    "audit_score": pl.Float64,
    "audit_category": pl.String,
    "score": pl.Float64,
    "category": pl.String,
    "error": pl.String,
}

Record = Row[*tuple[Any, ...]]
Cells = dict[str, Any]


class Replay:
    """The chosen records of one model, as a table with what was answered then beside what is answered now."""

    def __init__(
        self, store: Store, folder: Path, name: str, chosen: Sequence[ColumnElement[bool]], explain: bool
    ) -> None:
        self._store, self._explain = store, explain
        self._last = store.last_number()
        self._chosen = [records.c.model == name, *chosen]
        self._models: dict[str, Model] = {}
        self.lost: dict[str, str] = {}
        """Why a version that has records cannot be loaded."""
        self.counts: Counter[str] = Counter()
        """How many of the rows so far have each value in the column `replay`."""
        versions = self._distinct(records.c.version, self._chosen)
        if not versions:
            names = ", ".join(self._distinct(records.c.model, [])) or "none"
            raise InputError(f"No record of {name} fits. Check the options; the models with records are: {names}.")
        for version in versions:
            try:
                self._models[version] = Model.load(folder_of(folder, version))
            except ModelError as error:
                self.lost[version] = str(error)

    def frames(self) -> Iterator[pl.DataFrame]:
        schema = dict(COLUMNS)
        if self._explain:
            for model in self._models.values():
                schema |= dict.fromkeys(_explanation_columns(model), pl.Float64)
        query = select(records).where(*self._chosen).order_by(records.c.number)
        for page in self._store.pages(query, self._last):
            rows = self._rows(page)
            self.counts.update(row["replay"] for row in rows)
            yield pl.DataFrame(rows, schema)

    def _distinct(self, column: ColumnElement[str], chosen: Sequence[ColumnElement[bool]]) -> list[str]:
        pages = self._store.pages(select(column).where(*chosen).distinct(), self._last)
        return sorted({value for page in pages for (value,) in page})

    def _rows(self, page: Sequence[Record]) -> list[Cells]:
        rows = [_as_recorded(record) for record in page]
        by_version = defaultdict(list)
        for record, row in zip(page, rows, strict=True):
            if record.score is None:
                # The record may lack what caused the refusal, so scoring it could give false reassurance.
                row |= {"replay": WAS_REFUSED, "error": summarise(json.loads(record.answer)["errors"])}
            elif record.version in self.lost:
                row |= {"replay": NO_VERSION, "error": f"The model's folder lacks version {record.version}."}
            else:
                by_version[record.version].append((row, json.loads(record.features)))
        for version, pairs in by_version.items():
            self._score(self._models[version], *zip(*pairs, strict=True))
        return rows

    def _score(self, model: Model, rows: Sequence[Cells], patients: Sequence[Any]) -> None:
        """Add the version's answers to the rows."""
        values, faults = model.reader.read_many(patients)
        scored = []
        for place, answer in enumerate(model.answers(model.score_matrix(values, faults))):
            row = rows[place]
            if isinstance(answer, Refused):
                row |= {"replay": DIFFERS, "error": str(answer)}
                continue
            is_close = abs(answer["score"] - row["audit_score"]) < CHECK_TOLERANCE
            is_same = is_close and answer["category"] == row["audit_category"]
            row |= {"replay": SAME if is_same else DIFFERS, "score": answer["score"], "category": answer["category"]}
            # An explanation of another score would pass for that of the answer that was sent.
            if is_same:
                scored.append(place)
        if self._explain:
            columns, reference = _explanation_columns(model), reference_score(model)
            parts = contributions(model, model.rules.without_missing_codes(values[scored]))
            for place, own in zip(scored, parts.tolist(), strict=True):
                rows[place].update(zip(columns, [reference, *own], strict=True))


def _as_recorded(record: Record) -> Cells:
    copied = {name: getattr(record, name) for name in COPIED}
    return {"time": timestamp(record.time), **copied, "audit_score": record.score, "audit_category": record.category}


def _explanation_columns(model: Model) -> list[str]:
    return ["reference_score", *(f"contribution_{subject.name}" for subject in model.subjects)]
