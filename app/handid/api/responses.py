"""What the routes answer."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field

from handid.names import Kind, Role


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable; programs may depend on it")
    detail: str = Field(description="Tells a person what to do")


class Advice(BaseModel):
    code: str
    message: str


class Judged(BaseModel):
    quality: int = Field(description="0 to 100")
    advice: list[Advice]


class Candidate(BaseModel):
    subject_id: str
    score: float


class EnrolledSample(Judged):
    id: UUID


class Enrolled(BaseModel):
    subject_id: str
    samples: list[EnrolledSample]
    possible_duplicates: list[Candidate]
    repeated: bool = Field(False, description="An earlier request with this Idempotency-Key stored these samples")


class Verdict(Judged):
    match: bool
    score: float | None = Field(description="−10·log10 of the chance that a stranger scores this high")
    threshold: float
    explanation: list[dict[str, Any]] | None


class Identified(Verdict):
    subject_id: str | None
    candidates: list[Candidate]


class InspectedRegion(BaseModel):
    name: str
    outline: list[list[float]] = Field(description="Four corners, in fractions of the upright image's width and height")
    usable: float
    image: str | None


class Inspection(Judged):
    good_to_enroll: bool
    good_to_match: bool
    regions: list[InspectedRegion]
    views: dict[str, str] = Field(description="3D kinds: normals, depth and rendering, as data URLs")


class StoredSample(BaseModel):
    id: UUID
    kind: Kind
    quality: int
    created_at: datetime


class Subject(BaseModel):
    subject_id: str
    metadata: dict[str, Any]
    created_at: datetime
    samples: list[StoredSample]


class SubjectPage(BaseModel):
    subjects: list[Subject]
    total: int
    next: str | None = Field(description="Pass as `after` for the next page")


class Gallery(BaseModel):
    name: str
    far: float
    fpir: float
    retention_days: int | None
    subjects: int


class Key(BaseModel):
    id: UUID
    name: str
    role: Role
    galleries: list[str] | None
    created_at: datetime
    revoked_at: datetime | None


class CreatedKey(Key):
    key: str = Field(description="Shown only this once")


class OwnKey(BaseModel):
    name: str
    role: Role
    galleries: list[str] | None


class AuditEvent(BaseModel):
    id: int
    at: datetime
    key_id: UUID | None
    key_name: str
    action: str
    gallery: str | None
    subject_id: str | None
    target: str | None
    outcome: str
    request_id: str | None


class AuditPage(BaseModel):
    events: list[AuditEvent]
    next: int | None = Field(description="Pass as `before` for the next page")


class Job(BaseModel):
    id: UUID
    state: Literal["queued", "running", "done", "failed", "cancelled"]
    progress: float
    options: dict[str, Any]
    folder: str | None
    error: str | None
    created_at: datetime
    result: dict[str, Any] | None = None


class Health(BaseModel):
    status: Literal["ok"]
    device: str = Field(description="Where the graphs run: cpu or cuda")
    search_device: str
    version: str
    model_versions: dict[str, str]
    reencoded: float | None = Field(description="While samples are encoded for a new model version, the share done")
