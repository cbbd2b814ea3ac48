"""What SMO sees of the data: some columns of the kernel matrix, whose rows it asks for as it goes."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.compiled import simd
from separatrix.matrix.kernels import loops, product, symmetric
from separatrix.matrix.kernels.loops import Points
from separatrix.matrix.kernels.points import Frame
from separatrix.matrix.types import Array

_VALUES_AT_A_TIME = 1 << 20
_WORTH_SYMMETRY, _STRIP = 5000, 960  # Sources.

# Fills `out[slots, offset:]` with K[sources][:, targets], given (sources, targets, out, slots, offset).
Lookup = Callable[[Array, Array, Array, Array, int], None]


class Columns:
    """K[:, rows]. Sources are numbered as in the whole matrix; places count among `rows` and are sorted."""

    def __init__(self, rows: Array, dtype: np.dtype) -> None:
        self.rows = rows
        self.dtype = dtype
        self.width = simd.padded(len(rows), dtype)

    def write(self, sources: Array, out: Array, slots: Array, offset: int) -> None:
        """Put K[source, rows] in `out[slot, offset:]`. Up to `width` places may be overwritten."""
        raise NotImplementedError

    def take(self, places: Array) -> "Columns":
        """Some of the columns, for a single use."""
        raise NotImplementedError

    def narrowed(self, places: Array) -> "Columns":
        """Some of the columns, for many uses."""
        return self.take(places)

    def write_square(self, out: Array) -> None:
        """Put K[rows, rows] in `out`. Each strip of rows is worked out from the diagonal on, and mirrored."""
        places = np.arange(len(self.rows))
        for strip in threads.spans(len(places), _STRIP):
            self.take(places[strip.start :]).write(self.rows[strip], out, places[strip], strip.start)
            _mirror(out[strip, strip.stop : len(places)], out[strip.stop : len(places), strip])

    def own_product(self, places: Array, coefficients: Array) -> Array:
        """`product`, for sources that stand at these places among the columns."""
        return self.product(self.rows[places], coefficients)

    def product(self, sources: Array, coefficients: Array) -> Array:
        """`coefficients @ K[sources, rows]`, in float64."""
        sums = np.zeros(self.width)
        count = max(1, _VALUES_AT_A_TIME // (self.width * loops.TILE)) * loops.TILE
        values = simd.aligned((min(count, len(sources)), self.width), self.dtype, np.zeros)
        for span in threads.spans(len(sources), count):
            slots = np.arange(span.stop - span.start)
            self.write(sources[span], values, slots, 0)
            add_rows(values, slots, coefficients[span], sums)
        return sums[: len(self.rows)]


class Computed(Columns):
    """Values from a formula, worked out on each request."""

    def __init__(self, frame: Frame, points: Points, rows: Array) -> None:
        super().__init__(rows, points.head.dtype)
        self._frame, self._points = frame, points

    @cached_property
    def _targets(self) -> product.Targets:
        return product.Targets(self._frame, self._points, self.rows)

    def write(self, sources: Array, out: Array, slots: Array, offset: int) -> None:
        order = self._order(sources)
        self._targets.write(
            product.sources(self._frame, self._points, sources[order]), out, slots[order], offset
        )

    def take(self, places: Array) -> Columns:
        return Computed(self._frame, self._points, self.rows[places])

    def product(self, sources: Array, coefficients: Array) -> Array:
        mixed = self._order(sources)
        terms = product.one_sum(coefficients[mixed], self.dtype)
        return self._targets.sums(product.sources(self._frame, self._points, sources[mixed]), terms)[0]

    def own_product(self, places: Array, coefficients: Array) -> Array:
        if len(places) < _WORTH_SYMMETRY or self._frame.n_tail:
            return super().own_product(places, coefficients)
        sums, mixed = np.empty(len(self.rows)), self._order(self.rows[places])
        own = self.rows[places[mixed]]
        sums[places[mixed]] = symmetric.own_sums(self._frame, self._points, own, coefficients[mixed])
        if len(others := np.setdiff1d(np.arange(len(sums)), places, assume_unique=True)):
            sums[others] = self.take(others).product(self.rows[places], coefficients)
        return sums

    def _order(self, sources: Array) -> Array:
        """Sources come class by class. Mixing them keeps float32 partial sums small, and so their errors."""
        half, indptr = (len(sources) + 1) // 2, self._points.tail.indptr
        mixed = np.arange(2 * half).reshape(2, half).T.ravel()[: len(sources)]
        if not self._frame.has_sparse_head:
            return mixed
        # Six rows take as long as the longest, so those of a length go together.
        return mixed[np.argsort((indptr[sources + 1] - indptr[sources])[mixed], kind="stable")]


class LookedUp(Columns):
    """Values that come from elsewhere: a stored matrix, or the user's function."""

    def __init__(self, lookup: Lookup, rows: Array, dtype: np.dtype) -> None:
        super().__init__(rows, dtype)
        self._lookup = lookup

    def write(self, sources: Array, out: Array, slots: Array, offset: int) -> None:
        self._lookup(sources, self.rows, out, slots, offset)

    def take(self, places: Array) -> Columns:
        return LookedUp(self._lookup, self.rows[places], self.dtype)


class Joined(Columns):
    """Columns side by side. A pair of classes joins two sets that other pairs use too."""

    def __init__(self, parts: Sequence[Columns]) -> None:
        super().__init__(np.concatenate([part.rows for part in parts]), parts[0].dtype)
        self._parts = parts
        self._starts = np.cumsum([0] + [len(part.rows) for part in parts])
        self.width += simd.padded(1, self.dtype)

    def write(self, sources: Array, out: Array, slots: Array, offset: int) -> None:
        for part, start in zip(self._parts, self._starts.tolist(), strict=False):
            part.write(sources, out, slots, offset + start)

    def take(self, places: Array) -> Columns:
        return Joined([part.take(own) for part, own in self._shares(places)])

    def narrowed(self, places: Array) -> Columns:
        return Joined([part.narrowed(own) for part, own in self._shares(places)])

    def product(self, sources: Array, coefficients: Array) -> Array:
        return np.concatenate([part.product(sources, coefficients) for part in self._parts])

    def _shares(self, places: Array) -> list[tuple[Columns, Array]]:
        cuts = places.searchsorted(self._starts)
        return [
            (part, places[cuts[k] : cuts[k + 1]] - self._starts[k])
            for k, part in enumerate(self._parts)
            if cuts[k] < cuts[k + 1]
        ]


def _mirror(values: Array, out: Array) -> None:
    threads.run(lambda span: np.copyto(out[span], values[:, span].T), threads.spans(len(out), 64))


def add_rows(values: Array, slots: Array, coefficients: Array, sums: Array) -> None:
    """`sums += coefficients @ values[slots]`, on all threads."""
    weights = coefficients.astype(values.dtype)
    width = simd.padded(1, values.dtype)

    def add(span: slice) -> None:
        loops.sum_rows(values, slots, weights, span.start * width, span.stop * width, sums)

    threads.run(add, threads.shares(len(sums) // width, 10 * width * len(slots)))


def gather(matrix: Array, rows: Array, columns: Array, out: Array, slots: Array, offset: int) -> None:
    """`out[slots, offset:] = matrix[rows][:, columns]`, on all threads."""

    def copy(span: slice) -> None:
        loops.gather(matrix, rows[span], columns, out, slots[span], offset)

    threads.run(copy, threads.shares(len(rows), 60 * len(columns)))
