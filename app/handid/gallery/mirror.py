"""The short codes of one kind of sample in one gallery."""

from typing import Protocol
from uuid import UUID

import numpy as np
from sqlalchemy import Connection, Engine

from handid.features.short_code import Query, arranged
from handid.gallery.follower import Follower
from handid.gallery.shortlist import Found, Shortlist
from handid.gallery.store import SampleStore
from handid.gallery.tables import samples
from handid.names import Device

PAGE = 32_768  # samples read at once


class Codes(Protocol):
    """Samples are known by the gallery revision that added them. Both calls first catch up to the revision given."""

    def count(self, revision: int) -> int: ...

    def nearest(self, revision: int, query: Query | None, count: int) -> Found:
        """With no query, all of them."""

    def close(self) -> None: ...


class Mirror:
    """Holds the samples whose keys leave the remainder `shard` when divided by `shards`."""

    def __init__(
        self, engine: Engine, store: SampleStore, gallery: UUID, device: Device, shard: int = 0, shards: int = 1
    ) -> None:
        self._store, self._page = store, PAGE * shards
        self._ours = (samples.c.gallery == gallery) & (shards == 1 or samples.c.revision % shards == shard)
        self._follower, self._shortlist = Follower(engine, gallery), Shortlist(device)

    def count(self, revision: int) -> int:
        return len(self._at(revision))

    def nearest(self, revision: int, query: Query | None, count: int) -> Found:
        shortlist = self._at(revision)
        return shortlist.nearest(query, count) if query else (shortlist.keys(), np.zeros(len(shortlist), np.int16))

    def close(self) -> None:
        """Its memory goes with it."""

    def _at(self, revision: int) -> Shortlist:
        with self._follower.changes(revision) as changes:
            if changes:
                shortlist = self._shortlist if changes.since else Shortlist(self._shortlist.device)
                for start in range(changes.since, changes.latest, self._page):
                    last = min(start + self._page, changes.latest)
                    shortlist = self._with_added(changes.connection, shortlist, start + 1, last)
                self._shortlist = shortlist.removing(np.array(changes.gone, np.int64))
        return self._shortlist

    def _with_added(self, connection: Connection, shortlist: Shortlist, first: int, last: int) -> Shortlist:
        added = self._store.index_codes(connection, self._ours & samples.c.revision.between(first, last))
        if not added:
            return shortlist
        keys = sorted(added)
        codes = np.frombuffer(b"".join(map(added.__getitem__, keys)), np.uint8).reshape(len(keys), -1)
        return shortlist.adding(np.array(keys), arranged(codes, self._store.matcher.parts[0].shape))
