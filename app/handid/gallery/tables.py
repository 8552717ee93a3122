"""The database's tables. A change here needs a migration in migrations/."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Row,
    Select,
    Table,
    Text,
    UniqueConstraint,
    Uuid,
    func,
)

AnyRow = Row[*tuple[Any, ...]]
AnySelect = Select[*tuple[Any, ...]]

schema = MetaData()


def _moment(name: str) -> Column[datetime]:
    return Column(name, DateTime(timezone=True), nullable=False, server_default=func.now())


def _owner(table: str) -> ForeignKey:
    return ForeignKey(f"{table}.id", ondelete="CASCADE")


galleries = Table(
    "galleries",
    schema,
    Column("id", Uuid, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("far", Double, nullable=False),
    Column("fpir", Double, nullable=False),
    Column("retention_days", Integer),
    # Raised by every enrolment and deletion. Writers hold this row's lock until they commit, so revisions become
    # visible in order, and a replica that has read up to one has missed nothing before it.
    Column("revision", BigInteger, nullable=False, server_default="0"),
    _moment("created_at"),
)

subjects = Table(
    "subjects",
    schema,
    Column("id", Uuid, primary_key=True),
    Column("gallery", Uuid, _owner("galleries"), nullable=False),
    Column("subject_id", Text(collation="C"), nullable=False),
    Column("metadata", JSON, nullable=False),
    _moment("created_at"),
    UniqueConstraint("gallery", "subject_id"),
)

samples = Table(
    "samples",
    schema,
    Column("id", Uuid, primary_key=True),
    Column("subject", Uuid, _owner("subjects"), nullable=False, index=True),
    Column("gallery", Uuid, nullable=False),
    Column("revision", BigInteger, nullable=False),  # of the gallery; no two of its samples share one
    Column("kind", Text, nullable=False),
    Column("quality", Integer, nullable=False),
    Column("regions", LargeBinary, nullable=False),  # encrypted
    Column("request", Text),  # a hash of the caller's Idempotency-Key
    Column("request_digest", Text),  # and of what came with it
    _moment("created_at"),
    UniqueConstraint("gallery", "revision"),
    Index("ix_samples_request", "request", postgresql_where="request IS NOT NULL"),
    Index("ix_samples_age", "gallery", "created_at"),
)

# One row for each model version in use, so that replicas of two releases can serve side by side.
templates = Table(
    "templates",
    schema,
    Column("sample", Uuid, _owner("samples"), primary_key=True),
    Column("model_version", Text, primary_key=True),
    Column("template", LargeBinary, nullable=False),  # encrypted
    Column("index_code", LargeBinary, nullable=False),  # encrypted
)

# Tells replicas what to drop from their indexes. It holds numbers only.
removals = Table(
    "removals",
    schema,
    Column("gallery", Uuid, _owner("galleries"), primary_key=True),
    Column("revision", BigInteger, primary_key=True),
    Column("sample_revision", BigInteger, primary_key=True),
)

model_versions = Table(
    "model_versions",
    schema,
    Column("model_version", Text, primary_key=True),
    _moment("last_used"),
)

encryption_keys = Table(
    "encryption_keys",
    schema,
    Column("fingerprint", LargeBinary, primary_key=True),
    Column("active", Boolean, nullable=False),
)

api_keys = Table(
    "api_keys",
    schema,
    Column("id", Uuid, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("galleries", JSON(none_as_null=True)),
    Column("digest", LargeBinary, nullable=False, unique=True),
    _moment("created_at"),
    Column("revoked_at", DateTime(timezone=True)),
)

attempts = Table(
    "attempts",
    schema,
    Column("bucket", LargeBinary, primary_key=True),
    Column("clear_at", DateTime(timezone=True), nullable=False),
    prefixes=["UNLOGGED"],
)

audit = Table(
    "audit",
    schema,
    Column("id", BigInteger, Identity(), primary_key=True),
    _moment("at"),
    Column("key_id", Uuid),
    Column("key_name", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("gallery", Text),
    Column("subject_id", Text, index=True),
    Column("target", Text),
    Column("outcome", Text, nullable=False),
    Column("request_id", Text),
)

jobs = Table(
    "jobs",
    schema,
    Column("id", Uuid, primary_key=True),
    Column("state", Text, nullable=False, server_default="queued"),
    Column("options", JSON, nullable=False),
    Column("folder", Text),
    Column("progress", Double, nullable=False, server_default="0"),
    Column("starts", Integer, nullable=False, server_default="0"),
    Column("error", Text),
    Column("result", JSON(none_as_null=True)),
    Column("report", Text),
    Column("scores", LargeBinary),
    _moment("created_at"),
)

job_files = Table(
    "job_files",
    schema,
    Column("id", Uuid, primary_key=True),
    Column("job", Uuid, _owner("jobs"), nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("content", LargeBinary, nullable=False),  # encrypted
)
