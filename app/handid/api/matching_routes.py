"""The routes that take images."""

from collections.abc import Callable
from typing import IO, Annotated, Any, TypeVar

from fastapi import APIRouter, Header, Request

from handid.api import requests, responses
from handid.api.dependencies import AnyKey, EnrollKey, Service
from handid.api.uploads import described
from handid.capture.sample import Sample
from handid.errors import InvalidRequest
from handid.service import enrolment, pictures, recognition

router = APIRouter(tags=["Matching"])
Fields = TypeVar("Fields", bound=requests.ImageFields)


async def _answer(request: Request, model: type[Fields], use_case: Callable[..., dict[str, Any]]) -> dict[str, Any]:
    def work(fields: Fields, files: list[IO[bytes]]) -> dict[str, Any]:
        if not files:
            raise InvalidRequest("`image`: Field required.")
        sample = Sample([file.read() for file in files], fields.lights, fields.surface)
        return use_case(sample=sample, **fields.model_dump(exclude={"lights", "surface"}))

    answer: dict[str, Any] = await request.app.state.images.handle(request, model, work)
    if "match" in answer:
        request.state.outcome = "match" if answer["match"] else "no_match"
    return answer


@router.post(
    "/enroll",
    status_code=201,
    response_model=responses.Enrolled,
    openapi_extra=described(requests.EnrollFields, "image"),
)
async def enroll(
    request: Request,
    context: Service,
    caller: EnrollKey,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> Any:
    """Store one or more images of a person's hand: all of them, or none."""
    request.app.state.readiness.require()

    def use_case(**fields: Any) -> dict[str, Any]:
        return enrolment.enroll(context, caller, enrolment.Enrolment(**fields, idempotency_key=idempotency_key or None))

    return await _answer(request, requests.EnrollFields, use_case)


@router.post("/verify", response_model=responses.Verdict, openapi_extra=described(requests.VerifyFields, "image"))
async def verify(request: Request, context: Service, caller: AnyKey) -> Any:
    """Is this the person they say they are?"""
    return await _answer(request, requests.VerifyFields, lambda **fields: recognition.verify(context, caller, **fields))


@router.post(
    "/identify", response_model=responses.Identified, openapi_extra=described(requests.IdentifyFields, "image")
)
async def identify(request: Request, context: Service, caller: AnyKey) -> Any:
    """Who is this, if anyone in the gallery?"""
    request.app.state.readiness.require()
    return await _answer(
        request, requests.IdentifyFields, lambda **fields: recognition.identify(context, caller, **fields)
    )


@router.post("/inspect", response_model=responses.Inspection, openapi_extra=described(requests.InspectFields, "image"))
async def inspect(request: Request, context: Service, caller: AnyKey) -> Any:
    """The regions found in an image, its quality and advice. Stores nothing."""
    return await _answer(
        request, requests.InspectFields, lambda **fields: pictures.inspect(context.recogniser, **fields)
    )
