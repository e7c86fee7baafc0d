"""Table bodies of /score/batch."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NotRequired, get_args

import orjson
from fastapi import Response
from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator
from typing_extensions import TypedDict

from sevscore.errors import Finding, InputError
from sevscore.names import fold
from sevscore.scoring.assessment import ModelId
from sevscore.scoring.model import Model, Results
from sevscore.service.context import Context
from sevscore.service.documents import shape_errors
from sevscore.service.jobs import Checkpoint, run_job
from sevscore.service.responses import JSON, ApiError, json_response
from sevscore.service.settings import Settings
from sevscore.service.stays import FIELDS, read_stay
from sevscore.serving.dispatcher import Origin, Part, Stay, matrix_patients
from sevscore.serving.registry import ServedModel
from sevscore.store.keys import LONGEST_KEY
from sevscore.tables.options import Decimal, Order, Reading, split_names

if TYPE_CHECKING:
    from sevscore.tables.scoring import Scored

CSV = "text/csv"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
# Windows calls a CSV file `vnd.ms-excel`.
TABLE_TYPES = {CSV, XLSX, "text/tab-separated-values", "application/vnd.ms-excel", "application/gzip"}
# The reader tells these apart itself, and clients name one of them by default, whatever the file holds.
RECOGNISED = {"utf-8", "utf8", "utf-16", "us-ascii", "iso-8859-1", "windows-1252"}
AS_WORKBOOK = {"Content-Disposition": 'attachment; filename="scored.xlsx"'}
UNPACKED_PER_BYTE = 16
ROWS_A_TURN = 1000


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
    match: str | None = Field(
        None, description="For a table: FEATURE=COLUMN for each feature under another heading, separated by commas."
    )
    explain: bool = Field(False, description="For a table: add each feature's contribution to the score.")
    history: bool = Field(True, description="For a table: `false` keeps its rows out of all histories and wards.")
    details: bool = Field(
        False,
        description="For a table: number the rows, and in JSON add their `features`. A refusal then also names what"
        " can be chosen, as the messages of errors with the code `sheet` or `unused_column`.",
    )

    @field_validator("sort", mode="before", json_schema_input_type=bool | Order)
    @classmethod
    def _true_is_by_score(cls, given: str) -> str | None:
        if given in get_args(Order):
            return given
        return "score" if TypeAdapter(bool).validate_python(given) else None


class ScoredTable(TypedDict):
    """The first column, `row`, is the row's number in the file that was sent."""

    model: ModelId
    """The model that gave every answer."""
    columns: list[str]
    """The columns' names."""
    rows: list[list[Any]]
    """Each row's cells, in the order of the columns."""
    features: NotRequired[list[dict[str, Any]]]
    """With `details`: each row's values, as `/score` takes them."""


def is_table(context: Context) -> bool:
    return _parameters(context.header("content-type"))[0] in TABLE_TYPES


def read_options(context: Context) -> TableOptions:
    charset = _parameters(context.header("content-type"))[1].get("charset", "utf-8")
    try:
        return TableOptions.model_validate(({} if charset in RECOGNISED else {"encoding": charset}) | context.query)
    except ValidationError as error:
        expected = (
            "sort (true, false or closeness), absent, decimal (point or comma), separator, encoding, names, sheet,"
            " match, or explain, history or details (true or false)"
        )
        errors = shape_errors(error, f"only {expected}")
        raise ApiError.of("invalid_query", errors) from None


async def score_table(context: Context, model: ServedModel) -> Response:
    options, wanted, body = read_options(context), _wanted(context.header("accept")), await context.body()
    origin, settings = context.origin, context.service.settings

    def job(checkpoint: Checkpoint) -> tuple[list[Part], Response]:
        scored, response = _score(model, body, options, wanted, settings, checkpoint)
        return [_as_part(model, origin, part, settings, options.history) for part in scored], response

    parts, response = await run_job(context, job, body)
    await context.service.dispatcher.release(model, parts)
    response.headers["X-Model-Version"] = model.version
    return response


