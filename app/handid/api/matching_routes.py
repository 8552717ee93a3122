"""The routes that take images."""

from collections.abc import Callable
from functools import partial
from typing import IO, Annotated, Any, TypeVar

from fastapi import APIRouter, Header, Request

from handid.api import requests, responses
from handid.api.dependencies import AnyKey, EnrollKey
from handid.api.uploads import described
from handid.capture.sample import Sample
from handid.errors import InvalidRequest
from handid.service import enrolment, pictures, recognition
from handid.service.callers import Caller
from handid.service.context import Context

router = APIRouter(tags=["Matching"])
Fields = TypeVar("Fields", bound=requests.ImageFields)


async def _answer(
    request: Request, model: type[Fields], use_case: Callable[..., dict[str, Any]], **given: Any
) -> dict[str, Any]:
    def work(fields: Fields, files: list[IO[bytes]]) -> Any:
        if not files:
            raise InvalidRequest("`image`: Field required.")
        sample = Sample([file.read() for file in files], fields.lights, fields.surface)
        task = partial(use_case, sample=sample, **given, **fields.model_dump(exclude={"lights", "surface"}))
        return request.app.state.processes.run(request.app.state.context, task)

    answer: dict[str, Any] = await request.app.state.images.handle(request, model, work)
    if "match" in answer:
        request.state.outcome = "match" if answer["match"] else "no_match"
    return answer


def _enroll(context: Context, caller: Caller, **fields: Any) -> dict[str, Any]:
    return enrolment.enroll(context, caller, enrolment.Enrolment(**fields))


@router.post(
    "/enroll",
    status_code=201,
    response_model=responses.Enrolled,
    openapi_extra=described(requests.EnrollFields, "image"),
)
async def enroll(
    request: Request,
    caller: EnrollKey,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> Any:
    """Store one or more images of a person's hand: all of them, or none."""
    request.app.state.readiness.require()
    return await _answer(
        request, requests.EnrollFields, _enroll, caller=caller, idempotency_key=idempotency_key or None
    )


@router.post("/verify", response_model=responses.Verdict, openapi_extra=described(requests.VerifyFields, "image"))
async def verify(request: Request, caller: AnyKey) -> Any:
    """Is this the person they say they are?"""
    return await _answer(request, requests.VerifyFields, recognition.verify, caller=caller)


@router.post(
    "/identify", response_model=responses.Identified, openapi_extra=described(requests.IdentifyFields, "image")
)
async def identify(request: Request, caller: AnyKey) -> Any:
    """Who is this, if anyone in the gallery?"""
    request.app.state.readiness.require()
    return await _answer(request, requests.IdentifyFields, recognition.identify, caller=caller)


@router.post("/inspect", response_model=responses.Inspection, openapi_extra=described(requests.InspectFields, "image"))
async def inspect(request: Request, caller: AnyKey) -> Any:
    """The regions found in an image, its quality and advice. Stores nothing."""
    return await _answer(request, requests.InspectFields, pictures.inspect)
