"""Refusing a job that can't fit, before it starts: the system would grant its memory, and kill it later."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from math import inf
from pathlib import Path, PurePosixPath

SURELY_FITS = 1 << 26  # Bytes for which it isn't worth asking.

_M_ARENA_MAX = -8  # From glibc's malloc.h.
_PROCESS, _CGROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")


def limit() -> float:
    """The bytes that this process may still take, under the machine's, its cgroups' and ulimit's limits."""
    if os.name != "posix":  # Windows refuses at once what it can't provide.
        return inf
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    mapped, resident, of_files, data = (page * count for count in _pages_in_use())
    rooms = [most - (resident - of_files) for most in (page * os.sysconf("SC_PHYS_PAGES"), *_cgroup_limits())]
    for kind, used in (resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data):
        if (most := resource.getrlimit(kind)[0]) > 0:
            rooms.append(most - used)
    return max(0, min(rooms))


def _pages_in_use() -> list[int]:
    try:
        counts = (_PROCESS / "statm").read_bytes().split()
    except OSError:  # Only Linux tells.
        return [0] * 4
    return [int(counts[place]) for place in (0, 1, 2, 5)]


def _cgroup_limits() -> Iterator[int]:
    """Those of the process's own group and of each above it: SLURM and systemd set theirs part way down."""
    groups = {"": "/", "memory": "/"}  # By controller. Version 2 names none.
    with suppress(OSError):
        for line in os.fsdecode((_PROCESS / "cgroup").read_bytes()).splitlines():
            _, controllers, group = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), group)
    for controller, name in ("", "memory.max"), ("memory", "memory.limit_in_bytes"):
        own = PurePosixPath(groups[controller].lstrip("/"))
        for folder in own, *own.parents:
            with suppress(OSError, ValueError):  # A container sees only part of the tree, and "max" is none.
                yield int((_CGROUPS / controller / folder / name).read_bytes())


def spare_address_space() -> None:
    """Under `ulimit -v`, what is merely reserved counts, and Polars aborts the process when none is left.

    The allocators of C and of Polars each reserve tens of megabytes for every thread. This has them share.
    """
    if sys.platform != "linux":
        return
    import resource

    if (most := resource.getrlimit(resource.RLIMIT_AS)[0]) < 0:
        return
    import ctypes

    n_arenas = max(1, most >> 30)
    if n_arenas < 8 * (n_cores := len(os.sched_getaffinity(0))):
        if "MALLOC_ARENA_MAX" not in os.environ and hasattr(libc := ctypes.CDLL(None), "mallopt"):
            libc.mallopt(_M_ARENA_MAX, n_arenas)
        os.environ.setdefault("_RJEM_MALLOC_CONF", f"narenas:{n_arenas},retain:false,background_thread:false")
    if 2 * n_arenas < n_cores:
        os.environ.setdefault("POLARS_MAX_THREADS", str(2 * n_arenas))


def reuse_freed_arrays() -> None:
    """Once it has freed so large a block, glibc reuses smaller ones instead of faulting in new pages.

    Those faults would take a third of a fit to a narrow table. The block itself is never touched.
    """
    with suppress(MemoryError):
        bytes(30 << 20)


def require(n_values: float, job: str, advice: str) -> None:
    """Raise `MemoryError` if the job's float64 values can't fit."""
    if 8 * n_values > SURELY_FITS and 8 * n_values > (most := limit()):
        raise MemoryError(
            f"{job} needs about {_size(8 * n_values)} of memory, and beyond what it holds already this "
            f"process may use {_size(most)}. {advice}"
        )


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
