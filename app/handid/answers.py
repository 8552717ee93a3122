"""What the client and `compare` return."""

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import IO, Any, Self

Image = bytes | str | os.PathLike[str] | IO[bytes]


def image_bytes(image: Image) -> bytes:
    if isinstance(image, bytes):
        return image
    return Path(image).read_bytes() if isinstance(image, str | os.PathLike) else image.read()


@dataclass(frozen=True)
class Answer:
    json: dict[str, Any] = field(repr=False)  # the whole answer, with any fields that a later server adds

    @classmethod
    def of(cls, json: dict[str, Any]) -> Self:
        return cls(json, *(json[item.name] for item in fields(cls)[1:]))


@dataclass(frozen=True)
class Enrolled(Answer):
    subject_id: str
    samples: list[dict[str, Any]]
    possible_duplicates: list[dict[str, Any]]
    repeated: bool


@dataclass(frozen=True)
class Verdict(Answer):
    match: bool
    score: float | None
    threshold: float
    quality: int
    advice: list[dict[str, str]]

    def __bool__(self) -> bool:
        """So that `if client.verify(...)` does not open the door to everyone."""
        return self.match


@dataclass(frozen=True)
class Identified(Verdict):
    subject_id: str | None
    candidates: list[dict[str, Any]]


@dataclass(frozen=True)
class Inspection(Answer):
    quality: int
    advice: list[dict[str, str]]
    good_to_enroll: bool
    good_to_match: bool
    regions: list[dict[str, Any]]


@dataclass(frozen=True)
class Subject(Answer):
    subject_id: str
    metadata: dict[str, Any]
    samples: list[dict[str, Any]]
