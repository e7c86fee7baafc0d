"""The store's tables, as `migrations/` leaves them. Every time is in seconds since 1970, UTC."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()

# One row for each answer or refusal. Rows are added and erased, and never changed.
records = Table(
    "records",
    metadata,
    # SQLite numbers the rows itself only if the type is spelt INTEGER.
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("recorded", Double, nullable=False),
    Column("time", Double, nullable=False),
    Column("request_id", Text, nullable=False),
    Column("caller", Text),
    Column("route", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("shadow", Boolean, nullable=False),
    Column("id", Text),
    Column("patient", Text),
    Column("ward", Text),
    # These two are null for a refusal.
    Column("score", Double),
    Column("category", Text),
    # These two are JSON. They are text, since a refused patient's features may hold NaN.
    Column("features", Text, nullable=False),
    Column("answer", Text, nullable=False),
    Index("records_by_patient", "patient", "time"),
    Index("records_by_age", "recorded"),
)

# One row for each patient key, so that a ward is listed without a search through the records.
stays = Table(
    "stays",
    metadata,
    Column("patient", Text, primary_key=True),
    # This is the time of the patient's latest live record.
    Column("time", Double, nullable=False),
    # These come from the latest live record that named a ward.
    Column("ward", Text),
    Column("ward_time", Double),
    Column("discharged", Double),
    Index("stays_by_time", "time", "ward"),
    sqlite_with_rowid=False,
)

# One row for each patient. A correction replaces it.
outcomes = Table(
    "outcomes",
    metadata,
    Column("patient", Text, primary_key=True),
    Column("outcome", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("recorded", Double, nullable=False),
    Column("caller", Text),
)

# The hashes of the JWT ids that CDS Hooks callers have used in the last few minutes.
used_tokens = Table(
    "used_tokens",
    metadata,
    Column("token", LargeBinary, primary_key=True),
    Column("issued", Double, nullable=False),
    Index("used_tokens_by_age", "issued"),
)
