"""Requests that carry files: admitting them, reading them, and working on them off the event loop."""

import io
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import IO, Any, TypeVar

import anyio
from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile
from starlette.types import Message

from handid import timing
from handid.api import json_bodies, metrics, problems
from handid.errors import InvalidRequest, Unavailable
from handid.limits import MAX_BODY_BYTES, MAX_LIGHTS

Fields = TypeVar("Fields", bound=BaseModel)
Answer = TypeVar("Answer")
BYTES_IN_FLIGHT = 3 * MAX_BODY_BYTES
BUSY = "The server is busy. Try again shortly."
REPEATABLE = {"method"}


class Intake:
    """A fixed number of threads behind a short queue. Past that, callers are told at once to come back."""

    def __init__(self, threads: int, queue: int, file_field: str) -> None:
        self._threads, self._places, self._file_field = anyio.CapacityLimiter(threads), threads + queue, file_field
        self._bytes = 0

    async def handle(
        self, request: Request, model: type[Fields], work: Callable[[Fields, list[IO[bytes]]], Answer]
    ) -> Answer:
        async with AsyncExitStack() as stack:
            request = stack.enter_context(self._admitted(request))
            media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
            if media_type in ("multipart/form-data", "application/x-www-form-urlencoded"):
                form = await stack.enter_async_context(request.form(max_files=MAX_LIGHTS, max_fields=30))
                body: bytes | list[tuple[str, Any]] = list(form.multi_items())
            elif media_type == "application/json":
                body = await self._json_body(request)
            else:
                raise InvalidRequest("Send the fields as multipart/form-data, or as application/json with base64.")

            def run() -> Answer:
                with timing.recording() as seconds:
                    try:
                        return work(*self._parsed(model, request.query_params.multi_items(), body))
                    finally:
                        for name, spent in seconds.items():
                            metrics.stage_seconds.labels(name).observe(spent)

            return await anyio.to_thread.run_sync(run, limiter=self._threads)

    @contextmanager
    def _admitted(self, request: Request) -> Iterator[Request]:
        """The request, with its body counted as it arrives: one sent in chunks does not say how large it is."""
        claimed = received = 0

        def claim(size: int) -> None:
            nonlocal claimed
            more = max(min(size, MAX_BODY_BYTES) - claimed, 0)
            if self._bytes + more > BYTES_IN_FLIGHT:
                raise Unavailable(BUSY)
            self._bytes, claimed = self._bytes + more, claimed + more

        async def counted() -> Message:
            nonlocal received
            message = await request.receive()
            received += len(message.get("body", b""))
            claim(received)
            return message

        if not self._places:
            raise Unavailable(BUSY)
        self._places -= 1
        try:
            claim(int(request.headers.get("content-length", 0)))
            with metrics.in_flight.track_inprogress():
                yield Request(request.scope, counted)
        finally:
            self._places, self._bytes = self._places + 1, self._bytes - claimed

    async def _json_body(self, request: Request) -> bytes:
        body = io.BytesIO()
        async for chunk in request.stream():
            body.write(chunk)
            if body.tell() > MAX_BODY_BYTES:
                raise InvalidRequest("Send a file of this size as multipart/form-data.")
        return body.getvalue()

    def _parsed(
        self, model: type[Fields], query: list[tuple[str, str]], body: bytes | list[tuple[str, Any]]
    ) -> tuple[Fields, list[IO[bytes]]]:
        fields, files = dict[str, Any](), list[IO[bytes]]()
        for name, value in [*query, *(json_bodies.items(body, self._file_field) if isinstance(body, bytes) else body)]:
            values = value if isinstance(value, list) else [value]
            if value in (None, "", b""):  # forms send the fields that were left empty
                continue
            if name == self._file_field:
                files += map(_as_file, values[: MAX_LIGHTS + 1])
            elif name in REPEATABLE:
                fields.setdefault(name, []).extend(values)
            elif name in fields:
                raise InvalidRequest(f"`{name[:40]}` was sent twice.")
            else:
                fields[name] = value
        try:
            return model.model_validate(fields), files
        except ValidationError as error:
            raise problems.invalid(error.errors()) from None


def _as_file(value: UploadFile | str | bytes) -> IO[bytes]:
    if isinstance(value, UploadFile):
        return value.file
    return json_bodies.decoded(value.encode(errors="replace") if isinstance(value, str) else value)


def described(model: type[BaseModel], file_field: str, *, required: bool = True) -> dict[str, Any]:
    """The OpenAPI request body of a route that `Intake` reads."""
    schema = model.model_json_schema()

    def with_file(file: dict[str, Any]) -> dict[str, Any]:
        names = [*schema.get("required", []), *[file_field] * required]
        return {"schema": {**schema, "properties": {file_field: file, **schema["properties"]}, "required": names}}

    encoded = {"type": "string", "contentEncoding": "base64"}
    content = {
        "multipart/form-data": with_file({"type": "array", "items": {"type": "string", "format": "binary"}}),
        "application/json": with_file({"anyOf": [encoded, {"type": "array", "items": encoded}]}),
    }
    return {"requestBody": {"required": True, "content": content}}
