"""Who is asking, what they may touch, and the record of what they did."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from sqlalchemy import Connection, insert, select

from handid.errors import Forbidden, HandidError, Throttled
from handid.gallery.tables import audit
from handid.names import Role
from handid.service.context import Context

RANK: dict[Role, int] = {"match": 0, "enroll": 1, "admin": 2}


@dataclass(frozen=True)
class Caller:
    key_id: UUID | None
    name: str
    role: Role
    galleries: list[str] | None = None  # None is all of them
    request_id: str | None = None

    def has(self, role: Role) -> bool:
        return RANK[self.role] >= RANK[role]


OPERATOR = Caller(None, "command line", "admin")


@dataclass
class Event:
    """A line of the audit log. It never holds an image, a score or a key."""

    key_id: UUID | None
    key_name: str
    request_id: str | None
    action: str
    gallery: str | None
    subject_id: str | None
    target: str | None

    def record(self, connection: Connection, outcome: str = "ok") -> None:
        """Call it in the transaction that does the deed, so that neither lasts without the other."""
        connection.execute(insert(audit), {**vars(self), "outcome": outcome})


@contextmanager
def audited(
    context: Context,
    caller: Caller,
    action: str,
    *,
    gallery: str | None = None,
    subject_id: str | None = None,
    target: object = None,
) -> Iterator[Event]:
    """Check that the caller may use the gallery, and record any refusal."""
    event = Event(
        caller.key_id,
        caller.name,
        caller.request_id,
        action,
        gallery,
        subject_id,
        None if target is None else str(target),
    )
    try:
        if gallery and caller.galleries is not None and gallery not in caller.galleries:
            raise Forbidden("This key may not use that gallery.")
        yield event
    except HandidError as error:
        if not isinstance(error, Throttled):  # or a flood would fill the disk
            with context.engine.begin() as connection:
                event.record(connection, error.code)
        raise


def refuse(context: Context, caller: Caller, action: str, needed: Role) -> None:
    with audited(context, caller, action):
        raise Forbidden(f"This needs a key with the role {needed}; yours has {caller.role}.")


def read_audit(context: Context, *, before: int | None, limit: int, **equal: str | None) -> dict[str, Any]:
    query = select(audit).filter_by(**{name: value for name, value in equal.items() if value is not None})
    if before is not None:
        query = query.where(audit.c.id < before)
    with context.engine.connect() as connection:
        rows = connection.execute(query.order_by(audit.c.id.desc()).limit(limit + 1)).mappings().all()
    return {"events": rows[:limit], "next": rows[limit - 1]["id"] if len(rows) > limit else None}
