"""What monitoring reads of the store: a few columns of every record, and the whole of only some."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import orjson
import polars as pl
from sqlalchemy import Column, select

from sevscore.errors import InputError
from sevscore.store.schema import outcomes, records
from sevscore.store.store import KEYS_PER_QUERY, RECORDS_PER_QUERY, Store

RECORD = pl.Schema(
    {
        "number": pl.Int64(),
        "recorded": pl.Float64(),
        "time": pl.Float64(),
        "request_id": pl.String(),
        "model": pl.String(),
        "version": pl.String(),
        "shadow": pl.Boolean(),
        "patient": pl.String(),
        "score": pl.Float64(),
        "category": pl.String(),
    }
)
OUTCOME = pl.Schema({"patient": pl.String(), "outcome": pl.String(), "time": pl.Float64()})


class Served:
    """The records and outcomes, as frames. Every query is short, so that a running service does not wait."""

    def __init__(self, store: Store) -> None:
        self._store = store
        pages = store.pages(select(*(records.c[name] for name in RECORD)))
        self.records = pl.concat((_frame(page, RECORD) for page in pages), rechunk=True).sort("number")
        self.outcomes = pl.concat(self._outcome_pages(), rechunk=True)

    def _outcome_pages(self) -> Iterator[pl.DataFrame]:
        query = select(*(outcomes.c[name] for name in OUTCOME)).order_by(outcomes.c.patient).limit(RECORDS_PER_QUERY)
        page = self._store.rows(query)
        yield _frame(page, OUTCOME)
        while len(page) == RECORDS_PER_QUERY:
            page = self._store.rows(query.where(outcomes.c.patient > page[-1].patient))
            yield _frame(page, OUTCOME)

    def features(self, numbers: list[int]) -> Iterator[list[dict[str, Any]]]:
        """The features of these records, in their order, a page at a time."""
        for page in self._texts(records.c.features, numbers):
            yield json.loads(f"[{','.join(page)}]")

    def probabilities(self, numbers: list[int]) -> Iterator[list[dict[str, float]]]:
        """The probabilities that these records' answers stated, in their order, a page at a time."""
        for page in self._texts(records.c.answer, numbers):
            yield [orjson.loads(answer)["probabilities"] for answer in page]

    def _texts(self, column: Column[Any], numbers: list[int]) -> Iterator[list[str]]:
        for start in range(0, len(numbers), KEYS_PER_QUERY):
            some = numbers[start : start + KEYS_PER_QUERY]
            rows = self._store.rows(select(records.c.number, column).where(records.c.number.in_(some)))
            if len(rows) < len(some):
                raise InputError("Records were erased while they were being read. Run the command again.")
            texts = {row[0]: row[1] for row in rows}
            yield [texts[number] for number in some]


def _frame(rows: Sequence[Sequence[Any]], schema: pl.Schema) -> pl.DataFrame:
    columns = [*map(list, zip(*rows, strict=True))]
    return pl.DataFrame(columns or None, schema, orient="col")
