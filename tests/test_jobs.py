import io
from pathlib import Path

import numpy as np
import psutil
import samples
from driving import Api, eventually, problem
from sqlalchemy import func, select
from test_datasets import zipped

from handid.gallery.tables import job_files
from handid.launching import LocalServer
from handid.service.context import open_context
from handid.settings import Settings

SLOW = {"kind": "palm", "method": "pcanet-paper", "protocol": "5x2-fold"}


def start(api, identities, **fields):
    started = api.post(
        "/admin/benchmarks", files={"archive": zipped(samples.palm_files(identities)).getvalue()}, data=fields
    )
    assert started.status_code == 202
    return started.headers["location"]


def reaches(api, job, *states):
    return eventually(lambda: (found := api.get(job).json())["state"] in states and found, 180)


def uploads_left(server):
    with open_context(Settings(data_dir=server.folder)) as context, context.engine.connect() as connection:
        return connection.scalar(select(func.count()).select_from(job_files))


def test_an_uploaded_set_is_measured_and_removed(api):
    job = start(api, 5, kind="palm", method=["handid", "bocv"])
    result = reaches(api, job, "done", "failed")["result"]
    assert (result["eer"], result["others"][0]["method"]) == (0, "bocv")
    assert "<svg" in api.get(f"{job}/report").text
    assert np.load(io.BytesIO(api.get(f"{job}/scores").content))["scores"].shape == (10, 5)
    assert uploads_left(api.server) == 0
    assert api.get("/subjects").json()["total"] == 0
    assert api.delete(job).status_code == 204
    assert problem(api.get(job)) == (404, "not_found")


def test_folders_must_lie_under_the_root(api, tmp_path):
    root = Path(api.server.environment["HANDID_DATASET_ROOT"])
    samples.write(root / "ours", samples.palm_files(3))
    (root / "link").symlink_to(samples.write(tmp_path, samples.palm_files(3)))
    for folder in ("..", str(tmp_path), "link", "missing"):
        assert problem(api.post("/admin/benchmarks", json={"folder": folder})) == (422, "invalid_request")
    job = api.post("/admin/benchmarks", json={"folder": "ours", "kind": "hand"}).headers["location"]
    assert "Is the kind right?" in reaches(api, job, "failed", "done")["error"]


def test_a_bad_archive_leaves_nothing(api):
    before = api.get("/admin/benchmarks").json()
    for archive in (
        b"junk",
        zipped({"a/1.png": b"", "../2.png": b""}).getvalue(),
        zipped({"notes.txt": b""}).getvalue(),
    ):
        assert problem(api.post("/admin/benchmarks", files={"archive": archive})) == (422, "invalid_request")
    assert (api.get("/admin/benchmarks").json(), uploads_left(api.server)) == (before, 0)


def test_cancelling_frees_the_worker(api):
    slow, quick = start(api, 100, **SLOW), start(api, 3, kind="palm")
    eventually(lambda: api.get(slow).json()["progress"] > 0)
    api.delete(slow)
    assert reaches(api, quick, "done")
    assert (api.get(slow).json()["state"], uploads_left(api.server)) == ("cancelled", 0)


def test_a_job_survives_a_killed_worker_and_a_restart(tmp_path):
    with LocalServer(tmp_path) as server, Api(server) as api:
        job = start(api, 8, **SLOW)
        reaches(api, job, "running")

        def workers():
            return [child for child in psutil.Process(server.process.pid).children() if "worker" in child.cmdline()]

        (first,) = workers()
        first.kill()
        eventually(lambda: not first.is_running() and workers())
        server.stop()
        server.start()
        assert reaches(api, job, "done", "failed")["result"]["folds"] == 10
