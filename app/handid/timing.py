"""Where the time goes, for benchmarks and metrics. A stage's time leaves out the stages nested in it."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_seconds: ContextVar[defaultdict[str, float]] = ContextVar("seconds")


@contextmanager
def recording() -> Iterator[dict[str, float]]:
    seconds = defaultdict[str, float](float)
    token = _seconds.set(seconds)
    try:
        yield seconds
    finally:
        _seconds.reset(token)


def add(spent: dict[str, float]) -> None:
    """Count what was recorded in another process."""
    seconds = _seconds.get(defaultdict(float))
    for name in spent:
        seconds[name] += spent[name]


@contextmanager
def stage(name: str) -> Iterator[None]:
    seconds = _seconds.get(defaultdict(float))
    start, counted = time.perf_counter(), sum(seconds.values())
    try:
        yield
    finally:
        nested = sum(seconds.values()) - counted
        seconds[name] += time.perf_counter() - start - nested
