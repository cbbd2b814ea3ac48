"""What we change in how Numba compiles a loop.

A loop that another calls is taken only as far as its caller needs. Numba would give it wrappers for Python,
optimise it and make machine code of it, only to link it into the caller and do all that again.
"""

import gc
import signal
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _HeldInterrupt:
    """Stands in for the handler of Ctrl-C."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        self._handler, self._signals = handler, list[Any]()

    def __call__(self, *received: Any) -> None:
        self._signals = [received]

    def deliver(self) -> None:
        if self._signals:
            self._handler(*self._signals.pop())


def _undisturbed(compile: Callable[[Any], Any], signature: Any) -> Any:
    """Hold Ctrl-C back until the loop in hand, or the next of its helpers, is compiled.

    LLVM calls back into Python, where an exception is printed and dropped, and leaves the code half built.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        return compile(signature)
    held = handler if isinstance(handler, _HeldInterrupt) else _HeldInterrupt(handler)
    held.deliver()
    signal.signal(signal.SIGINT, held)
    try:
        return compile(signature)
    finally:
        signal.signal(signal.SIGINT, handler)
        held.deliver()


class _Dispatcher(CPUDispatcher):
    def compile(self, signature: Any) -> Any:
        was_collecting = gc.isenabled()
        gc.disable()  # Full collections of all that has been imported would take a tenth of the time.
        try:
            return _undisturbed(super().compile, signature)
        finally:
            if was_collecting:
                gc.enable()


class _Library(JITCodeLibrary):
    """Holds code to be linked in elsewhere, and gives the engine none."""

    _final_module: Any

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ):
            for function in module.functions:
                if not function.is_declaration and function.linkage.name != "internal":
                    function.linkage = linkage


class _Compiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Helper(_Dispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Left alone, Numba compiles again for each constant that is passed."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)


class Loop(_Dispatcher):
    """Python calls this, and compiled code its twin."""

    @cached_property
    def _twin(self) -> _Helper:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return _Helper(self.py_func, {}, options, _Compiler)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._twin)
