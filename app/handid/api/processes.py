"""Runs each request's work on images in a child process, since threads would take turns at Python's lock.

A child holds no gallery: it asks the server for templates, so the index exists once. Children are forked as they are
needed, from a copy of the server made before it had threads or data. They start at once and share its models' memory.
"""

import gc
import logging
import os
import platform
import signal
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from handid.api.channel import GONE, Channel
from handid.errors import Unavailable
from handid.gallery.database import engine_for
from handid.pipeline.recogniser import Recogniser
from handid.service.context import Context
from handid.settings import Settings

log = logging.getLogger(__name__)


class Processes:
    def __init__(self, settings: Settings, recogniser: Recogniser) -> None:
        """Call it before any thread is started or the database is opened."""
        # CUDA does not survive a fork, and its batches need one process. Nor are macOS's libraries safe to fork.
        forking = settings.threads > 1 and recogniser.device == "cpu" and platform.system() == "Linux"
        self._orders, self._idle = _start_breeder(settings, recogniser) if forking else None, deque[Channel]()

    def run(self, context: Context, task: Callable[[Context], Any]) -> Any:
        """In the calling thread if no child can be had. The caller limits how many tasks run at once."""
        child = self._idle_child() or self._new_child(context)
        if child is None:
            return task(context)
        try:
            outcome = child.ask(context, task)
        except BaseException as error:
            child.close()
            if not isinstance(error, GONE):
                raise
            log.warning("A process ended while it worked on a request")
            raise Unavailable("The work was cut short, perhaps for lack of memory. Try again shortly.") from None
        self._idle.append(child)
        return outcome.result()

    def _idle_child(self) -> Channel | None:
        """The one that was last at work, whose caches are warm."""
        with suppress(IndexError):
            while (child := self._idle.pop()).hung_up:
                child.close()
            return child
        return None

    def _new_child(self, context: Context) -> Channel | None:
        if self._orders is None:
            return None
        ours, theirs = socket.socketpair()
        child = Channel(ours)
        try:
            with theirs:
                socket.send_fds(self._orders, [b"+"], [theirs.fileno()])
            child.send(context.engine.url)
            child.receive()
        except GONE:
            child.close()
            log.warning("No process could be started for a request, so the server works on it itself")
            return None
        return child


def _start_breeder(settings: Settings, recogniser: Recogniser) -> socket.socket:
    """Gives the socket on which to order a child, by sending its end of a channel."""
    gc.freeze()  # the collector would write to every object, and so copy the shared pages
    ours, theirs = socket.socketpair()
    with theirs:
        _fork(lambda: _breed(theirs, settings, recogniser), closing=ours)
    return ours


def _fork(life: Callable[[], None], closing: socket.socket) -> None:
    if os.fork():
        return
    try:
        closing.close()
        life()
    except GONE:
        pass
    except Exception:
        log.exception("A child process failed")
    finally:
        os._exit(0)


def _breed(orders: socket.socket, settings: Settings, recogniser: Recogniser) -> None:
    # A stop sent to the whole group must let requests finish. Each process ends when the server's socket closes.
    for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD):
        signal.signal(ignored, signal.SIG_IGN)
    while descriptors := socket.recv_fds(orders, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as end, suppress(OSError):
            _fork(lambda: _work(Channel(end), settings, recogniser), closing=orders)


def _work(server: Channel, settings: Settings, recogniser: Recogniser) -> None:
    context = Context(settings, engine_for(server.receive(), kept=1))
    context.recogniser, context.beside_indexes = recogniser, lambda task: server.ask(context, task).result()
    server.send("ready")
    server.serve(context)
