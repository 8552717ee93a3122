"""Ways to drive a running server and the command line."""

import subprocess
import sys
import time

import httpx


class Api(httpx.Client):
    def __init__(self, server, key=None, gallery="default"):
        headers = {"Authorization": f"Bearer {key or server.key}"}
        super().__init__(base_url=server.url, headers=headers, timeout=120, trust_env=False)
        self.server, self.gallery = server, gallery

    def upload(self, path, *images, headers=None, **fields):
        return self.post(path, files=[("image", image) for image in images], data=fields, headers=headers)

    def enroll(self, subject_id, *images, kind="palm", **fields):
        return self.upload("/enroll", *images, subject_id=subject_id, kind=kind, gallery=self.gallery, **fields)

    def verify(self, subject_id, *images, kind="palm", **fields):
        return self.upload("/verify", *images, subject_id=subject_id, kind=kind, gallery=self.gallery, **fields)

    def identify(self, *images, kind="palm", **fields):
        return self.upload("/identify", *images, kind=kind, gallery=self.gallery, **fields)

    def who(self, *images, **fields):
        return self.identify(*images, **fields).raise_for_status().json()["subject_id"]

    def subjects(self, **params):
        return self.get("/subjects", params={"gallery": self.gallery, **params}).json()["subjects"]

    def as_role(self, role, **fields):
        return Api(self.server, self.post("/admin/keys", json={"role": role, **fields}).json()["key"], self.gallery)


def problem(response):
    assert response.headers["content-type"] == "application/problem+json", response.text
    assert response.json()["detail"]
    return response.status_code, response.json()["code"]


def handid(*arguments, env=None, **options):
    command = [sys.executable, "-m", "handid", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=300, **options)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return result
