"""Times the commands, and the routes that take no photo, on a small and a large gallery of real palms.

    python benchmarks/administration.py DATA

`GET /health/live` and `handid --help` do no work, so they are the baselines.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from serving import median_ms, timed

from handid.client import Client
from handid.launching import LocalServer

PEOPLE = sorted(Path(sys.argv[1], "palm-roi").iterdir())
SIZES = ((30, 2), (400, 5))  # people, and samples of each


def commands(server, folder, http):
    environment = server.environment | {"HANDID_URL": server.url, "HANDID_API_KEY": server.key}
    palm, kind, backup = next(PEOPLE[0].glob("s2*")), ["--kind", "palm"], server.folder / "backup"
    restoring = ["--data-dir", server.folder.parent / "restored", "--key-file", server.folder / "encryption.key"]
    revoked = http.post("/admin/keys", json={"role": "match"}).json()["id"]
    empty_models = {"HANDID_MODEL_DIR": str(server.folder.parent / "models")}
    for name, *arguments in (
        ["--help"],
        ["import", folder, *kind],
        ["identify", palm, *kind],
        ["verify", PEOPLE[0].name, palm, *kind],
        ["enroll", PEOPLE[0].name, palm, *kind],
        ["keys create", "--role", "match"],
        ["keys list"],
        ["keys revoke", revoked],
        ["keys new-encryption-key"],
        ["keys rotate-encryption-key"],
        ["models fetch"],
        ["models fit", folder, *kind],
        ["models list"],
        ["models reencode"],
        ["backup", backup],
        ["restore", backup, *restoring],
        ["doctor"],
        ["demo"],
    ):
        command = [sys.executable, "-m", "handid", *name.split(), *arguments]
        given = environment | (empty_models if name in ("models fetch", "models fit") else {})
        yield f"handid {name}", timed(subprocess.run, command, env=given, capture_output=True, check=True)[1]


def routes(http):
    def call(method, path, **options):
        return http.request(method, path, **options).raise_for_status()

    def once(method, pattern, *values, **options):
        answer, times[f"{method} {pattern}"] = timed(call, method, pattern.format(*values), **options)
        return answer

    def read(*patterns, of=None):
        for pattern in patterns:
            times[f"GET {pattern}"] = median_ms(lambda path: call("GET", path), [pattern.format(of)] * 9)

    def wait_for(job):
        while call("GET", f"/admin/benchmarks/{job}").json()["state"] in ("queued", "running"):
            time.sleep(0.2)

    times, person = {}, PEOPLE[0].name
    read("/health/live", "/health", "/key", "/metrics", "/", "/docs", "/subjects", "/subjects?search=7")
    read("/subjects/{}", "/subjects/{}/export", of=person)
    read("/admin/audit", "/admin/keys", "/admin/galleries", "/admin/galleries/{}", of="default")
    once("DELETE", "/admin/keys/{}", once("POST", "/admin/keys", json={"role": "match"}).json()["id"])
    once("POST", "/admin/galleries", json={"name": "other"})
    once("PATCH", "/admin/galleries/{}", "other", json={"far": 1e-6})
    once("DELETE", "/admin/galleries/{}", "other")
    job = once("POST", "/admin/benchmarks", data={"folder": "people", "kind": "palm"}).json()["id"]
    times["handid worker, for that job"] = timed(wait_for, job)[1]
    read(*(f"/admin/benchmarks{rest}" for rest in ("", "/{}", "/{}/report", "/{}/scores")), of=job)
    once("DELETE", "/admin/benchmarks/{}", job)
    once("DELETE", "/subjects/{}/samples/{}", person, call("GET", f"/subjects/{person}").json()["samples"][0]["id"])
    once("DELETE", "/subjects/{}", person)
    return times


def measured(people, each):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "people")
        for person in PEOPLE[:people]:
            (folder / person.name).mkdir(parents=True)
            for image in sorted(person.glob("s1*"))[:each]:
                shutil.copy(image, folder / person.name)
        with (
            LocalServer(Path(scratch, "server"), dataset_root=scratch) as server,
            Client(server.url, server.key, trust_env=False) as client,
        ):
            return dict(commands(server, folder, client.http)) | routes(client.http)


small, large = (measured(*size) for size in SIZES)
print("| Milliseconds for | " + " | ".join(f"{people * each:,} samples" for people, each in SIZES) + " |")
for name in small:
    print(f"| `{name}` | {small[name]:,.0f} | {large[name]:,.0f} |")
