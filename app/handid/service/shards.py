"""The index spread over Ray actors. Each is a mirror of its share of the samples, and all servers use the same ones."""

import logging
import threading
import time
from contextlib import ExitStack
from importlib.metadata import version
from typing import Any
from uuid import UUID

from handid.cluster import connect, ray
from handid.errors import HandidError, Unavailable
from handid.features.short_code import Query
from handid.gallery.mirror import Mirror
from handid.gallery.shortlist import Found, nearest_of
from handid.names import DEFAULT_GALLERY, Kind
from handid.service.context import Context, find_gallery, open_context
from handid.settings import load_settings

log = logging.getLogger(__name__)
ANSWER_SECONDS = 3
IDLE_SECONDS = 3600  # servers call every few seconds, so a shard idle this long is from an earlier release
CALLS_AT_ONCE = 8


class Shard:
    """Takes the database and its key from its own node's settings, so that no secret passes through Ray."""

    def __init__(self, number: int, count: int) -> None:
        self._share, self._last_call = (number, count), time.monotonic()
        self._mirrors: dict[tuple[UUID, Kind], Mirror] = {}
        self._opening, self._stack = threading.Lock(), ExitStack()
        self._context: Context | None = None
        itself = ray.get_runtime_context().current_actor
        threading.Thread(target=self._end_when_idle, args=(itself,), daemon=True).start()

    def call(self, gallery: UUID, kind: Kind, method: str, *arguments: Any) -> Any:
        self._last_call = time.monotonic()
        return getattr(self._mirror(gallery, kind), method)(*arguments)

    def forget(self, gallery: UUID, kind: Kind) -> None:
        self._mirrors.pop((gallery, kind), None)

    def _mirror(self, gallery: UUID, kind: Kind) -> Mirror:
        with self._opening:
            if self._context is None:
                settings = load_settings()
                if not settings.database_url:
                    raise Unavailable("Set HANDID_DATABASE_URL and HANDID_ENCRYPTION_KEY before `ray start`.")
                self._context = self._stack.enter_context(open_context(settings))
            if (gallery, kind) not in self._mirrors:
                self._mirrors[gallery, kind] = self._context.mirror(gallery, kind, *self._share)
            return self._mirrors[gallery, kind]

    def _end_when_idle(self, itself: Any) -> None:
        while time.monotonic() - self._last_call < IDLE_SECONDS:
            time.sleep(60)
        ray.kill(itself)


class Shards:
    def __init__(self, context: Context, address: str) -> None:
        connect(address)
        with context.engine.connect() as connection:
            self._name = f"{find_gallery(connection, DEFAULT_GALLERY).id} {version('handid')}"
        self._count = context.settings.ray_shards
        self.actors = self.found_or_started()

    def found_or_started(self) -> list[Any]:
        options = {"lifetime": "detached", "max_restarts": -1, "max_concurrency": CALLS_AT_ONCE}
        actor = ray.remote(num_cpus=0, scheduling_strategy="SPREAD", **options)(Shard)
        return [
            actor.options(name=f"{self._name} {number}/{self._count}", get_if_exists=True).remote(number, self._count)
            for number in range(self._count)
        ]

    def ask(self, *question: Any) -> list[Any]:
        """Every shard's answer or none: a search that skipped one could say "no match" of someone enrolled."""
        try:
            return list(ray.get([actor.call.remote(*question) for actor in self.actors], timeout=ANSWER_SECONDS))
        except (ray.exceptions.RayError, HandidError) as error:
            cause = getattr(error, "cause", error)
            log.warning("A shard did not answer: %s", cause if isinstance(cause, HandidError) else type(cause).__name__)
            if isinstance(error, ray.exceptions.ActorDiedError):
                self.actors = self.found_or_started()
            raise Unavailable("A part of the index is loading or away. Try again shortly.") from None


class ShardedCodes:
    def __init__(self, shards: Shards, gallery: UUID, kind: Kind) -> None:
        self._shards, self._index = shards, (gallery, kind)

    def count(self, revision: int) -> int:
        return sum(self._shards.ask(*self._index, "count", revision))

    def nearest(self, revision: int, query: Query | None, count: int) -> Found:
        found = self._shards.ask(*self._index, "nearest", revision, query, count)
        return nearest_of(found, count if query else None)

    def close(self) -> None:
        for actor in self._shards.actors:
            actor.forget.remote(*self._index)