def _score(
    model: Model, body: bytes, options: TableOptions, wanted: str, settings: Settings, checkpoint: Checkpoint
) -> tuple[list["Scored"], Response]:
    # Polars takes 250 ms to import.
    from sevscore.tables.body import NoColumn, SeveralSheets, TooLarge, as_bytes, as_frame, features_by_row, score_body

    reading = Reading(**options.model_dump(exclude={"sort", "match", "explain", "history", "details"}))
    matched = dict(pair.partition("=")[::2] for pair in split_names(options.match or ""))
    try:
        most_rows, most_bytes = settings.most_patients(len(model.typical)), UNPACKED_PER_BYTE * settings.max_body
        parts = score_body(
            model,
            body,
            reading,
            most_rows=most_rows,
            most_bytes=most_bytes,
            matched=matched,
            explain=options.explain,
            checkpoint=checkpoint,
        )
        frame = as_frame(parts, sort=options.sort, numbered=options.details or wanted == JSON)
        if wanted == XLSX:
            return parts, Response(as_bytes(frame, "xlsx", checkpoint), headers=AS_WORKBOOK, media_type=XLSX)
        if wanted == CSV:
            return parts, Response(as_bytes(frame, "csv", checkpoint), media_type=CSV)
    except TooLarge as error:
        raise ApiError(413, "batch_too_large", str(error)) from None
    except NoColumn as error:
        raise _refusal(error, error.errors, "unused_column", error.unused if options.details else ()) from None
    except SeveralSheets as error:
        raise _refusal(error, [], "sheet", error.sheets if options.details else ()) from None
    except InputError as error:
        raise ApiError(422, "invalid_table", _in_query_words(str(error))) from None
    # The rows become Python objects a slice at a time. Without their brackets, the slices make one list.
    rows = [orjson.Fragment(orjson.dumps(some.rows())[1:-1]) for some in frame.iter_slices(ROWS_A_TURN)]
    table: dict[str, Any] = {"model": model.id, "columns": frame.columns, "rows": rows}
    if options.details:
        features = features_by_row(model, parts)
        table["features"] = [features[row] for row in frame["row"]]
    return parts, json_response(table)


def _refusal(error: InputError, errors: list[Finding], code: str, choices: Sequence[str]) -> ApiError:
    offered = [Finding(feature="", code=code, message=choice) for choice in choices]
    return ApiError(422, "invalid_table", _in_query_words(str(error)), errors + offered)


def _as_part(model: Model, origin: Origin, part: "Scored", settings: Settings, history: bool) -> Part:
    """Of the cells that are no features, only those under `id`, `patient`, `ward` and `time` are looked at."""
    results, columns = Results(part.assessed, part.verdict), {fold(name): name for name in part.passed.columns}
    if not settings.audit:
        keys = _cells(part, columns["patient"]) if "patient" in columns else []
        return Part(results, matrix_patients(model, origin, part.values), keys)
    ids = [id and id[:LONGEST_KEY] for id in _cells(part, columns["id"])] if "id" in columns else []
    stays = _stays(part, columns, settings.zone) if history and "patient" in columns else []
    return Part(results, matrix_patients(model, origin, part.values, ids, stays), [stay.patient for stay in stays])


def _stays(part: "Scored", columns: dict[str, str], zone: str | None) -> list[Stay]:
    cells = {name: _cells(part, columns[name]) for name in FIELDS & columns.keys()}
    stays = []
    for place, row in enumerate(part.rows.tolist()):
        stay, faults = read_stay({name: column[place] for name, column in cells.items()}, zone)
        if faults:
            cure = "If that column means something else, rename it."
            raise ApiError(422, "invalid_table", f"In row {row}, {faults[0]['message']} {cure}", faults)
        stays.append(stay)
    return stays


def _cells(part: "Scored", column: str) -> list[str | None]:
    return [None if cell is None else str(cell).strip() or None for cell in part.passed[column].to_list()]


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
