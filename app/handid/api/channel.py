"""Lets two processes run tasks for each other. While one waits for its answer, it runs what the other asks."""

import pickle
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from handid import logs, timing
from handid.api import problems
from handid.errors import HandidError
from handid.service.context import Context

GONE = EOFError, OSError, pickle.UnpicklingError  # how the other end's exit shows, by where it cut the exchange


@dataclass(frozen=True)
class _Order:
    task: Callable[[Context], Any]
    request_id: str | None


@dataclass(frozen=True)
class Outcome:
    value: Any
    error: HandidError | None
    seconds: dict[str, float]

    def result(self) -> Any:
        """As if the task had run here."""
        timing.add(self.seconds)
        if self.error:
            raise self.error
        return self.value


class Channel:
    def __init__(self, end: socket.socket) -> None:
        # On a stream, pickle moves a large image without copying it first.
        self._end, self._stream = end, end.makefile("rwb")

    @property
    def hung_up(self) -> bool:
        """Only between tasks, when nothing else can arrive."""
        with suppress(BlockingIOError):
            return not self._end.recv(1, socket.MSG_DONTWAIT)
        return False

    def send(self, message: object) -> None:
        pickle.dump(message, self._stream, pickle.HIGHEST_PROTOCOL)
        self._stream.flush()

    def receive(self) -> Any:
        return pickle.load(self._stream)

    def ask(self, context: Context, task: Callable[[Context], Any]) -> Outcome:
        """Have the other end run this with its own context. If this raises, the channel is of no more use."""
        self.send(_Order(task, logs.request_id.get()))
        return self.serve(context)

    def serve(self, context: Context) -> Outcome:
        """Run orders until an outcome arrives."""
        while not isinstance(message := self.receive(), Outcome):
            self.send(_carried_out(context, message))
            del message  # or the last photo would stay in memory until the next
        return message

    def close(self) -> None:
        with self._end, suppress(OSError):  # it tries to flush
            self._stream.close()


def _carried_out(context: Context, order: _Order) -> Outcome:
    logs.request_id.set(order.request_id)
    with timing.recording() as seconds:
        try:
            return Outcome(order.task(context), None, seconds)
        except Exception as error:
            return Outcome(None, problems.settled(error), seconds)
