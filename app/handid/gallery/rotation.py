"""Moves everything that is encrypted to the newest key, while servers keep running."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Column, Engine, delete, func, select, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from handid.gallery.database import take_turns
from handid.gallery.store import PLACE, REGIONS, template_place
from handid.gallery.tables import AnyRow, AnySelect, encryption_keys, job_files, samples, subjects, templates
from handid.gallery.vault import FINGERPRINT_BYTES, Vault, sample_place

BATCH = 100
Place = Callable[[AnyRow], bytes]


def _of_template(column: Column[Any]) -> Place:
    return lambda row: template_place(sample_place(*row[:4]), column, row.model_version)


_TEMPLATES = select(*PLACE, templates.c.model_version).select_from(templates.join(samples).join(subjects))
SEALED: list[tuple[Column[Any], AnySelect, Place]] = [
    (samples.c.regions, select(*PLACE).join(subjects), lambda row: sample_place(*row[:4]) + REGIONS),
    (templates.c.template, _TEMPLATES, _of_template(templates.c.template)),
    (templates.c.index_code, _TEMPLATES, _of_template(templates.c.index_code)),
    (job_files.c.content, select(job_files.c.id), lambda row: row.id.bytes),
]


def rotate(engine: Engine, vault: Vault) -> int:
    """Gives how many values were encrypted again. If it is interrupted, both keys stay in use until it is rerun."""
    newest, count = vault.newest(), 0
    with engine.begin() as connection:
        take_turns(connection, "encryption")
        connection.execute(insert(encryption_keys).values(fingerprint=newest, active=True).on_conflict_do_nothing())
        connection.execute(update(encryption_keys).values(active=encryption_keys.c.fingerprint == newest))
    for column, query, place in SEALED:
        count += _reseal(engine, vault, newest, column, query, place)
    with engine.begin() as connection:
        take_turns(connection, "encryption")
        if vault.sealing_key(connection) == newest:  # or a later rotation has begun, and will tidy up
            connection.execute(delete(encryption_keys).where(~encryption_keys.c.active))
    return count


def _reseal(engine: Engine, vault: Vault, newest: bytes, column: Column[Any], query: AnySelect, place: Place) -> int:
    key, count = list(column.table.primary_key), 0
    query = query.add_columns(*(part.label(f"key{number}") for number, part in enumerate(key)), column.label("sealed"))
    page = query = query.where(func.substr(column, 1, FINGERPRINT_BYTES) != newest).order_by(*key).limit(BATCH)
    while True:
        with engine.connect() as connection:
            rows = connection.execute(page).all()
        if not rows:
            return count
        for row in rows:
            identity = tuple(row[-1 - len(key) : -1])
            # One row to a transaction, so that this never holds a lock that a deletion is waiting for.
            with engine.begin() as connection:
                resealed = vault.seal(vault.sealing_key(connection), vault.open(row.sealed, place(row)), place(row))
                connection.execute(update(column.table).where(tuple_(*key) == identity).values({column.name: resealed}))
        count, page = count + len(rows), query.where(tuple_(*key) > identity)
