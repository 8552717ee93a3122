"""Runs each request's work on images in a child process, since threads would take turns at Python's lock.

A child holds no gallery: it asks the server for templates, so the index exists once. Children are forked as they are
needed, from a copy of the server made before it had threads or data. They start at once and share its models' memory.
"""

import gc
import logging
import os
import signal
import socket
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from handid.api.channel import GONE, Channel
from handid.errors import Unavailable
from handid.gallery.database import engine_for
from handid.pipeline.recogniser import Recogniser
from handid.service.context import Context
from handid.settings import Settings

log = logging.getLogger(__name__)


class Processes:
    """With no `orders`, the socket on which to ask for a child, tasks run in the caller's thread."""

    def __init__(self, orders: socket.socket | None) -> None:
        self._orders, self._idle = orders, deque[Channel]()

    def run(self, context: Context, task: Callable[[Context], Any]) -> Any:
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


@contextmanager
def forked(settings: Settings, recogniser: Recogniser) -> Iterator[Processes]:
    """Enter this before any thread is started or the database is opened."""
    # CUDA does not survive a fork, and batches need one process. Only Linux's libraries are safe to fork at all.
    if recogniser.device == "cuda" or settings.threads == 1 or os.uname().sysname != "Linux":
        yield Processes(None)
        return
    gc.freeze()  # the collector would write to every object, and so copy the shared pages
    ours, theirs = socket.socketpair()
    with theirs:
        breeder = _fork(lambda: _breed(theirs, settings, recogniser), closing=ours)
    try:
        with ours:
            yield Processes(ours)
    finally:
        os.waitpid(breeder, 0)


def _fork(life: Callable[[], None], closing: socket.socket) -> int:
    if pid := os.fork():
        return pid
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
