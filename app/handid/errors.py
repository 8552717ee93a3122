"""One exception tree. Each class is an error code of the HTTP API."""

from typing import Any


class HandidError(Exception):
    """Something that a person can put right. `detail` tells them how; `fields` go into the response beside it."""

    status = 500
    code = "internal_error"

    def __init__(self, detail: str, **fields: object) -> None:
        super().__init__(detail)
        self.detail = detail
        self.fields = fields


class SetupError(HandidError):
    """The service or a command cannot start as configured."""


class Tampered(HandidError):
    code = "damaged_data"


class InvalidRequest(HandidError):
    status, code = 422, "invalid_request"


class Unauthenticated(HandidError):
    status, code = 401, "unauthenticated"


class Forbidden(HandidError):
    status, code = 403, "forbidden"


class NotFound(HandidError):
    status, code = 404, "not_found"


class SubjectNotFound(NotFound):
    code = "subject_not_found"


class SampleNotFound(NotFound):
    code = "sample_not_found"


class GalleryNotFound(NotFound):
    code = "gallery_not_found"


class Conflict(HandidError):
    status, code = 409, "conflict"


class DuplicateSubject(Conflict):
    code = "duplicate_subject"


class DifferentHand(Conflict):
    code = "different_hand"


class Throttled(HandidError):
    status, code = 429, "throttled"


class Unavailable(HandidError):
    status, code = 503, "unavailable"


class ImageRefused(HandidError):
    """No template can be made from this image."""

    status, code = 422, "image_refused"


class TooLarge(ImageRefused):
    status, code = 413, "too_large"


class UnreadableImage(ImageRefused):
    status, code = 415, "unreadable_image"


class NoHand(ImageRefused):
    code = "no_hand"


class MultipleHands(ImageRefused):
    code = "multiple_hands"


class WrongSide(ImageRefused):
    code = "wrong_side"


class LowQuality(ImageRefused):
    code = "low_quality"


def from_problem(problem: dict[str, Any]) -> HandidError:
    """The exception for an error answer of the API."""
    classes = (value for value in globals().values() if isinstance(value, type) and issubclass(value, HandidError))
    known = next((candidate for candidate in classes if candidate.code == problem["code"]), HandidError)
    error = known(
        problem["detail"],
        **{name: problem[name] for name in problem.keys() - {"type", "title", "status", "code", "detail"}},
    )
    error.status, error.code = problem["status"], problem["code"]
    return error
