"""The one way in which loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

from separatrix.matrix.compiled.code_cache import CodeCache
from separatrix.matrix.compiled.dispatch import Loop

# Enough to vectorise sums. Full fastmath would also assume that there are no infinities.
_REORDERING = {"reassoc", "contract", "nsz", "arcp"}


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    if vars(numba.config)["DISABLE_JIT"]:
        return function
    options |= {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = Loop(function, {}, options | {"_nrt": not hasattr(function, "borrows")})
    with suppress(RuntimeError):  # No folder is writable: compile in each process instead.
        dispatcher._cache = CodeCache(function)
    return dispatcher


def jit(function: Callable[..., Any]) -> Any:
    """Compile a loop, cached on disk and free of the GIL, with arithmetic in the order written."""
    return _compile(function, fastmath=False)  # Left unsaid, it would be inherited from the first caller.


def fast_jit(function: Callable[..., Any]) -> Any:
    """Like `jit`, but sums may be reordered, which lets them use vector instructions."""
    return _compile(function, fastmath=_REORDERING)


def borrowing(function: Callable[..., Any]) -> Any:
    """Goes under `jit`, on a loop that makes and returns no array. It then keeps no counts of references.

    Those are atomic, so threads that share an array contend for its count, and they are slow to compile.
    """
    vars(function)["borrows"] = True
    return function


def frozen(array: Any) -> Any:
    """A read-only view. Numba compiles again for read-only arrays, so users' data is always passed so."""
    view = array.view()
    view.flags.writeable = False
    return view
