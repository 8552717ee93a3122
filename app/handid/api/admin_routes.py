"""Galleries, keys, the audit log and benchmarks."""

from typing import IO, Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from handid.api import requests, responses
from handid.api.dependencies import AdminKey, Service
from handid.api.uploads import described
from handid.errors import InvalidRequest
from handid.evaluation.options import Options
from handid.service import callers, galleries, jobs, keys

router = APIRouter(tags=["Admin"])


@router.get("/admin/galleries", response_model=list[responses.Gallery])
def list_galleries(context: Service, caller: AdminKey) -> Any:
    return galleries.list_galleries(context)


@router.post("/admin/galleries", status_code=201, response_model=responses.Gallery)
def create_gallery(context: Service, caller: AdminKey, gallery: requests.NewGallery) -> Any:
    return galleries.create_gallery(context, caller, gallery.name, gallery.model_dump(exclude={"name"}))


@router.get("/admin/galleries/{name}", response_model=responses.Gallery)
def get_gallery(context: Service, caller: AdminKey, name: requests.GalleryName) -> Any:
    return galleries.get_gallery(context, name)


@router.patch("/admin/galleries/{name}", response_model=responses.Gallery)
def change_gallery(context: Service, caller: AdminKey, name: requests.GalleryName, rules: requests.GalleryRules) -> Any:
    """Changes only the fields that are sent."""
    return galleries.change_gallery(context, caller, name, rules.model_dump(exclude_unset=True))


@router.delete("/admin/galleries/{name}", status_code=204)
def delete_gallery(
    context: Service, caller: AdminKey, name: requests.GalleryName, erase_subjects: bool = False
) -> None:
    galleries.delete_gallery(context, caller, name, erase_subjects=erase_subjects)


@router.get("/admin/keys", response_model=list[responses.Key])
def list_keys(context: Service, caller: AdminKey) -> Any:
    return keys.list_keys(context)


@router.post("/admin/keys", status_code=201, response_model=responses.CreatedKey)
def create_key(context: Service, caller: AdminKey, key: requests.NewKey) -> Any:
    return keys.create_key(context, caller, **key.model_dump())


@router.delete("/admin/keys/{key_id}", status_code=204)
def revoke_key(context: Service, caller: AdminKey, key_id: UUID) -> None:
    keys.revoke_key(context, caller, key_id)


@router.get("/admin/audit", response_model=responses.AuditPage)
def read_audit(
    context: Service,
    caller: AdminKey,
    gallery: requests.Text | None = None,
    subject_id: requests.Text | None = None,
    action: requests.Text | None = None,
    before: Annotated[int | None, Query(ge=0, le=10**18)] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Any:
    """Newest first."""
    return callers.read_audit(
        context, before=before, limit=limit, gallery=gallery, subject_id=subject_id, action=action
    )


@router.post(
    "/admin/benchmarks",
    status_code=202,
    response_model=responses.Job,
    openapi_extra=described(requests.BenchmarkFields, "archive", required=False),
)
async def start_benchmark(request: Request, response: Response, context: Service, caller: AdminKey) -> Any:
    """Measure error rates on a labelled data set: a zip or tar `archive`, or a `folder` on the server."""

    def work(fields: requests.BenchmarkFields, files: list[IO[bytes]]) -> dict[str, Any]:
        if len(files) > 1:
            raise InvalidRequest("Send one archive.")
        options = Options(**fields.model_dump(exclude={"folder"}))
        return jobs.submit(context, caller, options, folder=fields.folder, archive=files[0] if files else None)

    job = await request.app.state.archives.handle(request, requests.BenchmarkFields, work)
    response.headers["Location"] = f"/admin/benchmarks/{job['id']}"
    return job


@router.get("/admin/benchmarks", response_model=list[responses.Job])
def list_benchmarks(context: Service, caller: AdminKey) -> Any:
    return jobs.list_jobs(context)


@router.get("/admin/benchmarks/{job_id}", response_model=responses.Job)
def get_benchmark(context: Service, caller: AdminKey, job_id: UUID) -> Any:
    return jobs.get_job(context, job_id)


@router.get("/admin/benchmarks/{job_id}/report", response_class=HTMLResponse)
def get_report(context: Service, caller: AdminKey, job_id: UUID) -> Response:
    policy = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
    return HTMLResponse(jobs.get_output(context, job_id, "report"), headers=policy)


@router.get(
    "/admin/benchmarks/{job_id}/scores",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
def get_scores(context: Service, caller: AdminKey, job_id: UUID) -> Response:
    """The raw scores, as `handid benchmark --scores` writes them."""
    return Response(jobs.get_output(context, job_id, "scores"), media_type="application/octet-stream")


@router.delete("/admin/benchmarks/{job_id}", status_code=204)
def delete_benchmark(context: Service, caller: AdminKey, job_id: UUID) -> None:
    """Cancels a job that has not ended, and deletes one that has."""
    jobs.cancel_or_delete(context, caller, job_id)
