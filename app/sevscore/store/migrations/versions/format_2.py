"""Format 2: histories, outcomes and used tokens. Format 1 was a SQLite file with the one table `answers`."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = None

# The time of format 1 is ISO 8601 in UTC, to the millisecond. It knew no patient's key or time.
SECONDS = "strftime('%s', substr(time, 1, 19)) + substr(time, 20, 4)"
COPY_FORMAT_1 = f"""
INSERT INTO records (
    number, recorded, time, request_id, caller, route, model, version, shadow, id, score, category, features, answer
)
SELECT number, {SECONDS}, {SECONDS}, request_id, key_name, route, model, version, 0, patient_id,
    json_extract(result, '$.score'), json_extract(result, '$.category'), input, result
FROM answers
"""


def upgrade() -> None:
    op.create_table(
        "records",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *_required(sa.Double, "recorded", "time"),
        *_required(sa.Text, "request_id"),
        *_optional(sa.Text, "caller"),
        *_required(sa.Text, "route", "model", "version"),
        *_required(sa.Boolean, "shadow"),
        *_optional(sa.Text, "id", "patient", "ward"),
        *_optional(sa.Double, "score"),
        *_optional(sa.Text, "category"),
        *_required(sa.Text, "features", "answer"),
    )
    if sa.inspect(op.get_bind()).has_table("answers") and op.get_bind().dialect.name == "sqlite":
        op.execute(COPY_FORMAT_1)
        op.drop_table("answers")
    op.create_index("records_by_patient", "records", ["patient", "time"])
    op.create_index("records_by_age", "records", ["recorded"])
    op.create_table(
        "stays",
        sa.Column("patient", sa.Text, primary_key=True),
        *_required(sa.Double, "time"),
        *_optional(sa.Text, "ward"),
        *_optional(sa.Double, "ward_time", "discharged"),
        sqlite_with_rowid=False,
    )
    op.create_index("stays_by_time", "stays", ["time", "ward"])
    op.create_table(
        "outcomes",
        sa.Column("patient", sa.Text, primary_key=True),
        *_required(sa.Text, "outcome"),
        *_required(sa.Double, "time", "recorded"),
        *_optional(sa.Text, "caller"),
    )
    op.create_table(
        "used_tokens", sa.Column("token", sa.LargeBinary, primary_key=True), *_required(sa.Double, "issued")
    )
    op.create_index("used_tokens_by_age", "used_tokens", ["issued"])


def _required(kind: type, *names: str) -> list[sa.Column[object]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: type, *names: str) -> list[sa.Column[object]]:
    return [sa.Column(name, kind) for name in names]
