"""Keeps rows of kernel values where working them out again would cost more than reading them."""

import threading

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.compiled import simd
from separatrix.matrix.compiled.jit import frozen
from separatrix.matrix.kernels.columns import Columns, add_rows, gather
from separatrix.matrix.types import Array

_OWN_SHARE = 0.7  # Of the memory allowed. The rest is for the narrower caches that shrinking makes.


class Cached(Columns):
    """Keeps the rows last used in a product. Threads may share it."""

    def __init__(self, inner: Columns, n_sources: int, n_bytes: float, n_users: int = 1) -> None:
        super().__init__(inner.rows, inner.dtype)
        self.inner, self.width = inner, inner.width
        row_bytes = inner.width * self.dtype.itemsize
        capacity = min(n_sources, int(_OWN_SHARE * n_bytes // row_bytes))
        self._spare_bytes = (n_bytes - capacity * row_bytes) / n_users
        self._values = simd.aligned((capacity, inner.width), self.dtype)  # Untouched until used.
        self._slot_of = np.full(n_sources, -1, np.int32)
        self._owners = np.empty(capacity, np.intp)
        self._last_used = np.empty(capacity, np.int64)
        self._n_filled = self._clock = 0
        self._lock = threading.RLock()

    def write(self, sources: Array, out: Array, slots: Array, offset: int) -> None:
        self.take(np.arange(len(self.rows))).write(sources, out, slots, offset)

    def take(self, places: Array) -> Columns:
        return _View(self, places)

    def narrowed(self, places: Array) -> Columns:
        return Cached(self.take(places), len(self._slot_of), self._spare_bytes)

    def product(self, sources: Array, coefficients: Array) -> Array:
        # Either way the terms are added in the same order, so what the cache holds never alters a bit.
        with self._lock:
            slots = self._admit(sources)
            if slots.min(initial=0) < 0:
                return super().product(sources, coefficients)
            sums = np.zeros(self.width)
            add_rows(self._values, slots, coefficients, sums)
        return sums[: len(self.rows)]

    def fill_if_it_fits(self) -> None:
        """Start a new cache with the row of every column, which symmetry gives at about half the price."""
        if (n := len(self.rows)) <= len(self._owners):
            self._touch(0, n)
            self.inner.write_square(self._values)
            self._slot_of[self.rows], self._owners[:n], self._n_filled = np.arange(n), self.rows, n
            self._last_used[:n] = 0

    def copy_kept(self, sources: Array, places: Array, out: Array, slots: Array, offset: int) -> Array:
        """Write the values of the sources that are here, and say which those were."""
        with self._lock:
            own = self._slot_of[sources].astype(np.intp)
            is_kept = own >= 0
            gather(frozen(self._values), own[is_kept], places, out, slots[is_kept], offset)
        return is_kept

    def _touch(self, begin: int, end: int) -> None:
        """Have the system provide these rows' pages. Otherwise the first task to write would wait for all."""
        pages = self._values[begin:end].reshape(-1)[:: 4096 // self.dtype.itemsize]
        threads.run(lambda span: np.copyto(pages[span], 0), threads.spans(len(pages), 512))

    def _admit(self, sources: Array) -> Array:
        """Each source's slot, filled; or -1 for those that there is no room for."""
        self._clock += 1
        slots = self._slot_of[sources].astype(np.intp)
        self._last_used[slots[slots >= 0]] = self._clock
        missing = np.flatnonzero(slots < 0)
        free = np.arange(self._n_filled, min(self._n_filled + len(missing), len(self._owners)))
        self._touch(self._n_filled, self._n_filled + len(free))
        if len(free) < len(missing):
            idle = np.flatnonzero(self._last_used[: self._n_filled] < self._clock)
            oldest = idle[np.argsort(self._last_used[idle], kind="stable")[: len(missing) - len(free)]]
            self._slot_of[self._owners[oldest]] = -1
            free, missing = np.append(free, oldest), missing[: len(free) + len(oldest)]
        if len(free):
            self.inner.write(sources[missing], self._values, free, 0)
            self._n_filled = max(self._n_filled, int(free.max()) + 1)
            slots[missing] = self._slot_of[sources[missing]] = free
            self._owners[free], self._last_used[free] = sources[missing], self._clock
        return slots


class _View(Columns):
    """Some of a cache's columns: copied where it has the row, worked out where it has not."""

    def __init__(self, cache: Cached, places: Array) -> None:
        super().__init__(cache.rows[places], cache.dtype)
        self._cache, self._places = cache, places
        self._inner = cache.inner if len(places) == len(cache.rows) else cache.inner.take(places)

    def write(self, sources: Array, out: Array, slots: Array, offset: int) -> None:
        is_missing = ~self._cache.copy_kept(sources, self._places, out, slots, offset)
        if is_missing.any():
            self._inner.write(sources[is_missing], out, slots[is_missing], offset)

    def take(self, places: Array) -> Columns:
        return _View(self._cache, self._places[places])
