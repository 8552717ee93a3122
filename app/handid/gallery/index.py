"""Finds the samples of one kind in one gallery that are worth comparing with a probe, and fetches their templates."""

from collections.abc import Callable, Sequence
from uuid import UUID

import numpy as np
from sqlalchemy import Engine

from handid.arrays import Array
from handid.features.short_code import Query
from handid.gallery.follower import Follower
from handid.gallery.mirror import Codes
from handid.gallery.store import SampleStore, among
from handid.gallery.tables import samples
from handid.matching.matcher import Candidates
from handid.matching.template import Templates
from handid.pipeline.kinds import RECIPES
from handid.timing import stage

COMPARED_IN_FULL = 500
CACHED_TEMPLATES = 50_000


class Index:
    def __init__(self, engine: Engine, store: SampleStore, gallery: UUID, codes: Codes) -> None:
        self._engine, self._store, self._gallery, self.codes = engine, store, gallery, codes
        self._follower = Follower(engine, gallery)
        self._templates: dict[int, bytes] = {}

    def catch_up(self, revision: int) -> int:
        """Mirror everything up to this revision of the gallery. Gives how many samples there are."""
        with self._follower.changes(revision) as changes:
            if changes:
                for key in changes.gone if changes.since else list(self._templates):
                    self._templates.pop(key, None)
        return self.codes.count(revision)

    def candidates(self, revision: int, excluding: Sequence[int] = ()) -> tuple[Candidates, int]:
        """A search of the samples as they are at this revision or later, and how many they are."""
        count = self.catch_up(revision)

        @stage("search")
        def find(query: Callable[[], Query]) -> tuple[Array, Templates]:
            asked = query() if count > COMPARED_IN_FULL else None
            keys, _ = self.codes.nearest(revision, asked, RECIPES[self._store.kind].shortlisted + len(excluding))
            return self._fetch([key for key in keys.tolist() if key not in excluding])

        return find, count

    def _fetch(self, keys: list[int]) -> tuple[Array, Templates]:
        cache = self._templates
        found = {key: template for key in keys if (template := cache.get(key))}
        if missing := [key for key in keys if key not in found]:
            revision = self._follower.revision
            with self._engine.connect() as connection:
                loaded = self._store.templates(connection, (samples.c.gallery == self._gallery) & among(missing))
            found |= loaded
            self._remember(loaded, revision)
        return np.array(list(found), np.int64), self._store.matcher.format.read(list(found.values()))

    def _remember(self, loaded: dict[int, bytes], revision: int) -> None:
        # If a catch-up is under way or came between, one of these may just have been erased, and must not linger.
        if self._follower.writing.acquire(blocking=False):
            try:
                if revision == self._follower.revision:
                    if len(self._templates) > CACHED_TEMPLATES:
                        self._templates = {}
                    self._templates |= loaded
            finally:
                self._follower.writing.release()
