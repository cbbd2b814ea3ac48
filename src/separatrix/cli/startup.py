"""Starting quickly. These steps alter the whole process, so only the command line takes them."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

from separatrix.cli.text import note


class _Deferred(ModuleType):
    """Stands for a module until something in it is used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


@contextmanager
def _standing_in(name: str, stand_in: Any) -> Iterator[None]:
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        if name in sys.modules and sys.modules[name] is stand_in:
            del sys.modules[name]


def load_scikit_learn() -> None:
    """Nine tenths of its start-up goes on two imports that it has no use for here. Both work afterwards."""
    with _standing_in("pandas", None), _standing_in("scipy.stats", _Deferred("scipy.stats")):
        import_module("sklearn.base")
    gc.freeze()  # What has been imported is no garbage, and need not be searched.


def load_model(path: str) -> Any:
    load_scikit_learn()  # Before anything that imports it in the ordinary way.

    from separatrix.files.models import load
    from separatrix.preparation.model import Model

    return Model.of(load(path))


def start_numba() -> None:
    """What Numba would otherwise do on the first call of a compiled loop."""
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.registry import cpu_target

    with global_compiler_lock:
        cpu_target.target_context.refresh()


def announce_compilation() -> None:
    """Say so, once, if Numba has to compile a loop that it has not cached."""
    from numba.core import event

    class Announcer(event.Listener):
        has_spoken = False

        def on_start(self, started: Any) -> None:
            if not self.has_spoken:
                self.has_spoken = True
                is_kept = started.data["dispatcher"].stats.cache_path is not None
                advice = "To keep the result, set NUMBA_CACHE_DIR to a folder that you can write to."
                later = "Later runs reuse the result." if is_kept else advice
                note(f"Compiling for this machine, which takes some seconds. {later}")

        def on_end(self, _: Any) -> None: ...

    event.register("numba:compile", Announcer())
