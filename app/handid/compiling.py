"""Numba's compiler, as this project uses it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def compiled_loosely(function: Function) -> Function:
    """Free to add floats in any order, which lets sums use vector instructions."""
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy", fastmath=True)(function))
