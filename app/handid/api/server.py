"""Runs the service: its database, its worker and its HTTP server, and stops them in the right order."""

import logging
import os
import socket
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import uvicorn

from handid.api.app import create_app
from handid.api.processes import Processes
from handid.errors import SetupError
from handid.pipeline.recogniser import Recogniser
from handid.service import keys, upkeep
from handid.service.context import Context, open_context
from handid.settings import Settings

log = logging.getLogger(__name__)
GRACE_SECONDS = 20


def serve(
    settings: Settings, *, host: str, port: int, worker: bool, certificate: Path | None, private_key: Path | None
) -> None:
    recogniser = Recogniser(settings.model_dir, settings.device)
    upkeep.warm_up(recogniser)
    processes = Processes(settings, recogniser)
    with open_context(settings, share=False) as context:
        context.recogniser = recogniser
        log.info("Graphs run on %s and the search on %s", recogniser.device, context.search_device)
        if settings.ray_address:
            from handid.service.shards import ShardedCodes, Shards  # Ray is optional

            context.codes_of = partial(ShardedCodes, Shards(context, settings.ray_address))
        readiness, stopping = upkeep.Readiness(), threading.Event()
        config = uvicorn.Config(
            create_app(context, readiness, processes),
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=GRACE_SECONDS,
            ssl_certfile=certificate,
            ssl_keyfile=private_key,
        )
        try:
            config.load()
            listener = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
            )
        except OSError as error:
            raise SetupError(
                f"Cannot serve on {host}:{port}: {error.strerror}. Check --host, --port and any certificate."
            ) from None
        # Accepted sockets inherit this. Without it, small answers wait 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = (
            f"{'https' if certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        )
        _show_the_way_in(context, address)
        tasks = upkeep.keep_house, upkeep.finish_upgrade
        threads = [threading.Thread(target=task, args=(context, readiness, stopping)) for task in tasks]
        threads += [threading.Thread(target=_keep_worker, args=(context, stopping))] * worker
        try:
            for thread in threads:
                thread.start()
            uvicorn.Server(config).run([listener])
        finally:
            stopping.set()
            for thread in threads:
                thread.join()


def _show_the_way_in(context: Context, address: str) -> None:
    new_key, key_file = keys.ensure_admin_key(context), keys.admin_key_file(context.settings.data_dir)
    log.info("Serving the console at %s and the API's docs at %s/docs", address, address)
    if key_file.exists():
        log.info("The first admin key is in %s", key_file)
    if new_key and sys.stdout.isatty():  # a person's screen, not a log
        print(f"\nOpen this link to sign in:\n\n    {address}/#key={new_key}\n")


def _keep_worker(context: Context, stopping: threading.Event) -> None:
    settings = context.settings
    environment = os.environ | {
        "HANDID_DATABASE_URL": context.engine.url.render_as_string(hide_password=False),
        "HANDID_DATA_DIR": str(settings.data_dir),
    }
    while not stopping.wait(1):
        # The worker exits when its standard input closes, so it does not outlive even a killed server.
        command = [sys.executable, "-P", "-m", "handid", "worker", "--attached"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True) as process:
            while process.poll() is None and not stopping.wait(0.5):
                pass
            process.kill()
