"""From an audit file to a table: what was recorded, in columns named `audit_…`, and a column for each feature."""

import json
import os
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from sevscore.errors import InputError, summarise
from sevscore.store.audit import reading, timestamp
from sevscore.tables.write.formats import write_table

ROWS_AT_ONCE = 20_000
STORED = ["time", "request_id", "key_name", "route", "model", "version", "patient_id"]
RESULTS = {
    "score": pl.Float64,
    "category": pl.String,
    "distance_to_threshold": pl.Float64,
    "distance_to_worse": pl.Float64,
    "percentile_in_category": pl.Float64,
}
TEXTS = ["probabilities", "warnings", "error", "refused_input"]
CHOSEN = "time >= :since AND (:model IS NULL OR :model IN (model, model || '@' || version))"


def export_table(file: Path, out: Path | None, model: str | None, since: str | None) -> None:
    if out and out.exists() and out.samefile(file):
        raise InputError(f"--out is the audit file itself, {file}. Give another name.")
    choice = {"model": model, "since": _time(since) if since else ""}
    mask = os.umask(0o077)
    try:
        with reading(file) as database:
            if model:
                _check_model(database, model)
            write_table(_frames(database, choice), out)
    finally:
        os.umask(mask)


def _check_model(database: sqlite3.Connection, model: str) -> None:
    known = [both for (both,) in database.execute("SELECT DISTINCT model || '@' || version FROM answers")]
    if not any(model in (both, both.rpartition("@")[0]) for both in known):
        raise InputError(f"The audit file has no answer of {model}. It has: {', '.join(known) or 'none'}.")


def _time(text: str) -> str:
    try:
        time = datetime.fromisoformat(text)
        return timestamp(time if time.tzinfo else time.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise InputError("--since must be a date or time such as 2027-01-31 or 2027-01-31T08:00.") from None


def _frames(database: sqlite3.Connection, choice: dict[str, str | None]) -> Iterator[pl.DataFrame]:
    scored = f"SELECT input FROM answers WHERE {CHOSEN} AND json_type(result, '$.errors') IS NULL"
    features = [name for (name,) in database.execute(f"SELECT DISTINCT key FROM ({scored}), json_each(input)", choice)]
    own = dict.fromkeys(STORED, pl.String) | RESULTS | dict.fromkeys(TEXTS, pl.String)
    schema = {f"audit_{name}": kind for name, kind in own.items()} | dict.fromkeys(features, pl.String)
    query = f"SELECT {', '.join(STORED)}, input, result FROM answers WHERE {CHOSEN} ORDER BY number"
    records = database.execute(query, choice)
    while True:
        some = records.fetchmany(ROWS_AT_ONCE)
        yield pl.DataFrame([_row(features, *record) for record in some], schema, orient="row")
        if len(some) < ROWS_AT_ONCE:
            return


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
