"""Galleries: separate sets of people, each with its own error rates and retention period."""

from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from handid.errors import Conflict
from handid.gallery.store import advance
from handid.gallery.tables import galleries, subjects
from handid.names import DEFAULT_GALLERY
from handid.service.callers import Caller, audited
from handid.service.context import Context, find_gallery

WITH_SIZES = select(
    galleries, select(func.count()).where(subjects.c.gallery == galleries.c.id).scalar_subquery().label("subjects")
)


def _described(connection: Connection, name: str) -> dict[str, Any]:
    return dict(
        connection.execute(WITH_SIZES.where(galleries.c.id == find_gallery(connection, name).id)).mappings().one()
    )


def list_galleries(context: Context) -> list[dict[str, Any]]:
    with context.engine.connect() as connection:
        return [dict(row) for row in connection.execute(WITH_SIZES.order_by(galleries.c.name)).mappings()]


def get_gallery(context: Context, name: str) -> dict[str, Any]:
    with context.engine.connect() as connection:
        return _described(connection, name)


def create_gallery(context: Context, caller: Caller, name: str, rules: dict[str, Any]) -> dict[str, Any]:
    with audited(context, caller, "create_gallery", gallery=name) as event, context.engine.begin() as connection:
        created = insert(galleries).values(id=uuid4(), name=name, **rules).on_conflict_do_nothing()
        if connection.scalar(created.returning(galleries.c.id)) is None:
            raise Conflict("A gallery has this name already.")
        event.record(connection)
        return _described(connection, name)


def change_gallery(context: Context, caller: Caller, name: str, rules: dict[str, Any]) -> dict[str, Any]:
    with (
        audited(context, caller, "change_gallery", gallery=name, target=rules) as event,
        context.engine.begin() as connection,
    ):
        connection.execute(
            update(galleries).where(galleries.c.id == find_gallery(connection, name).id).values(name=name, **rules)
        )
        event.record(connection)
        return _described(connection, name)


def delete_gallery(context: Context, caller: Caller, name: str, *, erase_subjects: bool) -> None:
    with audited(context, caller, "delete_gallery", gallery=name) as event, context.engine.begin() as connection:
        if name == DEFAULT_GALLERY:
            raise Conflict("The default gallery always exists.")
        gallery = find_gallery(connection, name)
        advance(connection, gallery.id, 0)
        if not erase_subjects and (count := _described(connection, name)["subjects"]):
            raise Conflict(f"The gallery holds {count} subjects. Add ?erase_subjects=true to erase them with it.")
        connection.execute(delete(galleries).where(galleries.c.id == gallery.id))
        event.record(connection)
