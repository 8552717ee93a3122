"""The routes about enrolled people."""

from typing import Annotated, Any
from urllib.parse import unquote
from uuid import UUID

from fastapi import APIRouter, Path, Query
from pydantic import BeforeValidator

from handid.api import requests, responses
from handid.api.dependencies import AdminKey, EnrollKey, Service
from handid.names import DEFAULT_GALLERY
from handid.service import subjects

router = APIRouter(prefix="/subjects", tags=["Subjects"])
Id = Annotated[requests.SubjectId, BeforeValidator(unquote), Path()]
Gallery = Annotated[requests.GalleryName, Query()]


@router.get("", response_model=responses.SubjectPage)
def list_subjects(
    context: Service,
    caller: EnrollKey,
    gallery: Gallery = DEFAULT_GALLERY,
    search: Annotated[requests.Text, Query(description="Part of an id")] = "",
    after: Annotated[requests.Text, Query(description="The previous page's `next`")] = "",
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Any:
    return subjects.list_subjects(
        context, caller, gallery=gallery, search=search, after=after, offset=offset, limit=limit
    )


@router.get("/{subject_id}", response_model=responses.Subject)
def get_subject(context: Service, caller: EnrollKey, subject_id: Id, gallery: Gallery = DEFAULT_GALLERY) -> Any:
    return subjects.get_subject(context, caller, gallery=gallery, subject_id=subject_id)


@router.get("/{subject_id}/export", response_model=None)
def export_subject(context: Service, caller: AdminKey, subject_id: Id, gallery: Gallery = DEFAULT_GALLERY) -> Any:
    """Everything held about one person, with regions and templates decrypted."""
    return subjects.export_subject(context, caller, gallery=gallery, subject_id=subject_id)


@router.delete("/{subject_id}", status_code=204)
def delete_subject(context: Service, caller: EnrollKey, subject_id: Id, gallery: Gallery = DEFAULT_GALLERY) -> None:
    subjects.delete_subject(context, caller, gallery=gallery, subject_id=subject_id)


@router.delete("/{subject_id}/samples/{sample_id}", status_code=204)
def delete_sample(
    context: Service, caller: EnrollKey, subject_id: Id, sample_id: UUID, gallery: Gallery = DEFAULT_GALLERY
) -> None:
    """With their last sample, the subject is deleted too."""
    subjects.delete_subject(context, caller, gallery=gallery, subject_id=subject_id, sample_id=sample_id)
