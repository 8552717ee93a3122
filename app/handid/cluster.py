"""The Ray cluster at HANDID_RAY_ADDRESS. Ray is an extra, so this is imported only when that is set."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

from handid.errors import SetupError
from handid.parallel import in_order

try:
    import ray
except ModuleNotFoundError:
    raise SetupError("HANDID_RAY_ADDRESS needs Ray. Install handid with its `ray` extra.") from None

__all__ = ["connect", "ray", "spread"]


@cache
def connect(address: str) -> None:
    try:
        ray.init(address, namespace="handid", log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise SetupError(f"The Ray cluster at HANDID_RAY_ADDRESS cannot be reached: {error}") from None


def _call(work: Callable[[Any], Any], item: Any) -> Any:
    return work(item)


def spread(address: str, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Like `map`, on the cluster's cores. `work` is sent to each node once."""
    connect(address)
    start, cores = partial(ray.remote(_call).remote, ray.put(work)), int(ray.cluster_resources().get("CPU", 1))
    return in_order(start, ray.get, items, cores)
