"""One replica's mirror of one kind of sample in one gallery. PostgreSQL is the truth; this catches up on demand."""

import math
import threading
from collections.abc import Callable
from uuid import UUID

import numpy as np
from sqlalchemy import Connection, Engine, select

from handid.arrays import Array
from handid.gallery.shortlist import Shortlist
from handid.gallery.store import SampleStore, among
from handid.gallery.tables import galleries, removals, samples
from handid.matching.matcher import Candidates
from handid.matching.template import Templates
from handid.names import Device
from handid.timing import stage

COMPARED_IN_FULL = 500
CACHED_TEMPLATES = 50_000
PAGE = 20_000  # revisions read at once


def shortlist_size(samples: int) -> int:
    return COMPARED_IN_FULL + round(150 * math.log10(max(samples / COMPARED_IN_FULL, 1)))


class Index:
    """Samples are known by the gallery revision that added them."""

    def __init__(self, engine: Engine, store: SampleStore, gallery: UUID, device: Device) -> None:
        self._engine, self._store, self._gallery = engine, store, gallery
        self._writing = threading.Lock()
        self._revision = 0
        self._shortlist = Shortlist(device)
        self._templates: dict[int, bytes] = {}

    def catch_up(self, revision: int) -> None:
        """Make sure that everything up to this revision of the gallery is mirrored."""
        if revision == self._revision:
            return
        with self._writing, self._engine.connect() as connection:
            latest = connection.scalar(select(galleries.c.revision).where(galleries.c.id == self._gallery)) or 0
            if latest < self._revision:  # the database went back in time, as after a restore
                self._revision, self._shortlist, self._templates = 0, Shortlist(self._shortlist.device), {}
            shortlist = self._shortlist
            for start in range(self._revision, latest, PAGE):
                shortlist = self._with_added(connection, shortlist, start + 1, min(start + PAGE, latest))
            since = (
                removals.c.revision.between(self._revision + 1, latest),
                removals.c.sample_revision <= self._revision,
            )
            gone = connection.scalars(
                select(removals.c.sample_revision).where(removals.c.gallery == self._gallery, *since)
            ).all()
            self._shortlist = shortlist.removing(np.array(gone, np.int64))
            self._revision = latest
            for key in gone:
                self._templates.pop(key, None)

    def _with_added(self, connection: Connection, shortlist: Shortlist, first: int, last: int) -> Shortlist:
        added = sorted(
            self._store.index_codes(
                connection, (samples.c.gallery == self._gallery) & samples.c.revision.between(first, last)
            )
        )
        if not added:
            return shortlist
        keys, codes = zip(*added, strict=True)
        return shortlist.adding(np.array(keys), np.frombuffer(b"".join(codes), np.uint8).reshape(len(keys), -1))

    def candidates(self, excluding: list[int] | None = None) -> tuple[Candidates, int]:
        """A search of the samples as they are now, and how many they are."""
        shortlist = self._shortlist

        @stage("search")
        def find(queries: Callable[[], Array]) -> tuple[Array, Templates]:
            small = len(shortlist) <= COMPARED_IN_FULL
            keys = shortlist.keys() if small else shortlist.nearest(queries(), shortlist_size(len(shortlist)))
            return self._fetch(keys[~np.isin(keys, excluding or [])].tolist())

        return find, len(shortlist)

    def _fetch(self, keys: list[int]) -> tuple[Array, Templates]:
        cache = self._templates
        found = {key: template for key in keys if (template := cache.get(key))}
        if missing := [key for key in keys if key not in found]:
            revision = self._revision
            with self._engine.connect() as connection:
                loaded = dict(self._store.templates(connection, (samples.c.gallery == self._gallery) & among(missing)))
            found |= loaded
            self._remember(loaded, revision)
        return np.array(list(found), np.int64), self._store.matcher.format.read(list(found.values()))

    def _remember(self, loaded: dict[int, bytes], revision: int) -> None:
        # If a catch-up is under way or came between, one of these may just have been erased, and must not linger.
        if self._writing.acquire(blocking=False):
            try:
                if revision == self._revision:
                    if len(self._templates) > CACHED_TEMPLATES:
                        self._templates = {}
                    self._templates |= loaded
            finally:
                self._writing.release()
