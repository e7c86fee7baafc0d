"""From an audit file to a table: what was recorded, in columns named `audit_…`, and a column for each feature."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from sevscore.errors import InputError, summarise
from sevscore.scoring.assessment import SCALARS
from sevscore.store.audit import reading, timestamp
from sevscore.tables.write.formats import write_table

# The service cannot commit while a query runs, so each query reads only this many records.
RECORDS_PER_QUERY = 2_000
STORED = ["time", "request_id", "key_name", "route", "model", "version", "patient_id"]
RESULTS = {name: pl.String if kind is str else pl.Float64 for name, kind in SCALARS.items()}
TEXTS = ["probabilities", "warnings", "error", "refused_input"]
CHOSEN = "time >= :since AND (:model IS NULL OR :model IN (model, model || '@' || version))"

Select = Callable[[str], Iterator[list[Any]]]


def export_table(file: Path, out: Path | None, model: str | None, since: str | None) -> None:
    if out and out.exists() and out.samefile(file):
        raise InputError(f"--out is the audit file itself, {file}. Give another name.")
    choice = {"model": model, "since": _time(since) if since else ""}
    with reading(file) as database:
        # Records are only ever added, so those up to the present last one are a snapshot.
        (last,) = database.execute("SELECT coalesce(max(number), 0) FROM answers").fetchone()
        select = partial(_select, database, last, choice)
        if model:
            _check_model(select, model)
        write_table(_frames(select), out, private=True)


def _select(database: sqlite3.Connection, last: int, choice: dict[str, str | None], query: str) -> Iterator[list[Any]]:
    """Run the query on one page of the records after another. It calls them `page`."""
    paged = f"WITH page AS (SELECT * FROM answers WHERE number BETWEEN :first AND :last) {query}"
    for first in range(0, last + 1, RECORDS_PER_QUERY):
        bounds = {"first": first, "last": min(first + RECORDS_PER_QUERY - 1, last)}
        yield database.execute(paged, choice | bounds).fetchall()


def _distinct(select: Select, query: str) -> list[str]:
    return list(dict.fromkeys(value for page in select(query) for (value,) in page))


def _check_model(select: Select, model: str) -> None:
    known = _distinct(select, "SELECT DISTINCT model || '@' || version FROM page")
    if not any(model in (both, both.rpartition("@")[0]) for both in known):
        raise InputError(f"The audit file has no answer of {model}. It has: {', '.join(known) or 'none'}.")


def _time(text: str) -> str:
    try:
        time = datetime.fromisoformat(text)
        return timestamp(time if time.tzinfo else time.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise InputError("--since must be a date or time such as 2027-01-31 or 2027-01-31T08:00.") from None


def _frames(select: Select) -> Iterator[pl.DataFrame]:
    scored = f"SELECT input FROM page WHERE {CHOSEN} AND json_type(result, '$.errors') IS NULL"
    features = _distinct(select, f"SELECT DISTINCT key FROM ({scored}), json_each(input)")
    own = dict.fromkeys(STORED, pl.String) | RESULTS | dict.fromkeys(TEXTS, pl.String)
    schema = {f"audit_{name}": kind for name, kind in own.items()} | dict.fromkeys(features, pl.String)
    for page in select(f"SELECT {', '.join(STORED)}, input, result FROM page WHERE {CHOSEN} ORDER BY number"):
        yield pl.DataFrame([_row(features, *record) for record in page], schema, orient="row")


def _row(features: list[str], *record: Any) -> list[Any]:
    *stored, given, text = record
    result = orjson.loads(text)
    if "errors" in result:
        # Its features stay empty: a table could take what JSON refused, such as "61" for 61.
        words = [None, None, summarise(result["errors"]), given]
        return [*stored, *[None] * len(RESULTS), *words, *[None] * len(features)]
    values = json.loads(given)
    words = [orjson.dumps(result["probabilities"]).decode(), summarise(result["warnings"]) or None, None, None]
    return [*stored, *map(result.get, RESULTS), *words, *(_cell(values.get(name)) for name in features)]


def _cell(value: Any) -> str | None:
    if isinstance(value, bool):
        return "true" if value else "false"
    return None if value is None else str(value)
