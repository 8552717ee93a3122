"""A client for a running service. It needs only httpx."""

import asyncio
import itertools
import json
import os
import random
import time
import uuid
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypedDict, TypeVar, Unpack
from urllib.parse import quote

import httpx

from handid import errors
from handid.answers import Enrolled, Identified, Image, Inspection, Subject, Verdict, image_bytes
from handid.names import DEFAULT_GALLERY, Kind, Surface

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
DEFAULT_URL = "http://127.0.0.1:8000"
LONGEST_WAIT = 30


class ImageOptions(TypedDict, total=False):
    kind: Kind
    lights: list[list[float]] | None
    surface: Surface | None


class GalleryOptions(ImageOptions, total=False):
    gallery: str


@dataclass(frozen=True)
class _Call(Generic[Result]):
    method: str
    path: str
    request: dict[str, Any]
    parse: Callable[[Any], Result]

    def pause_before_retry(self, attempt: int, outcome: httpx.Response | httpx.TransportError) -> float | None:
        """Enrolments carry an Idempotency-Key and matching stores nothing, so only a deletion is unsafe to repeat."""
        backoff = min(0.25 * 2**attempt, LONGEST_WAIT) * random.uniform(1, 1.5)
        if isinstance(outcome, httpx.TransportError):
            return backoff if self.method != "DELETE" or isinstance(outcome, httpx.ConnectError) else None
        if outcome.status_code == 503 or (outcome.status_code in (502, 504) and self.method != "DELETE"):
            asked = outcome.headers.get("retry-after", "")
            return min(max(backoff, int(asked) if asked.isdecimal() else 0), LONGEST_WAIT)
        return None

    def result(self, outcome: httpx.Response | httpx.TransportError) -> Result:
        if isinstance(outcome, httpx.TransportError):
            raise errors.Unavailable(
                f"The service cannot be reached ({outcome}). Is `handid serve` running?"
            ) from outcome
        media_type = outcome.headers.get("content-type", "")
        if outcome.status_code == 204 or (outcome.is_success and "json" in media_type):
            return self.parse(outcome.json() if outcome.content else None)
        if "problem+json" in media_type:
            raise errors.from_problem(outcome.json())
        raise errors.Unavailable(f"The answer ({outcome.status_code}) is not from handid. Check the URL.")


def _upload(
    path: str, images: tuple[Image, ...], fields: dict[str, Any], parse: Callable[[Any], Result], **more: Any
) -> _Call[Result]:
    data = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in fields.items()
        if value is not None
    }
    return _Call(
        "POST", path, {"data": data, "files": [("image", ("image", image_bytes(one))) for one in images], **more}, parse
    )


def _enroll(
    subject_id: str,
    *images: Image,
    metadata: dict[str, Any] | None = None,
    new_hand: bool = False,
    allow_duplicate: bool = False,
    idempotency_key: str | None = None,
    **options: Unpack[GalleryOptions],
) -> _Call[Enrolled]:
    """Store one or more images of a person's hand: all of them, or none."""
    fields = {"subject_id": subject_id, "metadata": metadata, "new_hand": new_hand, "allow_duplicate": allow_duplicate}
    headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
    return _upload("/enroll", images, {**fields, **options}, Enrolled.of, headers=headers)


def _verify(
    subject_id: str, *images: Image, far: float | None = None, **options: Unpack[GalleryOptions]
) -> _Call[Verdict]:
    """Is this that person? The answer is true only for a match."""
    return _upload("/verify", images, {"subject_id": subject_id, "far": far, **options}, Verdict.of)


def _identify(
    *images: Image, top_k: int = 5, fpir: float | None = None, **options: Unpack[GalleryOptions]
) -> _Call[Identified]:
    """Who is this? The answer is true only for a match."""
    return _upload("/identify", images, {"top_k": top_k, "fpir": fpir, **options}, Identified.of)


def _inspect(*images: Image, **options: Unpack[ImageOptions]) -> _Call[Inspection]:
    """The regions found in an image, its quality and advice."""
    return _upload("/inspect", images, {**options}, Inspection.of)


