"""A cached property for objects that threads work on side by side."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """Before Python 3.12, `functools.cached_property` makes all instances of a class wait on one lock."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> Value:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


class LazyList(Sequence[Value]):
    """Each item is made when it is first read, and its maker, with all that it holds, is then let go."""

    def __init__(self, makers: Iterable[Callable[[], Value]]) -> None:
        self._makers, self._made = dict(enumerate(makers)), dict[int, Value]()

    def __len__(self) -> int:
        return len(self._makers) + len(self._made)

    def __getitem__(self, place: int) -> Value:  # type: ignore[override]
        place = range(len(self))[place]
        if place not in self._made:
            self._made[place] = self._makers[place]()
            del self._makers[place]
        return self._made[place]
