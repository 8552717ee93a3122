"""Finds the samples of one kind in one gallery that are worth comparing with a probe, and fetches their templates."""

from uuid import UUID

from sqlalchemy import Engine

from handid.features.short_code import Query
from handid.gallery.follower import Follower
from handid.gallery.mirror import Codes
from handid.gallery.store import SampleStore, among
from handid.gallery.tables import samples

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

    def survey(self, revision: int) -> tuple[int, dict[int, bytes]]:
        """How many samples there are, and their templates if they are few enough to compare with all."""
        count = self.catch_up(revision)
        return count, self.nearest(revision, None, 0) if count <= COMPARED_IN_FULL else {}

    def nearest(self, revision: int, query: Query | None, count: int) -> dict[int, bytes]:
        """Templates by their key."""
        return self._fetch(self.codes.nearest(revision, query, count)[0].tolist())

    def _fetch(self, keys: list[int]) -> dict[int, bytes]:
        cache = self._templates
        found = {key: template for key in keys if (template := cache.get(key))}
        if missing := [key for key in keys if key not in found]:
            revision = self._follower.revision
            with self._engine.connect() as connection:
                loaded = self._store.templates(connection, (samples.c.gallery == self._gallery) & among(missing))
            found |= loaded
            self._remember(loaded, revision)
        return found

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
