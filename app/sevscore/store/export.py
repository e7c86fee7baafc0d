"""From the store to a table: what was recorded, in columns named `audit_…`, and a column for each feature."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import polars as pl
from sqlalchemy import or_, select

from sevscore.errors import InputError, summarise
from sevscore.scoring.assessment import SCALARS
from sevscore.store.entries import printable
from sevscore.store.schema import outcomes, records
from sevscore.store.store import Store
from sevscore.tables.write.formats import write_table

STORED = {
    "time": records.c.recorded,
    "request_id": records.c.request_id,
    "key_name": records.c.caller,
    "route": records.c.route,
    "model": records.c.model,
    "version": records.c.version,
    "patient_id": records.c.id,
    "patient": records.c.patient,
    "ward": records.c.ward,
    "patient_time": records.c.time,
    "outcome": outcomes.c.outcome,
    "outcome_time": outcomes.c.time,
    "shadow": records.c.shadow,
}
RESULTS = {name: pl.String if kind is str else pl.Float64 for name, kind in SCALARS.items()}
TEXTS = ["probabilities", "warnings", "error", "refused_input"]


def export_table(
    store: Store, out: Path | None, model: str | None, since: str | None, patient: str | None, shadows: bool
) -> None:
    """Write the live records that match all that is given, and with `shadows` those of shadows too."""
    chosen: list[Any] = [] if shadows else [~records.c.shadow]
    if since:
        chosen.append(records.c.recorded >= _seconds(since))
    if patient:
        chosen.append(records.c.patient == patient)
        if not store.rows(select(records.c.number).where(chosen[-1]).limit(1)):
            raise InputError("The store has no record with that patient key. Give the key as it was sent.")
    if model:
        _check_model(store, model)
        chosen.append(or_(records.c.model == model, records.c.model + "@" + records.c.version == model))
    write_table(_frames(store, chosen), out, private=True)


def _check_model(store: Store, model: str) -> None:
    pages = store.pages(select(records.c.model, records.c.version).distinct())
    known = dict.fromkeys(f"{name}@{version}" for page in pages for name, version in page)
    if not any(model in (both, both.rpartition("@")[0]) for both in known):
        raise InputError(f"The store has no answer of {model}. It has: {', '.join(known) or 'none'}.")


def _seconds(text: str) -> float:
    try:
        time = datetime.fromisoformat(text)
        # The stored time is a float, and may lie just below the exported one, which must still choose its record.
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() - 1e-6
    except (ValueError, OverflowError):
        raise InputError("--since must be a date or time such as 2027-01-31 or 2027-01-31T08:00.") from None


def _frames(store: Store, chosen: list[Any]) -> Iterator[pl.DataFrame]:
    # Both passes stop at the present last record.
    pages = partial(store.pages, last=store.last_number())
    scored = select(records.c.features).where(*chosen, records.c.score.is_not(None)).order_by(records.c.number)
    features = [*dict.fromkeys(name for page in pages(scored) for (text,) in page for name in json.loads(text))]
    own = dict.fromkeys(STORED, pl.String) | RESULTS | dict.fromkeys(TEXTS, pl.String)
    schema = {f"audit_{name}": kind for name, kind in own.items()} | dict.fromkeys(features, pl.String)
    query = select(*STORED.values(), records.c.features, records.c.answer).where(*chosen).order_by(records.c.number)
    for page in pages(query.outerjoin_from(records, outcomes, outcomes.c.patient == records.c.patient)):
        yield pl.DataFrame([_row(features, record) for record in page], schema, orient="row")


def _row(features: list[str], record: Sequence[Any]) -> list[Any]:
    *columns, given, text = record
    stored = [_time(value) if isinstance(value, float) else _cell(value) for value in columns]
    result = orjson.loads(text)
    if "errors" in result:
        # Its features stay empty: a table could take what JSON refused, such as "61" for 61.
        words = [None, None, _cell(summarise(result["errors"])), given]
        return [*stored, *[None] * len(RESULTS), *words, *[None] * len(features)]
    values = json.loads(given)
    words = [orjson.dumps(result["probabilities"]).decode(), _cell(summarise(result["warnings"]) or None), None, None]
    return [*stored, *map(result.get, RESULTS), *words, *(_cell(values.get(name)) for name in features)]


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _cell(value: Any) -> str | None:
    if isinstance(value, bool):
        return "true" if value else "false"
    return None if value is None else printable(str(value))
