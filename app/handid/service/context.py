"""What every use case works with: the database, the keys to it, the pipeline and this replica's indexes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import Connection, Engine, bindparam, select
from sqlalchemy.dialects.postgresql import insert

from handid.errors import GalleryNotFound
from handid.gallery.database import open_database
from handid.gallery.index import Index
from handid.gallery.mirror import Codes, Mirror
from handid.gallery.shortlist import search_device
from handid.gallery.store import SampleStore
from handid.gallery.tables import AnyRow, galleries
from handid.gallery.vault import Vault
from handid.names import DEFAULT_FAR, DEFAULT_FPIR, DEFAULT_GALLERY, Device, Kind
from handid.pipeline.recogniser import Recogniser
from handid.settings import Settings

Gallery = AnyRow
NAMED_GALLERY = select(galleries).where(galleries.c.name == bindparam("name"))


class Context:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self.settings, self.engine, self.vault = settings, engine, Vault(settings)
        # For statements that stand alone, this saves the round trips that begin and end a transaction.
        self.autocommit = engine.execution_options(isolation_level="AUTOCOMMIT")
        self.indexes: dict[tuple[UUID, Kind], Index] = {}
        self.codes_of: Callable[[UUID, Kind], Codes] = self.mirror  # a server may put shards in its place
        # Runs a task with the context that holds the indexes. In a server's child process, that is the server's.
        self.beside_indexes: Callable[[Callable[[Context], Any]], Any] = lambda task: task(self)
        self._making_index = threading.Lock()

    @cached_property
    def recogniser(self) -> Recogniser:
        return Recogniser(self.settings.model_dir, self.settings.device)

    @cached_property
    def search_device(self) -> Device:
        return search_device(self.settings.device)

    @cached_property
    def stores(self) -> dict[Kind, SampleStore]:
        return {kind: SampleStore(self.vault, kind, matcher) for kind, matcher in self.recogniser.matchers.items()}

    def mirror(self, gallery: UUID, kind: Kind, shard: int = 0, shards: int = 1) -> Mirror:
        return Mirror(self.engine, self.stores[kind], gallery, self.search_device, shard, shards)

    def index(self, gallery: UUID, kind: Kind) -> Index:
        with self._making_index:
            if (gallery, kind) not in self.indexes:
                codes = self.codes_of(gallery, kind)
                self.indexes[gallery, kind] = Index(self.engine, self.stores[kind], gallery, codes)
            return self.indexes[gallery, kind]


def find_gallery(connection: Connection, name: str) -> Gallery:
    gallery = connection.execute(NAMED_GALLERY, {"name": name}).first()
    if gallery is None:
        raise GalleryNotFound("There is no such gallery. An admin key can make one with POST /admin/galleries.")
    return gallery


def prepare(context: Context) -> Context:
    """Check the encryption key, and give a new database what it always has."""
    with context.engine.begin() as connection:
        context.vault.start(connection)
        default = {"id": uuid4(), "name": DEFAULT_GALLERY, "far": DEFAULT_FAR, "fpir": DEFAULT_FPIR}
        connection.execute(insert(galleries).values(default).on_conflict_do_nothing())
    return context


@contextmanager
def open_context(settings: Settings, *, share: bool = True) -> Iterator[Context]:
    with open_database(settings, share=share) as engine:
        yield prepare(Context(settings, engine))
