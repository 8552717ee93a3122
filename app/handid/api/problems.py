"""Every error as application/problem+json (RFC 9457)."""

import errno
import logging
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse

from handid.errors import HandidError, InvalidRequest, Unavailable

log = logging.getLogger(__name__)
MEDIA_TYPE = "application/problem+json"
DATABASE_AWAY = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)


def invalid(faults: Sequence[Any]) -> InvalidRequest:
    """Names the fields at fault but never repeats their values, which may be images."""
    described = []
    for fault in faults[:5]:
        field = next((part for part in fault["loc"] if part not in ("body", "query", "path", "header")), "body")
        reason = "is not a field of this route" if fault["type"] == "extra_forbidden" else fault["msg"]
        described.append(
            f"`{str(field)[:40].encode(errors='replace').decode()}`: {reason.removeprefix('Value error, ')}."
        )
    return InvalidRequest(" ".join(described))


def settled(error: Exception) -> HandidError:
    """What to tell the caller, cut loose from the frames that it passed through."""
    ours = _as_ours(error)
    # These hold the request's body and pixels in a reference cycle, which the collector is slow to find.
    for caught in (error, ours):
        caught.__traceback__ = caught.__context__ = caught.__cause__ = None
    return ours


def _as_ours(error: Exception) -> HandidError:
    if isinstance(error, HandidError):
        return error
    if isinstance(error, RequestValidationError):
        return invalid(error.errors())
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, HandidError):
            return error.__cause__
        if error.status_code == 400:
            return InvalidRequest(f"The request body cannot be read: {error.detail}")
        ours = HandidError(f"{error.detail}. /docs lists the routes.", allow=(error.headers or {}).get("Allow"))
        ours.status, ours.code = error.status_code, HTTPStatus(error.status_code).name.lower()
        return ours
    if isinstance(error, ClientDisconnect):
        return InvalidRequest("The request was cut off.")
    if isinstance(error, MemoryError):
        return Unavailable("The server is short of memory. Try again shortly, or send a smaller image.")
    if isinstance(error, DATABASE_AWAY) or (isinstance(error, OSError) and error.errno == errno.ENOSPC):
        log.warning("Storage is unavailable: %s", type(getattr(error, "orig", error)).__name__)
        return Unavailable("The database is unavailable or the disk is full. Try again shortly.")
    log.error("A request failed", exc_info=error)
    return HandidError("Something went wrong on our side. The server's log has more under this request's id.")


def response(error: HandidError) -> JSONResponse:
    headers = {}
    if error.status in (429, 503):
        headers["Retry-After"] = str(error.fields.get("retry_after", 1))
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if error.status == 405:
        headers["Allow"] = str(error.fields["allow"])
    body = {"type": "about:blank", "title": HTTPStatus(error.status).phrase, "status": error.status}
    return JSONResponse(
        {**body, "code": error.code, "detail": error.detail, **error.fields}, error.status, headers, MEDIA_TYPE
    )
