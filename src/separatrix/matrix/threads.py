"""Parallel work: `nogil` loops and BLAS calls on a pool of Python threads.

Numba's own `parallel=True` is unsafe under fork or concurrent callers. So we run the threads, and
hold BLAS to one thread meanwhile, because its idle threads spin.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import count
from queue import SimpleQueue
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS, so that the controller finds it too.
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from separatrix.matrix import accelerate

Item = TypeVar("Item")
Result = TypeVar("Result")

# Waking a thread costs about as much as this many multiply-adds on data in memory.
WORTH_A_THREAD = 400_000
# In multiply-adds on data in registers: the least worth a task, and the most between two checks for Ctrl-C.
_LEAST_WORK, _MOST_WORK = 4_000_000, 2_000_000_000


class _Caller(threading.local):
    budget = 1
    job: "_Job | None" = None


class _Process:
    """What concurrent fits share: the pool, and the BLAS setting that the last one out restores."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.offers: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.n_helpers = 0
        self.fits = 0
        self.blas_threads: list[int] = []


class _AbandonedError(Exception):
    """Ends a task whose sibling has failed or was interrupted."""


_caller = _Caller()
_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Process.__init__(_process))


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas(numbers: list[int]) -> None:
    """threadpoolctl 3.8 lets only the first thread that sets OpenBLAS do so again, and ignores the rest.

    Fits begin and end on any thread, so we take that right, and then leave it free for the caller.
    """
    for library, number in zip(_blas(), numbers, strict=True):
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(number)
        release(force=True)


_cores = cache(cpu_count)


def count_for(n_jobs: int | None) -> int:
    """All cores for -1, all but one for -2, and so on, and never more than there are.

    None is all cores too, unless OMP_NUM_THREADS is fewer: that is how joblib tells a worker its share.
    """
    if n_jobs == 0:
        raise ValueError("n_jobs=0 leaves no thread to work on. Use None for all cores.")
    if n_jobs is None:
        share = os.environ.get("OMP_NUM_THREADS", "")
        n_jobs = int(share) if share.isdecimal() and int(share) else -1
    return max(1, min(n_jobs if n_jobs > 0 else _cores() + 1 + n_jobs, _cores()))


@contextmanager
def limit(n_jobs: int | None) -> Iterator[None]:
    """Let `run` use the threads that `n_jobs` asks for."""
    wanted, before, release = count_for(n_jobs), _caller.budget, accelerate.hold()
    with _process.lock:
        if _process.fits == 0:
            _process.blas_threads = [library.get_num_threads() for library in _blas()]
            _set_blas([1] * len(_blas()))
        _process.fits += 1
    try:
        inside_a_task = _caller.job is not None
        _caller.budget = 1 if inside_a_task else wanted
        yield
    except SystemError as error:  # What Numba makes of a Ctrl-C that it meets while returning an array.
        cause: BaseException = error
        while isinstance(cause, SystemError) and cause.__cause__:
            cause = cause.__cause__
        raise cause from cause.__cause__
    finally:
        release()
        _caller.budget = before
        with _process.lock:
            _process.fits -= 1
            if _process.fits == 0:
                _set_blas(_process.blas_threads)


def available() -> int:
    """How many threads `run` would use here. Inside one of its tasks that is one."""
    return _caller.budget


def checkpoint() -> None:
    """Called between bounded pieces of work, so that Ctrl-C reaches the pool's threads too."""
    if _caller.job is not None and _caller.job.errors:
        raise _AbandonedError


def _serve(offers: SimpleQueue[Callable[[], None]]) -> None:
    accelerate.hold()
    while True:
        offers.get()()


def _helpers(wanted: int) -> int:
    """Start enough threads for every fit in progress, and say how many to ask. If none can start, none."""
    with _process.lock, suppress(RuntimeError):
        while _process.n_helpers < min(wanted * _process.fits, 4 * _cores()):
            threading.Thread(target=_serve, args=[_process.offers], name="separatrix", daemon=True).start()
            _process.n_helpers += 1
    return min(wanted, _process.n_helpers)


class _Job:
    """One call of `run`. Futures would cost it more than many a task does, so it uses bare locks."""

    def __init__(self, task: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self.task, self.items, self.tickets = task, items, count()
        self.results: list[Any] = [None] * len(items)
        self.errors: list[BaseException] = []

    def work(self) -> None:
        budget, _caller.budget, _caller.job = _caller.budget, 1, self
        try:
            while not self.errors and (index := next(self.tickets)) < len(self.items):
                self.results[index] = self.task(self.items[index])
        except BaseException as error:
            self.errors.append(error)
        finally:
            _caller.budget, _caller.job = budget, None

    def help(self, seat: threading.RLock) -> None:
        if seat.acquire(blocking=False):  # Otherwise the caller has finished, and taken it back.
            self.work()
            seat.release()


def run(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[task(item) for item in items]`, shared between the caller's thread and the pool."""
    if _caller.budget == 1 or len(items) < 2:
        results = []
        for item in items:
            checkpoint()
            results.append(task(item))
        return results
    job, seats = _Job(task, items), [threading.RLock() for _ in range(_helpers(_caller.budget - 1))]
    try:
        for seat in seats[: len(items) - 1]:
            _process.offers.put(partial(job.help, seat))
        job.work()
        for seat in seats:
            seat.acquire()
    except BaseException as error:  # Ctrl-C, between tasks.
        job.errors.insert(0, error)
        for seat in seats:
            seat.acquire()
    results, errors = job.results, job.errors
    vars(job).clear()  # An offer that no helper has reached yet must not keep the caller's arrays alive.
    if errors:
        raise errors[0]
    return results


def shares(length: int, work_each: float) -> list[slice]:
    """`range(length)` in ever shorter slices, so that threads take few and finish together.

    They vary with the number of threads, so they suit only work whose result doesn't vary with them.
    """
    least, most = int(_LEAST_WORK / max(work_each, 1)) + 1, int(_MOST_WORK / max(work_each, 1)) + 1
    n_threads, cuts = available(), [0]
    while cuts[-1] < length:  # Each thread's next slice is its part of six sevenths of what is left.
        size = min(max((length - cuts[-1]) * 6 // (7 * n_threads - (n_threads == 1)), least), most)
        cuts += range(cuts[-1] + size, min(cuts[-1] + n_threads * size, length + size - 1) + 1, size)
    return list(map(slice, cuts, [*cuts[1:-1], length])) if length else []


def spans(length: int, size: int) -> list[slice]:
    """`range(length)` in consecutive slices of at most `size`."""
    size = max(1, size)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
