"""JSON bodies whose files come as base64, read in memory that stays in step with their size."""

import base64
import codecs
import io
from functools import cache
from typing import IO, Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from handid.errors import InvalidRequest, TooLarge, UnreadableImage

MOST_VALUES = 20_000  # parsed, each takes far more memory than its text
SMALL_BODY = 8 << 20
NOT_A_FILE = "A file is a multipart part, or a base64 string."


@cache
def _model(file_field: str, extra: Literal["allow", "ignore"]) -> type[BaseModel]:
    # Files stay bytes: as text, one emoji would make a whole string four times as large.
    files: dict[str, Any] = {file_field: (bytes | list[bytes] | None, None)}
    return create_model("Body", __config__=ConfigDict(extra=extra), **files)


def items(body: bytes, file_field: str) -> list[tuple[str, Any]]:
    malformed = InvalidRequest(f"The body must be one JSON object, of at most {MOST_VALUES:,} values.")
    if sum(map(body.count, b",[{")) > MOST_VALUES:
        raise malformed
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        if len(body) > SMALL_BODY and _file_bytes(body, file_field) < 0.8 * len(body):
            raise TooLarge(f"Only `{file_field}` may be this large.")
        parsed = _model(file_field, "allow").model_validate_json(body)
    except ValidationError as error:
        about_the_file = error.errors(include_input=False)[0]["loc"][:1] == (file_field,)
        raise (InvalidRequest(NOT_A_FILE) if about_the_file else malformed) from None
    return [(file_field, getattr(parsed, file_field)), *(parsed.model_extra or {}).items()]


def _file_bytes(body: bytes, file_field: str) -> int:
    files = getattr(_model(file_field, "ignore").model_validate_json(body), file_field) or []
    return len(files) if isinstance(files, bytes) else sum(map(len, files))


def decoded(text: bytes) -> IO[bytes]:
    if text.startswith((b"http://", b"https://", b"file:")):
        raise InvalidRequest("Send the file's own bytes. The service never fetches a URL.")
    try:
        return io.BytesIO(base64.urlsafe_b64decode(text.rpartition(b",")[2] + b"=="))
    except ValueError:
        raise UnreadableImage("The file is not valid base64.") from None
