"""Kills and starves a loaded server, then checks that it kept every promise it made.

python benchmarks/faults.py kill [ROUNDS]      kill -9 of the server, and every fifth round of its database too
python benchmarks/faults.py disk               a full disk; mounts a small tmpfs, so it needs root
python benchmarks/faults.py memory [REQUESTS]  resident memory over many requests
python benchmarks/faults.py limits [MB]        the largest inputs, and larger ones, under a cap on each process's memory
"""

import base64
import io
import itertools
import random
import resource
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil
from PIL import Image
from serving import family, megabytes_used, served, timed

from handid.client import Client
from handid.errors import Unavailable
from handid.launching import LocalServer
from handid.limits import MAX_BODY_BYTES
from handid.training import hands
from handid.training.texture import skin_patch


def palm(person, shift=0):
    patch = skin_patch(np.random.default_rng(person), 136)[shift:, shift:][:128, :128]
    return cv2.imencode(".png", patch.astype(np.uint8))[1].tobytes()


class Load:
    """Enrolls people from two images each and deletes every third, noting what was acknowledged."""

    def __init__(self, server):
        self.client = Client(server.url, server.key, retries=0, trust_env=False)
        self.people, self.kept, self.deleted, self.refused = itertools.count(), set(), set(), 0

    def run(self, until):
        while not until.is_set():
            person = next(self.people)
            try:
                self.client.enroll(str(person), palm(person), palm(person, 4), kind="palm")
                if person % 3:
                    self.kept.add(person)
                else:
                    self.client.delete(str(person))
                    self.deleted.add(person)
            except Unavailable:
                self.refused += 1
                time.sleep(0.05)

    def during(self, trouble):
        until = threading.Event()
        with ThreadPoolExecutor(3) as pool:
            running = [pool.submit(self.run, until) for _ in range(3)]
            try:
                trouble()
            finally:
                until.set()
            for future in running:
                future.result()

    def check(self):
        stored, after = {}, ""
        while page := self.client.subjects(after=after):
            stored |= {int(one.subject_id): len(one.samples) for one in page}
            after = page[-1].subject_id
        found = {person for person in self.kept | self.deleted if self.client.identify(palm(person, 2), kind="palm")}
        faults = {
            "lost": len(self.kept - (stored.keys() & found)),
            "returned": len(self.deleted & (stored.keys() | found)),
            "half enrolled": sum(count != 2 for count in stored.values()),
        }
        print(
            f"{len(self.kept)} kept, {len(self.deleted)} deleted, {self.refused} requests unanswered or 503: {faults}"
        )
        sys.exit(any(faults.values()))


def kill(rounds=50):
    with served() as (server, _):
        load = Load(server)
        for number in range(rounds):

            def strike(with_database=number % 5 == 4):
                time.sleep(random.uniform(0.1, 0.5))
                server.process.kill()
                for process in psutil.process_iter(["cwd"]) if with_database else []:
                    if (process.info["cwd"] or "").startswith(str(server.folder)):
                        with suppress(psutil.NoSuchProcess):
                            process.kill()

            load.during(strike)
            server.process.wait()
            server.start()
        load.check()


def disk():
    with tempfile.TemporaryDirectory() as logs, tempfile.TemporaryDirectory() as small:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", small], check=True)
        try:
            with LocalServer(Path(logs), "--no-worker", data_dir=small, admin_key="for this run only") as server:
                load, filler = Load(server), Path(small, "filler")

                def fill():
                    time.sleep(2)
                    with suppress(OSError):
                        filler.write_bytes(bytes(200 << 20))
                    time.sleep(6)
                    filler.unlink()
                    time.sleep(6)

                load.during(fill)
                load.check()
        finally:
            subprocess.run(["umount", small], check=True)


def memory(requests=20_000):
    palms, photo = [palm(person) for person in range(40)], hands.jpeg(hands.photograph(1, 0))
    with served() as (server, client), ThreadPoolExecutor(2) as pool:
        for person in range(20):
            client.enroll(str(person), palms[person], kind="palm")

        def request(number):
            if number % 100 == 0:
                client.identify(photo)
            elif number % 100 == 1:
                client.enroll(f"passing {number}", palms[39], kind="palm", allow_duplicate=True)
                client.delete(f"passing {number}")
            elif number % 2:
                client.identify(palms[number % 22], kind="palm")
            else:
                client.verify(str(number % 20), palms[number % 20], kind="palm")

        for start in range(0, requests, requests // 5):
            list(pool.map(request, range(start, start + requests // 5)))
            print(f"{start + requests // 5} requests: {megabytes_used(server)} MB")


def large_inputs():
    """A name, and a function that gives the request's arguments."""
    photo = Image.fromarray(hands.photograph(1, 0)).resize((8320, 6240))

    def file(image, format, **fields):
        image.save(buffer := io.BytesIO(), format, **({"compress_level": 1} if format == "PNG" else {}))
        content = buffer.getvalue()
        return lambda: {"files": {"image": content}, "data": fields}

    def as_json(*pieces):
        body = b"".join(pieces)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        # In pieces, since httpx copies all that is left of one after each send.
        return lambda: {"content": (body[at : at + 2**20] for at in range(0, len(body), 2**20)), "headers": headers}

    def chunked(megabytes):
        return lambda: {
            "content": (b" " * 2**20 for _ in range(megabytes)),
            "headers": {"Content-Type": "application/json"},
        }

    bitmap, filler = file(photo, "BMP"), b"A" * (MAX_BODY_BYTES - 100)
    deep = Image.fromarray(np.asarray(photo)[..., 1] * np.uint16(200))
    yield "52 MP JPEG", file(photo, "JPEG")
    yield "52 MP PNG with alpha", file(photo.convert("RGBA"), "PNG")
    yield "52 MP 16-bit TIFF", file(deep, "TIFF")
    yield "52 MP depth map", file(deep, "TIFF", kind="palm_3d", surface="depth")
    yield "52 MP BMP", bitmap
    yield "52 MP BMP in base64", as_json(b'{"image": "', base64.b64encode(bitmap()["files"]["image"]), b'"}')
    yield "400 MP PNG", file(Image.new("1", (20_000, 20_000)), "PNG")
    yield "224 MB of base64 with an emoji", as_json(b'{"image": "', filler, '😀"}'.encode())
    yield "224 MB in another field", as_json(b'{"kind": "', filler, '😀"}'.encode())
    yield "224 MB of brackets", as_json(b"[" * len(filler))
    yield "300 MB", as_json(bytes(300 << 20))
    yield "1 GB in chunks", chunked(1024)


def limits(megabytes=4096):
    with served() as (server, client), ThreadPoolExecutor(6) as pool:
        for process in family(server):
            if process.name() != "postgres":
                resource.prlimit(process.pid, resource.RLIMIT_DATA, (megabytes << 20,) * 2)
        for name, request in large_inputs():
            answer, spent = timed(client.http.post, "/inspect", **request())
            together, peak = [pool.submit(client.http.post, "/inspect", **request()) for _ in range(6)], 0
            while wait(together, 0.02).not_done:
                peak = max(peak, megabytes_used(server))
            statuses = {one.result().status_code for one in together}
            print(f"{name}: {answer.status_code} in {spent:.0f} ms; six at once {statuses}; peak {peak} MB", flush=True)
        print("Afterwards:", client.inspect(palm(1), kind="palm").quality)


{"kill": kill, "disk": disk, "memory": memory, "limits": limits}[sys.argv[1]](*map(int, sys.argv[2:]))
