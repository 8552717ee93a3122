"""A cached property for objects that threads work on side by side."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """Before Python 3.12, `functools.cached_property` makes all instances of a class wait on one lock."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> Value:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
