"""Table bodies of /score/batch."""

import asyncio
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, get_args

import orjson
from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator
from typing_extensions import TypedDict

from sevscore.assessment import ModelId
from sevscore.errors import InputError
from sevscore.scorer import Scorer
from sevscore.service.audit import Entry
from sevscore.service.calls import Call, matrix_entries
from sevscore.service.documents import shape_errors
from sevscore.service.models import Model
from sevscore.service.replies import JSON, Failure, Reply
from sevscore.service.settings import Settings
from sevscore.sidecar import fold
from sevscore.tables.reading import Decimal, Order, Reading

if TYPE_CHECKING:
    from sevscore.tables.scoring import Scored

CSV = "text/csv"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
# Windows calls a CSV file `vnd.ms-excel`.
TABLE_TYPES = {CSV, XLSX, "text/tab-separated-values", "application/vnd.ms-excel", "application/gzip"}
# The reader tells these apart itself, and clients name one of them by default, whatever the file holds.
RECOGNISED = {"utf-8", "utf8", "utf-16", "us-ascii", "iso-8859-1", "windows-1252"}
UNPACKED_PER_BYTE = 16
ROWS_A_TURN = 1000

# Two at a time bound the memory, and a ward's list need not wait for one large table.
_threads = ThreadPoolExecutor(2)


class TableOptions(BaseModel, extra="forbid"):
    sort: Order | None = Field(
        None,
        description="For a table: `true` or `score` puts the refused first, then the highest score. `closeness` puts"
        " the refused first, then those closest to a worse category.",
    )
    absent: str | None = Field(None, description="For a table: the features it has no column for, separated by commas.")
    decimal: Decimal | None = Field(None, description="For a table: the decimal mark, if it is ambiguous.")
    encoding: str | None = Field(None, description="For a table: its encoding, unless UTF-8, UTF-16 or Windows-1252.")
    separator: str | None = Field(None, description="For a table: what separates its cells, one character or `tab`.")
    names: str | None = Field(None, description="For a table with no header: the columns' names, separated by commas.")
    sheet: str | None = Field(None, description="For a workbook: the sheet, by name or by number from 1.")

    @field_validator("sort", mode="before", json_schema_input_type=bool | Order)
    @classmethod
    def _true_is_by_score(cls, given: str) -> str | None:
        if given in get_args(Order):
            return given
        return "score" if TypeAdapter(bool).validate_python(given) else None


class ScoredTable(TypedDict):
    """The first column, `row`, is the row's number in the file that was sent."""

    model: ModelId
    columns: list[str]
    rows: list[list[Any]]


def is_table(call: Call) -> bool:
    return _parameters(call.header("content-type"))[0] in TABLE_TYPES


def read_options(call: Call) -> TableOptions:
    charset = _parameters(call.header("content-type"))[1].get("charset", "utf-8")
    try:
        return TableOptions.model_validate(({} if charset in RECOGNISED else {"encoding": charset}) | call.query)
    except ValidationError as error:
        expected = (
            "sort (true, false or closeness), absent, decimal (point or comma), separator, encoding, names or sheet"
        )
        errors = shape_errors(error, f"only {expected}")
        raise Failure.of("invalid_query", errors) from None


async def score_table(call: Call, model: Model) -> Reply:
    options, wanted, body = read_options(call), _wanted(call.header("accept")), await call.body()
    parts, reply = await asyncio.get_running_loop().run_in_executor(
        _threads, _score, model, body, options, wanted, call.service.settings
    )
    for part in parts:
        model.tally.add_matrix(part.assessed, part.verdict)
    await call.record(model, _entries(model, parts))
    reply.headers = [(b"x-model-version", model.version.encode())]
    return reply


def _score(
    model: Scorer, body: bytes, options: TableOptions, wanted: str, settings: Settings
) -> tuple[list["Scored"], Reply]:
    # Polars takes 250 ms to import.
    from sevscore.tables.body import NoColumn, TooLarge, as_bytes, as_frame, score_body

    reading = Reading(**options.model_dump(exclude={"sort"}))
    try:
        most_rows, most_bytes = settings.most_patients(len(model.typical)), UNPACKED_PER_BYTE * settings.max_body
        parts = score_body(model, body, reading, most_rows=most_rows, most_bytes=most_bytes)
        frame = as_frame(parts, sort=options.sort, numbered=wanted == JSON)
        if wanted == XLSX:
            return parts, Reply(as_bytes(frame, "xlsx"), XLSX)
        if wanted == CSV:
            return parts, Reply(as_bytes(frame, "csv"), f"{CSV}; charset=utf-8")
    except TooLarge as error:
        raise Failure(413, "batch_too_large", str(error)) from None
    except NoColumn as error:
        raise Failure(422, "invalid_table", _in_query_words(str(error)), error.errors) from None
    except InputError as error:
        raise Failure(422, "invalid_table", _in_query_words(str(error))) from None
    rows = b",".join(orjson.dumps(some.rows())[1:-1] for some in frame.iter_slices(ROWS_A_TURN))
    head = orjson.dumps(model.id), orjson.dumps(frame.columns)
    return parts, Reply(b'{"model":%b,"columns":%b,"rows":[%b]}' % (*head, rows))


def _entries(model: Scorer, parts: list["Scored"]) -> Iterator[Entry]:
    """A patient is known by the column `id`, or else by all the cells that are no features."""
    for part in parts:
        if column := next((name for name in part.passed.columns if fold(name) == "id"), None):
            ids = part.passed[column].to_list()
        else:
            others = part.passed.to_dicts() or [{}] * len(part.values)
            ids = [
                orjson.dumps({"row": int(row), **cells}).decode() for row, cells in zip(part.rows, others, strict=True)
            ]
        yield from matrix_entries(model, ids, part.values)


def _in_query_words(message: str) -> str:
    """`--decimal comma` becomes `?decimal=comma`."""
    options = "|".join(TableOptions.model_fields)
    return re.sub(rf"--({options})\b ?", r"?\1=", message)


def _wanted(accept: str) -> str:
    # A weight is 1, or 0 and decimals, so the texts sort as the numbers do.
    weights = {kind: given.get("q", "1") for kind, given in map(_parameters, accept.split(","))}
    return max((CSV, XLSX, JSON), key=lambda kind: weights.get(kind, "0"))


def _parameters(media_type: str) -> tuple[str, dict[str, str]]:
    kind, *parameters = re.sub(r'[\s"]', "", media_type.lower()).split(";")
    return kind, dict(parameter.partition("=")[::2] for parameter in parameters)
