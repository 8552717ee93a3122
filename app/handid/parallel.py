"""`map` on every core of this machine, or of the cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from handid.settings import load_settings, usable_cores

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
WAITING_FOR_EACH_CORE = 8


def in_order(
    start: Callable[[Any], Any], finish: Callable[[Any], Any], items: Iterable[Any], cores: int
) -> Iterator[Any]:
    """Items are taken only a little ahead of their results, so a large input is never all in memory."""
    running = deque[Any]()
    for item in items:
        running.append(start(item))
        if len(running) > WAITING_FOR_EACH_CORE * cores:
            yield finish(running.popleft())
    yield from map(finish, running)


def on_all_cores(
    work: Callable[[Any], Any], items: Iterable[Any], cores: int | None = None
) -> Generator[Any, None, None]:
    cores = cores or usable_cores()
    pool = ThreadPoolExecutor(cores)
    try:
        yield from in_order(lambda item: pool.submit(work, item), Future.result, items, cores)
    finally:
        pool.shutdown(cancel_futures=True)


def widest() -> Mapper:
    """The cluster, if there is one."""
    if address := load_settings().ray_address:
        from handid.cluster import spread

        return partial(spread, address)
    return on_all_cores
