"""One source for a loop that is compiled on small data, and uses threads on large.

Compiled code can't reach our pool. So Python interprets a `driver`, while compiled callers compile it. Each
heavy step of one is a function that shares a loop among threads, and is `compiled_as` that loop alone.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from separatrix.matrix.compiled.jit import fast_jit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled_as(loop: Callable[..., Any]) -> Callable[[Function], Function]:
    """Compiled code calls `loop` in the place of the decorated function."""

    def mark(function: Function) -> Function:  # Numba's type alone would not keep the loop alive.
        vars(function).update(loop=loop, _numba_type_=getattr(loop, "_numba_type_", None))
        return function

    return mark


def driver(function: Function) -> Function:
    return compiled_as(fast_jit(function))(function)
