"""The short codes of one kind of sample in one gallery. PostgreSQL is the truth; this catches up on demand."""

import threading
from typing import Protocol
from uuid import UUID

import numpy as np
from sqlalchemy import Connection, Engine, select

from handid.errors import Unavailable
from handid.features.short_code import Query, arranged
from handid.gallery.shortlist import Found, Shortlist
from handid.gallery.store import SampleStore
from handid.gallery.tables import galleries, removals, samples
from handid.names import Device

PAGE = 32_768  # samples read at once


class Codes(Protocol):
    """Samples are known by the gallery revision that added them. Both calls first catch up to the revision given."""

    def count(self, revision: int) -> int: ...

    def nearest(self, revision: int, query: Query | None, count: int) -> Found:
        """With no query, all of them."""

    def close(self) -> None: ...


def changes(connection: Connection, gallery: UUID, since: int) -> tuple[int, list[int]]:
    """The gallery's revision, and the samples that it had at the revision `since` and has lost."""
    latest = connection.scalar(select(galleries.c.revision).where(galleries.c.id == gallery)) or 0
    lost = removals.c.revision.between(since + 1, latest), removals.c.sample_revision <= since
    query = select(removals.c.sample_revision).where(removals.c.gallery == gallery, *lost)
    return latest, list(connection.scalars(query))


class Mirror:
    """Holds the samples whose keys leave the remainder `shard` when divided by `shards`."""

    def __init__(
        self, engine: Engine, store: SampleStore, gallery: UUID, device: Device, shard: int = 0, shards: int = 1
    ) -> None:
        self._engine, self._store, self._gallery, self._page = engine, store, gallery, PAGE * shards
        self._ours = (samples.c.gallery == gallery) & (shards == 1 or samples.c.revision % shards == shard)
        self._writing = threading.Lock()
        self._revision, self._shortlist = 0, Shortlist(device)

    def count(self, revision: int) -> int:
        return len(self._at(revision))

    def nearest(self, revision: int, query: Query | None, count: int) -> Found:
        shortlist = self._at(revision)
        return shortlist.nearest(query, count) if query else (shortlist.keys(), np.zeros(len(shortlist), np.int16))

    def close(self) -> None:
        """Its memory goes with it."""

    def _at(self, revision: int) -> Shortlist:
        if revision != self._revision:
            with self._writing, self._engine.connect() as connection:
                latest, gone = changes(connection, self._gallery, self._revision)
                if latest < revision:
                    raise Unavailable("The index reads a database that lacks this gallery's latest changes.")
                if latest < self._revision:  # the database went back in time, as after a restore
                    self._revision, self._shortlist = 0, Shortlist(self._shortlist.device)
                shortlist = self._shortlist
                for start in range(self._revision, latest, self._page):
                    shortlist = self._with_added(connection, shortlist, start + 1, min(start + self._page, latest))
                self._shortlist = shortlist.removing(np.array(gone, np.int64))
                self._revision = latest
        return self._shortlist

    def _with_added(self, connection: Connection, shortlist: Shortlist, first: int, last: int) -> Shortlist:
        added = self._store.index_codes(connection, self._ours & samples.c.revision.between(first, last))
        if not added:
            return shortlist
        keys = sorted(added)
        codes = np.frombuffer(b"".join(map(added.__getitem__, keys)), np.uint8).reshape(len(keys), -1)
        return shortlist.adding(np.array(keys), arranged(codes, self._store.matcher.parts[0].shape))
