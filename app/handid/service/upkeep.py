"""What a server does besides answering: getting ready, and chores at intervals."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import UUID

import numpy as np
from sqlalchemy import Connection, delete, func, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import OperationalError

from handid.errors import Tampered, Unavailable
from handid.features.codes import CodeMap
from handid.gallery.store import SampleStore, remove_samples
from handid.gallery.tables import galleries, model_versions, samples, templates
from handid.matching.elastic import ShiftedMap
from handid.service import throttle
from handid.service.callers import Event
from handid.service.context import Context

log = logging.getLogger(__name__)
CHORE_SECONDS = 5
UNUSED_VERSION_AGE = timedelta(days=7)  # long enough to roll an upgrade back without re-encoding
EXPIRED_AT_ONCE = 1000


def warm_up(context: Context) -> None:
    """Load and compile what the first request would otherwise wait for."""
    log.info("Graphs run on %s and the search on %s", context.recogniser.device, context.search_device)
    _ = context.recogniser.finders.hands
    layout = context.recogniser.matchers["palm"].parts[0].layout
    blank = CodeMap(np.zeros((1, 32, 32), np.uint64), np.ones((32, 32), bool), 0)
    ShiftedMap(blank, layout).align(*blank.cells(layout.rows, layout.columns))


def reencode(context: Context, progress: Callable[[float], None]) -> int:
    """Give every sample a template of our model version. Each is committed alone, so it resumes where it stopped."""
    with context.engine.begin() as connection:
        _note_versions_in_use(context, connection)
        outdated = [
            (store, sample) for store in context.stores.values() for sample in connection.scalars(store.outdated())
        ]

    def one(work: tuple[SampleStore, UUID]) -> None:
        try:
            with context.engine.begin() as connection:
                work[0].reencode(connection, work[1])
        except Tampered:
            log.error("Sample %s fails its integrity check and cannot be re-encoded", work[1])

    with ThreadPoolExecutor(context.settings.threads) as pool:
        for start in range(0, len(outdated), 20):
            progress(start / len(outdated))
            list(pool.map(one, outdated[start : start + 20]))
    return len(outdated)


def load_indexes(context: Context) -> None:
    with context.engine.connect() as connection:
        by_id = {gallery.id: gallery for gallery in connection.execute(select(galleries))}
        in_use = connection.execute(select(samples.c.gallery, samples.c.kind).distinct()).all()
    for gallery, kind in in_use:
        if gallery in by_id:
            context.index(by_id[gallery], kind)


class Readiness:
    """Whether this server can search yet and, if not, why."""

    def __init__(self) -> None:
        self.waiting_for: str | None = "loading the galleries"

    def require(self) -> None:
        if reason := self.waiting_for:
            raise Unavailable(f"The server is {reason}. Try again shortly.")


def keep_house(context: Context, readiness: Readiness, stopping: threading.Event) -> None:
    def progress(share: float) -> None:
        readiness.waiting_for = f"re-encoding samples for a new model version ({share:.0%} done)"
        if stopping.is_set():
            raise InterruptedError

    while True:
        try:
            if readiness.waiting_for:
                if count := reencode(context, progress):
                    log.info("Re-encoded %d samples for a new model version", count)
                load_indexes(context)
                readiness.waiting_for = None
            do_chores(context)
        except (InterruptedError, OperationalError):
            pass  # requests report a database that is away, and the next round tries again
        except Exception:
            log.exception("Upkeep failed, and will be tried again")
        if stopping.wait(CHORE_SECONDS):
            return


def do_chores(context: Context) -> None:
    _erase_expired(context)
    # Catching up drops erased people from this replica's memory even when no request comes.
    mirrored = list(context.indexes)
    with context.engine.begin() as connection:
        revisions = dict(connection.execute(select(galleries.c.id, galleries.c.revision)).tuples().all())
        throttle.forget_idle(connection)
        _note_versions_in_use(context, connection)
        unused = delete(model_versions).where(model_versions.c.last_used < func.now() - UNUSED_VERSION_AGE)
        if retired := connection.scalars(unused.returning(model_versions.c.model_version)).all():
            connection.execute(delete(templates).where(templates.c.model_version.in_(retired)))
    for gallery, kind in mirrored:
        if gallery in revisions:
            context.indexes[gallery, kind].catch_up(revisions[gallery])
        else:
            del context.indexes[gallery, kind]


def _note_versions_in_use(context: Context, connection: Connection) -> None:
    versions = sorted(store.matcher.model_version for store in context.stores.values())
    noted = insert(model_versions).values([{"model_version": version} for version in versions])
    stale = model_versions.c.last_used < func.now() - timedelta(hours=1)
    connection.execute(
        noted.on_conflict_do_update(index_elements=["model_version"], set_={"last_used": func.now()}, where=stale)
    )


def _erase_expired(context: Context) -> None:
    with context.engine.connect() as connection:
        limited = connection.execute(select(galleries).where(galleries.c.retention_days.is_not(None))).all()
    for gallery in limited:
        old = (
            samples.c.gallery == gallery.id,
            samples.c.created_at < func.now() - timedelta(days=gallery.retention_days),
        )
        with context.engine.begin() as connection:
            if expired := connection.scalars(select(samples.c.id).where(*old).limit(EXPIRED_AT_ONCE)).all():
                erased = remove_samples(connection, gallery.id, samples.c.id.in_(expired))
                Event(None, "retention", None, "expire_samples", gallery.name, None, str(erased)).record(connection)
