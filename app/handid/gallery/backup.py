"""A consistent copy of the database in one file, and its way back. docs/formats.md gives the layout."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import psycopg
from psycopg import sql
from sqlalchemy import Connection, Engine, select, text

from handid import private_files
from handid.errors import SetupError
from handid.gallery.database import migrate, take_turns
from handid.gallery.tables import api_keys, encryption_keys, galleries, schema, subjects
from handid.gallery.vault import Vault

FORMAT_VERSION = 1
LEFT_OUT = {"attempts", "job_files"}  # passing things; an uploaded data set must not outlive its job
CHUNK = 1 << 20
# What zipfile, the listing and PostgreSQL's COPY raise on bytes that are not a backup.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, AttributeError, KeyError, TypeError, ValueError),
    *(psycopg.DataError, psycopg.IntegrityError, psycopg.ProgrammingError, psycopg.NotSupportedError),
    *(psycopg.errors.ProgramLimitExceeded, psycopg.errors.ProtocolViolation),
)


def _copy(connection: Connection, statement: str, table: str, columns: list[str]) -> Any:
    query = sql.SQL(statement).format(sql.Identifier(table), sql.SQL(", ").join(map(sql.Identifier, columns)))
    driver: Any = connection.connection.driver_connection
    return driver.cursor().copy(query)


def back_up(engine: Engine, path: Path) -> None:
    tables = {table.name: list(table.columns.keys()) for table in schema.sorted_tables if table.name not in LEFT_OUT}
    snapshot = engine.connect().execution_options(isolation_level="REPEATABLE READ")
    with snapshot as connection, private_files.writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        revision = connection.scalar(text("SELECT version_num FROM alembic_version"))
        archive.writestr("backup.json", json.dumps({"format": FORMAT_VERSION, "revision": revision, "tables": tables}))
        for table, columns in tables.items():
            with (
                archive.open(table, "w", force_zip64=True) as member,
                _copy(connection, "COPY {} ({}) TO STDOUT (FORMAT binary)", table, columns) as rows,
            ):
                for data in rows:
                    member.write(data)


def restore(engine: Engine, vault: Vault, file: IO[bytes]) -> None:
    """Fill an empty database. It is one transaction: on any fault the database stays as it was."""
    try:
        with zipfile.ZipFile(file) as archive, engine.begin() as connection:
            take_turns(connection, "migration")
            _restore(connection, archive)
            for fingerprint in connection.scalars(select(encryption_keys.c.fingerprint)):
                vault.cipher(fingerprint)
    except DAMAGE as error:
        raise SetupError("The file is damaged or is not a handid backup. Nothing was restored.") from error


def _restore(connection: Connection, archive: zipfile.ZipFile) -> None:
    with archive.open("backup.json") as member:
        listing = json.loads(member.read(CHUNK))
    if listing["format"] != FORMAT_VERSION:
        raise SetupError("This backup comes from a newer handid. Upgrade handid to restore it.")
    connection.execute(text("LOCK galleries, subjects, api_keys"))
    # A server that was started once and never used has one gallery and at most two admin keys.
    if any(
        len(connection.execute(select(table.c.id).limit(3)).all()) > most
        for table, most in ((subjects, 0), (galleries, 1), (api_keys, 2))
    ):
        raise SetupError("The database is not empty. Restore into a new data folder or a new database.")
    # The rows fit the tables of the release that wrote them, so they are loaded into those and then migrated.
    schema.drop_all(connection)
    connection.execute(text("DROP TABLE alembic_version"))
    migrate(connection, str(listing["revision"]))
    for table, columns in listing["tables"].items():
        with (
            archive.open(table) as member,
            _copy(connection, "COPY {} ({}) FROM STDIN (FORMAT binary)", table, columns) as rows,
        ):
            while data := member.read(CHUNK):
                rows.write(data)
    connection.execute(text("SELECT setval(pg_get_serial_sequence('audit', 'id'), max(id)) FROM audit"))
    migrate(connection)
    connection.execute(text("ANALYZE"))  # or the first searches of a large gallery would be planned blind
