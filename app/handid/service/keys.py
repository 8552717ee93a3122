"""API keys. Only their hashes are stored."""

import hashlib
import secrets
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import Connection, bindparam, func, insert, select, update

from handid import private_files
from handid.errors import Conflict, InvalidRequest, NotFound, SetupError, Unauthenticated
from handid.gallery.database import take_turns
from handid.gallery.tables import api_keys
from handid.names import Role
from handid.service.callers import Caller, audited
from handid.service.context import Context, find_gallery

SHOWN = [column for column in api_keys.c if column.name != "digest"]
LIVE = api_keys.c.revoked_at.is_(None)
LIVE_KEY = select(api_keys).where(api_keys.c.digest == bindparam("digest"), LIVE)
FROM_ENVIRONMENT = "HANDID_ADMIN_KEY"


def _digest(secret: str) -> bytes:
    # Our keys are 256 random bits, which no guessing reaches, so a slow hash would only slow each request.
    return hashlib.sha256(secret.encode()).digest()


def _new_secret() -> str:
    return f"hid_{secrets.token_urlsafe(32)}"


def _store(connection: Connection, secret: str, **columns: Any) -> dict[str, Any]:
    stored = insert(api_keys).values(id=uuid4(), digest=_digest(secret), **columns).returning(*SHOWN)
    return dict(connection.execute(stored).mappings().one())


def admin_key_file(data_dir: Path) -> Path:
    return data_dir / "admin.key"


def ensure_admin_key(context: Context) -> str | None:
    """Make sure that there is a way in. Gives the key if it had to make one."""
    given = context.settings.admin_key
    with context.engine.begin() as connection:
        take_turns(connection, "keys")
        if given:
            secret = given.get_secret_value().strip()
            if not (secret and secret.isascii() and secret.isprintable()):
                raise SetupError("HANDID_ADMIN_KEY must be printable ASCII, since it travels in a header.")
            replaced = api_keys.c.name == FROM_ENVIRONMENT, api_keys.c.digest != _digest(secret), LIVE
            connection.execute(update(api_keys).where(*replaced).values(revoked_at=func.now()))
            known = connection.execute(
                select(api_keys.c.revoked_at).where(api_keys.c.digest == _digest(secret))
            ).first()
            if known is None:
                _store(connection, secret, name=FROM_ENVIRONMENT, role="admin")
            elif known.revoked_at:
                raise SetupError("HANDID_ADMIN_KEY was revoked or replaced. Set a new one, or unset it.")
        elif connection.execute(select(api_keys.c.id).where(api_keys.c.role == "admin", LIVE)).first() is None:
            secret = _new_secret()
            private_files.write_text(admin_key_file(context.settings.data_dir), secret + "\n")
            _store(connection, secret, name="first admin", role="admin")
            return secret
    return None


def authenticate(context: Context, secret: str, request_id: str) -> Caller:
    with context.autocommit.connect() as connection:
        key = connection.execute(LIVE_KEY, {"digest": _digest(secret)}).first()
    if key is None:
        raise Unauthenticated("The key is unknown or revoked. Ask an admin for one.")
    return Caller(key.id, key.name, key.role, key.galleries, request_id)


def create_key(
    context: Context, caller: Caller, *, name: str, role: Role, galleries: list[str] | None
) -> dict[str, Any]:
    with audited(context, caller, "create_key") as event, context.engine.begin() as connection:
        if role == "admin" and galleries is not None:
            raise InvalidRequest("An admin key can make any other key, so it cannot be limited to galleries.")
        for gallery in galleries or []:
            find_gallery(connection, gallery)
        secret = _new_secret()
        key = _store(connection, secret, name=name or role, role=role, galleries=galleries)
        event.target = str(key["id"])
        event.record(connection)
    return {**key, "key": secret}


def list_keys(context: Context) -> list[dict[str, Any]]:
    with context.engine.connect() as connection:
        return [dict(key) for key in connection.execute(select(*SHOWN).order_by(api_keys.c.created_at)).mappings()]


def revoke_key(context: Context, caller: Caller, key_id: UUID) -> None:
    with audited(context, caller, "revoke_key", target=key_id) as event, context.engine.begin() as connection:
        take_turns(connection, "keys")
        if not connection.execute(
            update(api_keys).where(api_keys.c.id == key_id, LIVE).values(revoked_at=func.now())
        ).rowcount:
            raise NotFound("There is no such key, or it is revoked already.")
        if connection.execute(select(api_keys.c.id).where(api_keys.c.role == "admin", LIVE)).first() is None:
            raise Conflict("This is the last admin key. Make another first.")
        event.record(connection)
