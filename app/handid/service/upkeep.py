"""What a server does besides answering: getting ready, and chores at intervals."""

import logging
import threading
from collections.abc import Callable
from datetime import timedelta

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.exc import OperationalError

from handid.errors import Unavailable
from handid.features.short_code import BITS, Query
from handid.gallery.shortlist import distances
from handid.gallery.store import remove_samples
from handid.gallery.tables import galleries, samples
from handid.matching.matcher import EncodedRegion
from handid.pipeline.kinds import PALM
from handid.pipeline.recogniser import Recogniser
from handid.service import throttle
from handid.service.callers import Event
from handid.service.context import Context
from handid.service.upgrades import reencode, retire_unused_versions

log = logging.getLogger(__name__)
CHORE_SECONDS = 5
EXPIRED_AT_ONCE = 1000


def warm_up(recogniser: Recogniser) -> None:
    """Load and compile what the first request would otherwise wait for."""
    _ = recogniser.finders.hands
    for matcher in recogniser.matchers.values():
        for part in {part.layout: part for part in matcher.parts}.values():
            size = part.shape.padded[::-1]
            blank = EncodedRegion(part, np.zeros(size, np.float32), np.ones(size, np.uint8), False)
            blank.warped_onto(*blank.codes.cells(part.layout.rows, part.layout.columns))
    query = Query.of(np.zeros(PALM.shape.padded, np.float32), PALM.shape, PALM.reach)
    distances(query.fine, np.zeros((1, BITS // 64), np.uint64))


def load_indexes(context: Context) -> None:
    with context.engine.connect() as connection:
        in_use = connection.execute(select(samples.c.gallery, samples.c.kind).distinct()).all()
    for gallery, kind in in_use:
        context.index(gallery, kind)
    catch_up(context)


def catch_up(context: Context) -> None:
    """Bring every index up to date, which also drops erased people from memory. Raises if the search cannot run."""
    indexes = dict(context.indexes)
    with context.engine.connect() as connection:
        revisions = dict(connection.execute(select(galleries.c.id, galleries.c.revision)).tuples().all())
    for (gallery, kind), index in indexes.items():
        if gallery in revisions:
            index.catch_up(revisions[gallery])
        elif context.indexes.pop((gallery, kind), None):
            index.codes.close()


class Readiness:
    """Whether this server can search yet, and how far it is with re-encoding."""

    def __init__(self) -> None:
        self.loaded = threading.Event()
        self.reencoded: float | None = None

    def require(self) -> None:
        if not self.loaded.is_set():
            raise Unavailable("The server is loading the galleries. Try again shortly.")


def _repeat(task: Callable[[], object], stopping: threading.Event, *, until: threading.Event) -> None:
    while not until.is_set():
        try:
            task()
        except (InterruptedError, OperationalError, Unavailable):
            pass  # requests report what is away, and the next round tries again
        except Exception:
            log.exception("Upkeep failed, and will be tried again")
        if until.is_set() or stopping.wait(CHORE_SECONDS):
            return


def keep_house(context: Context, readiness: Readiness, stopping: threading.Event) -> None:
    def load() -> None:
        load_indexes(context)
        readiness.loaded.set()

    _repeat(load, stopping, until=readiness.loaded)
    _repeat(lambda: do_chores(context), stopping, until=stopping)


def finish_upgrade(context: Context, readiness: Readiness, stopping: threading.Event) -> None:
    """Re-encode on one thread, beside the requests. Until it is done they encode the samples that they need."""
    done = threading.Event()

    def progress(share: float) -> None:
        readiness.reencoded = share
        if stopping.is_set():
            raise InterruptedError

    def attempt() -> None:
        if count := reencode(context, progress, threads=1):
            log.info("Re-encoded %d samples for a new model version", count)
        readiness.reencoded = None
        done.set()

    _repeat(attempt, stopping, until=done)


def do_chores(context: Context) -> None:
    _erase_expired(context)
    with context.engine.begin() as connection:
        throttle.forget_idle(connection)
        retire_unused_versions(context, connection)
    catch_up(context)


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
