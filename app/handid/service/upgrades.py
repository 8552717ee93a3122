"""Moves stored samples to a new model version, and drops the templates of versions that nobody uses."""

import logging
import random
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta
from uuid import UUID

from sqlalchemy import Connection, delete, func
from sqlalchemy.dialects.postgresql import insert

from handid.errors import Tampered
from handid.gallery.store import SampleStore
from handid.gallery.tables import model_versions, templates
from handid.parallel import on_all_cores
from handid.service.context import Context

log = logging.getLogger(__name__)
UNUSED_VERSION_AGE = timedelta(days=7)  # long enough to roll an upgrade back without re-encoding
REPORTED_EVERY = 20


def reencode(context: Context, progress: Callable[[float], None], *, threads: int) -> int:
    """Give every sample a template of our model version. Each is committed alone, so it resumes where it stopped."""
    with context.engine.begin() as connection:
        _note_versions_in_use(context, connection)
    with context.engine.connect() as connection:
        outdated = [
            (store, sample) for store in context.stores.values() for sample in connection.scalars(store.outdated())
        ]
    random.shuffle(outdated)  # so that replicas share the work

    def one(work: tuple[SampleStore, UUID]) -> None:
        try:
            with context.engine.begin() as connection:
                work[0].reencode(connection, work[1])
        except Tampered:
            log.error("Sample %s fails its integrity check and cannot be re-encoded", work[1])

    with closing(on_all_cores(one, outdated, threads)) as finished:
        for done in range(len(outdated)):
            if done % REPORTED_EVERY == 0:
                progress(done / len(outdated))
            next(finished)
    return len(outdated)


def retire_unused_versions(context: Context, connection: Connection) -> None:
    _note_versions_in_use(context, connection)
    unused = delete(model_versions).where(model_versions.c.last_used < func.now() - UNUSED_VERSION_AGE)
    if retired := connection.scalars(unused.returning(model_versions.c.model_version)).all():
        connection.execute(delete(templates).where(templates.c.model_version.in_(retired)))


def _note_versions_in_use(context: Context, connection: Connection) -> None:
    versions = sorted(store.matcher.model_version for store in context.stores.values())
    noted = insert(model_versions).values([{"model_version": version} for version in versions])
    stale = model_versions.c.last_used < func.now() - timedelta(hours=1)
    connection.execute(
        noted.on_conflict_do_update(index_elements=["model_version"], set_={"last_used": func.now()}, where=stale)
    )
