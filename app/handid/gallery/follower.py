"""Keeps something in memory in step with a gallery. PostgreSQL is the truth; this catches up on demand."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import UUID

from sqlalchemy import Connection, Engine, select

from handid.errors import Unavailable
from handid.gallery.tables import galleries, removals


@dataclass(frozen=True)
class Changes:
    connection: Connection
    since: int  # 0 means that all is to be read afresh
    latest: int
    gone: list[int]  # samples that the gallery had at `since` and has lost


class Follower:
    def __init__(self, engine: Engine, gallery: UUID) -> None:
        self._engine, self._gallery = engine, gallery
        self.revision, self.writing = 0, threading.Lock()

    @contextmanager
    def changes(self, revision: int) -> Iterator[Changes | None]:
        """What the block must apply to reach this revision or a later one, if anything. One caller applies it."""
        if self._has_passed(revision):
            yield None
            return
        with self.writing, self._engine.connect() as connection:
            latest = self._latest(connection)
            if latest < revision:
                raise Unavailable("The index reads a database that lacks this gallery's latest changes.")
            since = self.revision if self.revision <= latest else 0  # a restore takes the database back in time
            lost = removals.c.revision.between(since + 1, latest), removals.c.sample_revision <= since
            gone = select(removals.c.sample_revision).where(removals.c.gallery == self._gallery, *lost)
            yield Changes(connection, since, latest, list(connection.scalars(gone)))
            self.revision = latest

    def _has_passed(self, revision: int) -> bool:
        known = self.revision
        if revision >= known:
            return revision == known
        with self._engine.connect() as connection:
            return self._latest(connection) >= known

    def _latest(self, connection: Connection) -> int:
        return connection.scalar(select(galleries.c.revision).where(galleries.c.id == self._gallery)) or 0
