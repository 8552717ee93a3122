"""Starts `handid serve` as a child process, for the demo, the tests and the benchmarks."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx

from handid.errors import SetupError

START_SECONDS = 600  # the first start fetches models
KEPT_SETTINGS = ("HANDID_MODEL_DIR", "HANDID_DEVICE", "HANDID_POSTGRES_BIN")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class LocalServer:
    """A server of its own in `folder`. It never inherits the database or the keys of a real one."""

    def __init__(self, folder: Path, *arguments: str, **settings: str) -> None:
        self.folder, self._arguments, self.port = folder, arguments, free_port()
        self.url, self.log = f"http://127.0.0.1:{self.port}", folder / f"server-{self.port}.log"
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith("HANDID_") or name in KEPT_SETTINGS
        }
        self.environment = (
            inherited
            | {"HANDID_DATA_DIR": str(folder)}
            | {f"HANDID_{name.upper()}": value for name, value in settings.items()}
        )

    @property
    def key(self) -> str:
        return self.environment.get("HANDID_ADMIN_KEY") or (self.folder / "admin.key").read_text().strip()

    def start(self) -> Self:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        command = [sys.executable, "-P", "-m", "handid", "serve", "--port", str(self.port), *self._arguments]
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(command, env=self.environment, stdout=output, stderr=output)
        deadline = time.monotonic() + START_SECONDS
        with httpx.Client(trust_env=False) as client:
            while self.process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if client.get(f"{self.url}/health").is_success:
                        return self
                time.sleep(0.1)
        self.stop()
        raise SetupError(f"The server did not start. It said:\n{self.log.read_text()[-2000:]}")

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