def _subjects(
    *, gallery: str = DEFAULT_GALLERY, search: str = "", after: str = "", limit: int = 100
) -> _Call[list[Subject]]:
    """A page of subjects in order of id. Pass the last id as `after` for the next."""
    params = {"gallery": gallery, "search": search, "after": after, "limit": limit}
    return _Call("GET", "/subjects", {"params": params}, lambda page: [Subject.of(one) for one in page["subjects"]])


def _subject(subject_id: str, *, gallery: str = DEFAULT_GALLERY) -> _Call[Subject]:
    return _Call("GET", f"/subjects/{quote(subject_id, safe='')}", {"params": {"gallery": gallery}}, Subject.of)


def _delete(subject_id: str, *, sample_id: str | None = None, gallery: str = DEFAULT_GALLERY) -> _Call[None]:
    """Erase a subject, or one of their samples."""
    sample = "" if sample_id is None else f"/samples/{uuid.UUID(sample_id)}"
    return _Call(
        "DELETE", f"/subjects/{quote(subject_id, safe='')}{sample}", {"params": {"gallery": gallery}}, lambda _: None
    )


def _connection(url: str | None, key: str | None, options: dict[str, Any]) -> dict[str, Any]:
    key = key or os.environ.get("HANDID_API_KEY")
    if not key:
        raise errors.Unauthenticated("No key was given. Set HANDID_API_KEY.")
    url = url or os.environ.get("HANDID_URL") or DEFAULT_URL
    return {"timeout": 60, **options, "base_url": url, "headers": {"Authorization": f"Bearer {key.strip()}"}}


def _blocking(build: Callable[Arguments, _Call[Result]]) -> Callable[Concatenate["Client", Arguments], Result]:
    @wraps(build)
    def method(client: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        call = build(*args, **kwargs)
        for attempt in itertools.count():
            try:
                outcome: httpx.Response | httpx.TransportError = client.http.request(
                    call.method, call.path, **call.request
                )
            except httpx.TransportError as error:
                outcome = error
            if attempt >= client.retries or (pause := call.pause_before_retry(attempt, outcome)) is None:
                break
            time.sleep(pause)
        return call.result(outcome)

    return method


def _awaitable(
    build: Callable[Arguments, _Call[Result]],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    @wraps(build)
    async def method(client: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        call = await asyncio.to_thread(build, *args, **kwargs)  # it may read files
        for attempt in itertools.count():
            try:
                outcome: httpx.Response | httpx.TransportError = await client.http.request(
                    call.method, call.path, **call.request
                )
            except httpx.TransportError as error:
                outcome = error
            if attempt >= client.retries or (pause := call.pause_before_retry(attempt, outcome)) is None:
                break
            await asyncio.sleep(pause)
        return call.result(outcome)

    return method


class Client:
    """`url` and `key` default to HANDID_URL and HANDID_API_KEY. Other options go to httpx."""

    def __init__(self, url: str | None = None, key: str | None = None, *, retries: int = 3, **options: Any) -> None:
        self.http, self.retries = httpx.Client(**_connection(url, key, options)), retries

    enroll, verify, identify, inspect = (
        _blocking(_enroll),
        _blocking(_verify),
        _blocking(_identify),
        _blocking(_inspect),
    )
    subjects, subject, delete = _blocking(_subjects), _blocking(_subject), _blocking(_delete)

    def close(self) -> None:
        self.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """The same calls as `Client`, to be awaited."""

    def __init__(self, url: str | None = None, key: str | None = None, *, retries: int = 3, **options: Any) -> None:
        self.http, self.retries = httpx.AsyncClient(**_connection(url, key, options)), retries

    enroll, verify, identify, inspect = (
        _awaitable(_enroll),
        _awaitable(_verify),
        _awaitable(_identify),
        _awaitable(_inspect),
    )
    subjects, subject, delete = _awaitable(_subjects), _awaitable(_subject), _awaitable(_delete)

    async def close(self) -> None:
        await self.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
