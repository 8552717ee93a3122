"""What every request passes first: an id, its key, and the limit on its size. No body is read before these."""

import logging
import re
import time
import uuid
from urllib.parse import quote

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from handid import logs
from handid.api import metrics, problems
from handid.errors import InvalidRequest, TooLarge, Unauthenticated
from handid.limits import MAX_ARCHIVE_BYTES, MAX_BODY_BYTES, MAX_PLAIN_BODY_BYTES
from handid.service import keys
from handid.service.context import Context

log = logging.getLogger("handid.requests")
PUBLIC = re.compile(r"/(|health|health/live|docs|openapi\.json|favicon\.ico|(console|swagger)/[\w.-]+)")
BODY_LIMITS = {
    **dict.fromkeys(["/enroll", "/verify", "/identify", "/inspect"], MAX_BODY_BYTES),
    "/admin/benchmarks": MAX_ARCHIVE_BYTES,
}
STALLED_SECONDS = 30
SAFE_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
}


class Gate:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, state, start, status = Headers(scope=scope), scope.setdefault("state", {}), time.perf_counter(), 0
        given_id = headers.get("x-request-id", "")
        request_id = given_id if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", given_id) else uuid.uuid4().hex
        logs.request_id.set(request_id)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                for name, value in {**SAFE_HEADERS, "X-Request-ID": request_id}.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        try:
            if not PUBLIC.fullmatch(scope["path"]):
                state["caller"] = await run_in_threadpool(
                    keys.authenticate, self._context, _bearer(headers), request_id
                )
            if scope["path"].startswith("/subjects/"):
                # Routed still escaped, so that an id may hold a slash.
                scope["path"] = quote(scope["raw_path"], safe="/%")
            await self._app(
                scope,
                _limited(receive, headers, BODY_LIMITS.get(scope["path"], MAX_PLAIN_BODY_BYTES)),
                send_with_headers,
            )
        except Exception as error:
            ours = problems.settled(error)
            state["outcome"] = ours.code
            if not status:
                await problems.response(ours)(scope, receive, send_with_headers)
        _report(scope, status, time.perf_counter() - start)
        return None


def _bearer(headers: Headers) -> str:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthenticated("Send a key in the header `Authorization: Bearer KEY`.")
    return secret.strip()


def _limited(receive: Receive, headers: Headers, limit: int) -> Receive:
    too_large, received = TooLarge(f"The request is larger than this route's limit of {limit:,} bytes."), 0
    if int(headers.get("content-length", 0)) > limit:
        raise too_large

    async def counted() -> Message:
        nonlocal received
        with anyio.move_on_after(STALLED_SECONDS):
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise too_large
            return message
        raise InvalidRequest(f"The upload stalled for {STALLED_SECONDS} s.")

    return counted


def _report(scope: Scope, status: int, seconds: float) -> None:
    # The route's pattern, not its path: a path may name a person.
    route = f"{scope['method']} {scope['route'].path}" if "route" in scope and status != 405 else "other"
    outcome = scope["state"].get("outcome", str(status))
    metrics.requests.labels(route, outcome).inc()
    metrics.request_seconds.labels(route).observe(seconds)
    level = logging.DEBUG if PUBLIC.fullmatch(scope["path"]) else logging.INFO
    log.log(
        level,
        "%s %s",
        route,
        outcome,
        extra={"fields": {"route": route, "status": status, "outcome": outcome, "ms": round(1000 * seconds, 1)}},
    )
