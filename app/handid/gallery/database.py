"""Connects to PostgreSQL and brings its tables up to date."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, Function, create_engine, func, make_url, select
from sqlalchemy.exc import ArgumentError, OperationalError

from handid.errors import SetupError
from handid.gallery.embedded import embedded_database
from handid.settings import Settings

CONNECTION = {
    "connect_timeout": 3,
    # A server that vanished without closing its sockets is noticed within about ten seconds.
    "keepalives_idle": 5, "keepalives_interval": 2, "keepalives_count": 3, "tcp_user_timeout": 10_000,
}  # fmt: skip


@contextmanager
def open_database(settings: Settings, *, share: bool) -> Iterator[Engine]:
    with ExitStack() as stack:
        if settings.database_url:
            url = _parsed(settings.database_url.get_secret_value())
        else:
            url = stack.enter_context(embedded_database(settings.data_dir, settings.postgres_bin, share=share))
        engine = engine_for(url, kept=settings.threads + 4)
        stack.callback(engine.dispose)
        try:
            with engine.begin() as connection:
                migrate(connection)
        except OperationalError as error:
            raise SetupError(f"The database cannot be reached: {error.orig}") from None
        yield engine


def engine_for(url: URL, kept: int) -> Engine:
    connect_args = {name: value for name, value in CONNECTION.items() if name not in url.query}
    return create_engine(
        url,
        pool_size=kept,
        max_overflow=8,
        pool_timeout=10,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args=connect_args,
    )


def _parsed(url: str) -> URL:
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed is None or not parsed.drivername.startswith("postgres"):
        raise SetupError("HANDID_DATABASE_URL must look like postgresql://user:password@host/database.")
    return parsed.set(drivername="postgresql+psycopg")


def lock_number(task: str) -> Function[int]:
    return func.hashtextextended(f"handid {task}", 0)


def take_turns(connection: Connection, task: str, *, shared: bool = False) -> None:
    """Wait until no other process is in a transaction that does this, unless both only `shared` it."""
    lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
    connection.execute(select(lock(lock_number(task))))


def migrate(connection: Connection, revision: str = "head") -> None:
    take_turns(connection, "migration")
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("handid.migrations")).replace("%", "%%"))
    try:
        command.upgrade(config, revision)
    except CommandError as error:
        raise SetupError(f"This data comes from a newer handid. Upgrade handid to open it. ({error})") from None
