"""Runs queued benchmarks, one at a time."""

import io
import logging
import time

from sqlalchemy import Connection, func, select, update
from sqlalchemy.exc import OperationalError

from handid.errors import HandidError
from handid.evaluation import benchmark, report
from handid.evaluation.options import Options
from handid.gallery.database import lock_number
from handid.gallery.tables import AnyRow, jobs
from handid.service.context import Context
from handid.service.jobs import UNFINISHED, finish, folder_files, uploaded_files

log = logging.getLogger(__name__)
POLL_SECONDS = 0.5
MOST_STARTS = 5  # a job that kills its worker this often, say by exhausting memory, is given up
MOST_SCORES_KEPT = 25_000_000


class _Cancelled(Exception):
    pass


def work_forever(context: Context) -> None:
    while True:
        try:
            if work_once(context):
                continue
        except OperationalError:
            log.warning("The database is away; the worker will try again")
        time.sleep(POLL_SECONDS)


def work_once(context: Context) -> bool:
    """Run the oldest job that no living worker holds. Gives whether there was one."""
    with context.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        for job in connection.execute(
            select(jobs.c.id, jobs.c.options, jobs.c.folder).where(UNFINISHED).order_by(jobs.c.created_at)
        ).all():
            # The lock goes with the connection, so a killed worker's job is free again at once.
            if connection.scalar(select(func.pg_try_advisory_lock(lock_number(str(job.id))))):
                try:
                    _run(context, connection, job)
                finally:
                    connection.invalidate()
                return True
    return False


def _run(context: Context, connection: Connection, job: AnyRow) -> None:
    this_job = update(jobs).where(jobs.c.id == job.id, UNFINISHED)
    starts = connection.scalar(
        this_job.values(state="running", progress=0, starts=jobs.c.starts + 1).returning(jobs.c.starts)
    )
    reported = 0.0

    def progress(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > POLL_SECONDS:
            reported = time.monotonic()
            if not connection.execute(this_job.values(progress=share)).rowcount:
                raise _Cancelled

    try:
        if starts is None:
            return
        if starts > MOST_STARTS:
            raise HandidError(f"The worker stopped {MOST_STARTS} times during this job. It may be out of memory.")
        options = Options(**job.options)
        listing = uploaded_files(context, job.id) if job.folder is None else folder_files(context, job.folder)
        outcome, scores = (
            benchmark.run(context.recogniser, benchmark.load(listing, options), options, progress),
            io.BytesIO(),
        )
        if outcome.trial.scores.size <= MOST_SCORES_KEPT:
            benchmark.save_scores(outcome.trial, scores)
        page = report.as_html(outcome.figures, job.folder or "Uploaded data set")
        state, outputs = (
            "done",
            {"progress": 1, "result": outcome.figures, "report": page, "scores": scores.getvalue() or None},
        )
    except _Cancelled:
        return
    except OperationalError:
        raise
    except HandidError as error:
        state, outputs = "failed", {"error": error.detail}
    except Exception as error:
        log.exception("Benchmark %s failed", job.id)
        state, outputs = (
            "failed",
            {"error": f"The benchmark failed with {type(error).__name__}. The worker's log has more."},
        )
    with context.engine.begin() as ending:
        finish(ending, job.id, state, **outputs)
