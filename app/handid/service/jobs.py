"""Benchmark jobs as rows of a table: submitting, listing and cancelling them. `worker.py` runs them."""

from typing import IO, Any
from uuid import UUID, uuid4

from sqlalchemy import Connection, delete, insert, select, update

from handid.errors import InvalidRequest, NotFound
from handid.evaluation import benchmark, files
from handid.evaluation.files import Files
from handid.evaluation.options import Options
from handid.gallery.tables import job_files, jobs
from handid.service.callers import Caller, audited
from handid.service.context import Context

UNFINISHED = jobs.c.state.in_(["queued", "running"])
SUMMARY = [jobs.c[name] for name in ("id", "state", "options", "folder", "progress", "error", "created_at")]
NO_SUCH_JOB = "There is no such benchmark."


def folder_files(context: Context, folder: str) -> Files:
    root = context.settings.dataset_root
    if root is None:
        raise InvalidRequest("The server has no HANDID_DATASET_ROOT. Set it, or upload an archive.")
    path = (root / folder).resolve()
    if not path.is_relative_to(root.resolve()):
        raise InvalidRequest("`folder` must lie under HANDID_DATASET_ROOT.")
    return files.in_folder(path, confined=True)


def uploaded_files(context: Context, job: UUID) -> Files:
    with context.engine.connect() as connection:
        ids = dict(
            connection.execute(select(job_files.c.name, job_files.c.id).where(job_files.c.job == job)).tuples().all()
        )

    def read(name: str) -> bytes:
        with context.engine.connect() as connection:
            sealed = connection.execute(select(job_files.c.content).where(job_files.c.id == ids[name])).scalar_one()
        return context.vault.open(sealed, ids[name].bytes)

    return Files(list(ids), read)


def _store_upload(context: Context, connection: Connection, job: UUID, archive: IO[bytes]) -> Files:
    """Uploads are people's photos, so they are encrypted; and in the database any worker can reach them."""
    key, names, texts = context.vault.sealing_key(connection), [], dict[str, bytes]()
    for name, content in files.in_archive(archive):
        file_id = uuid4()
        connection.execute(
            insert(job_files),
            {"id": file_id, "job": job, "name": name, "content": context.vault.seal(key, content, file_id.bytes)},
        )
        names.append(name)
        if name.lower().split("/")[-1] in ("manifest.csv", "lights.txt") and len(texts) < 10:
            texts[name] = content
    return Files(names, lambda name: texts.get(name, b""))


def submit(
    context: Context, caller: Caller, options: Options, *, folder: str | None, archive: IO[bytes] | None
) -> dict[str, Any]:
    job = uuid4()
    with audited(context, caller, "start_benchmark", target=job) as event, context.engine.begin() as connection:
        if (folder is None) == (archive is None):
            raise InvalidRequest("Send either an `archive` or the name of a `folder`.")
        created = insert(jobs).values(id=job, options=options.model_dump(), folder=folder).returning(*SUMMARY)
        summary = dict(connection.execute(created).mappings().one())
        listing = _store_upload(context, connection, job, archive) if archive else folder_files(context, folder or "")
        benchmark.load(listing, options)  # so that a set with no images is refused now rather than later
        event.record(connection)
    return summary


def list_jobs(context: Context) -> list[dict[str, Any]]:
    with context.engine.connect() as connection:
        return [
            dict(job)
            for job in connection.execute(select(*SUMMARY).order_by(jobs.c.created_at.desc()).limit(200)).mappings()
        ]


def get_job(context: Context, job: UUID) -> dict[str, Any]:
    with context.engine.connect() as connection:
        found = connection.execute(select(*SUMMARY, jobs.c.result).where(jobs.c.id == job)).mappings().first()
    if found is None:
        raise NotFound(NO_SUCH_JOB)
    return dict(found)


def get_output(context: Context, job: UUID, output: str) -> Any:
    with context.engine.connect() as connection:
        content = connection.scalar(select(jobs.c[output]).where(jobs.c.id == job))
    if content is None:
        raise NotFound(f"There is no finished benchmark with this id that has its {output} kept.")
    return content


def finish(connection: Connection, job: UUID, state: str, **outputs: Any) -> bool:
    """End a job, unless it has ended already, and remove what was uploaded for it."""
    ended = connection.execute(update(jobs).where(jobs.c.id == job, UNFINISHED).values(state=state, **outputs)).rowcount
    connection.execute(delete(job_files).where(job_files.c.job == job))
    return ended > 0


def cancel_or_delete(context: Context, caller: Caller, job: UUID) -> None:
    with audited(context, caller, "delete_benchmark", target=job) as event, context.engine.begin() as connection:
        if (
            not finish(connection, job, "cancelled")
            and not connection.execute(delete(jobs).where(jobs.c.id == job)).rowcount
        ):
            raise NotFound(NO_SUCH_JOB)
        event.record(connection)
