"""The kernel matrix of a training set, never held whole unless that is both possible and quicker."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.compiled import simd
from separatrix.matrix.compiled.jit import frozen
from separatrix.matrix.kernels import gpu, product
from separatrix.matrix.kernels.cache import Cached
from separatrix.matrix.kernels.columns import Columns, Computed, Joined, LookedUp, Lookup, gather
from separatrix.matrix.kernels.points import FAR, FEW_COLUMNS, Frame, Kernel
from separatrix.matrix.kernels.square import Recipe
from separatrix.matrix.magnitudes import GAP
from separatrix.matrix.storage import dense
from separatrix.matrix.types import Array, Rows

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)

_WORTH_CACHING = 150  # Multiply-adds a value.
_WORTH_FLOAT32 = 3e7  # Multiply-adds for the whole matrix.


class Gram:
    """Hands out `Columns` for the rows of some classes. Each class's columns are kept, for all to share.

    `sizes` holds each row's |K(x, x)|, from which rounding errors are judged.
    """

    is_definite = True
    is_thread_safe = True
    is_costly = False
    is_sparse = False
    is_on_gpu = False
    dtype = FLOAT64
    sizes: Array

    def __init__(self, classes: Sequence[Array], n_bytes: float) -> None:
        self.classes = classes
        self.n_bytes = self._cache_bytes = n_bytes
        self.n_rows = 1 + max(int(rows[-1]) for rows in classes)
        self._n_users = threads.available() if len(classes) > 2 else 1
        self._kept: dict[tuple[int, ...], Columns] = {}
        self._whole: Lookup | None = None
        self._lock = threading.RLock()

    @cached_property
    def outsized(self) -> Array:
        """Each row's length over the median length, if it lies past an empty `GAP`, and otherwise 0."""
        lengths = np.sqrt(self.sizes)
        if lengths.max() <= GAP * lengths.min():
            return np.zeros(len(lengths))
        ordered = np.sort(lengths[lengths > 0])
        upper = ordered[max(0, len(ordered) - 1) // 2 :]
        for step in np.flatnonzero(upper[1:] > GAP * upper[:-1])[:1]:
            return np.where(lengths > upper[step], lengths / upper[0], 0)
        return np.zeros(len(lengths))

    def of_rows(self, rows: Array) -> Columns:
        raise NotImplementedError

    def of_classes(self, first: int, second: int) -> Columns:
        """The columns of the first class's rows, then of the second's."""
        rows = np.concatenate([self.classes[first], self.classes[second]])
        if self._whole is not None:
            return LookedUp(self._whole, rows, self.dtype)
        if not self.is_costly:
            return self.of_rows(rows)
        if len(self.classes) == 2:
            return self._shared(first, second)
        return Joined([self._shared(first), self._shared(second)])

    def whole(self) -> Array | None:
        """Every value, in padded rows, if they fit in the memory allowed. They then serve as the cache."""
        rows, width = np.arange(self.n_rows), simd.padded(self.n_rows, self.dtype)
        if self.n_rows * width * self.dtype.itemsize > self.n_bytes:
            return None
        values = simd.aligned((self.n_rows, width), self.dtype)
        if self.is_costly:
            self.of_rows(rows).write_square(values)
            self._whole = partial(gather, frozen(values))
        else:
            self.of_rows(rows).write(rows, values, rows, 0)
        return values

    def recipes(self) -> tuple[Recipe, Recipe] | None:
        """At this precision and in float64, if single rows are cheap and none is outsized."""
        return None

    def in_float64(self) -> "Gram":
        return self

    def float64_product(self, sources: Array, coefficients: Array, targets: Array) -> Array:
        """`coefficients @ K[sources, targets]` at full precision, for a few targets."""
        return self.of_rows(targets).product(sources, coefficients)

    def _shared(self, *classes: int) -> Columns:
        with self._lock:
            if classes not in self._kept:
                rows = np.concatenate([self.classes[k] for k in classes])
                share = self._cache_bytes * len(rows) / self.n_rows
                self._kept[classes] = cache = Cached(self.of_rows(rows), self.n_rows, share, self._n_users)
                if self.is_sparse and len(classes) == 2:  # With text, most rows become support vectors.
                    cache.fill_if_it_fits()
            return self._kept[classes]


class FormulaGram(Gram):
    """Starts in float32 where that pays and has a chance of being enough."""

    def __init__(
        self, kernel: Kernel, X: Rows, classes: Sequence[Array], n_bytes: float, *, float64: bool = False
    ) -> None:
        super().__init__(classes, n_bytes)
        self._X, self.frame, self.is_definite = X, Frame(kernel, X), kernel.is_definite
        self._twin: FormulaGram | None = None
        if not float64 and self.n_rows**2 * self.frame.cost > _WORTH_FLOAT32:
            self._place(FLOAT32)
            is_near = not self.frame.by_differences and self._points.squares.max() < FAR
            float64 = not (is_near and 1e-6 < self.sizes.max() < 1e12) or bool(self.outsized.any())
            vars(self).pop("outsized", None)
        if float64 or self.dtype == FLOAT64:
            self._place(FLOAT64)
        if not self.sizes.max() < 1e280 or not np.isfinite(self._points.squares.max()):
            raise ValueError(
                f"The {kernel.name} kernel overflows at row {np.argmax(self._points.squares)} "
                "(counting from 0). Standardise the columns, or lower gamma or degree."
            )
        self.is_on_gpu, self.is_sparse = self.frame.suits_gpu, self.frame.n_tail > 0
        self.is_costly = self.frame.cost > _WORTH_CACHING and not self.is_on_gpu
        self._resident = gpu.Resident(self.frame, self._points) if self.is_on_gpu else None

    def _place(self, dtype: np.dtype) -> None:
        on_grid = self.frame.place_on_grid(self._X) if dtype == FLOAT32 else None
        self.dtype, self._points = dtype, on_grid or self.frame.place_own(self._X, dtype)
        kernel = self.frame.kernel
        self.sizes = replace(kernel, coef0=abs(kernel.coef0)).diagonal(self._points.squares)

    def of_rows(self, rows: Array) -> Columns:
        if self._resident is not None:
            return gpu.Offloaded(self._resident, rows)
        return Computed(self.frame, self._points, rows)

    def recipes(self) -> tuple[Recipe, Recipe] | None:
        frame, own = self.frame, self._points
        if frame.n_tail or frame.by_differences or frame.n_head > FEW_COLUMNS or self.outsized.any():
            return None
        exact = own if self.dtype == FLOAT64 else frame.place(self._X, FLOAT64)
        rest = frame.kernel.diagonal(own.squares), frame.formula
        return Recipe(own.head, own.bias, *rest), Recipe(exact.head, exact.bias, *rest)

    def in_float64(self) -> Gram:
        with self._lock:
            if self._twin is None:
                # The twin takes over the memory allowed; problems still in float32 go on without a cache.
                self._kept, self._cache_bytes = {}, 0
                self._twin = FormulaGram(self.frame.kernel, self._X, self.classes, self.n_bytes, float64=True)
                self._twin._n_users = self._n_users
            return self._twin

    def float64_product(self, sources: Array, coefficients: Array, targets: Array) -> Array:
        points = self.frame.place(self._X[np.concatenate([sources, targets])], FLOAT64)
        others, own = np.split(np.arange(len(points.bias)), [len(sources)])
        if self._resident is not None and gpu.is_worth_it(self.frame, len(others) * len(own), len(own)):
            columns = gpu.Offloaded(gpu.Resident(self.frame, points, self._resident), own)
            return columns.product(others, coefficients)
        terms = product.one_sum(coefficients, FLOAT64)
        return product.Targets(self.frame, points, own).sums(
            product.sources(self.frame, points, others), terms
        )[0]


class StoredGram(Gram):
    """A precomputed matrix, of which the rows and columns `kept` are used."""

    def __init__(self, matrix: Array, kept: Array, classes: Sequence[Array], n_bytes: float) -> None:
        super().__init__(classes, n_bytes)
        self._matrix, self._kept_columns = frozen(np.ascontiguousarray(matrix)), kept
        self.sizes = np.abs(matrix[np.arange(len(kept)), kept], dtype=np.float64)

    def of_rows(self, rows: Array) -> Columns:
        def lookup(sources: Array, targets: Array, out: Array, slots: Array, offset: int) -> None:
            gather(self._matrix, sources, self._kept_columns[targets], out, slots, offset)

        return LookedUp(lookup, rows, FLOAT64)


class CalledGram(Gram):
    """The user's function of two sets of rows. It is called from one thread, on bounded pieces."""

    is_thread_safe = False
    is_costly = True

    def __init__(
        self, function: Callable[..., Any], X: Rows, classes: Sequence[Array], n_bytes: float
    ) -> None:
        super().__init__(classes, n_bytes)
        self._function, self._X = function, X
        diagonals = [called(function, X[span], X[span]).diagonal() for span in threads.spans(X.shape[0], 64)]
        self.sizes = np.abs(np.concatenate(diagonals))

    def of_rows(self, rows: Array) -> Columns:
        def lookup(sources: Array, targets: Array, out: Array, slots: Array, offset: int) -> None:
            others = self._X[targets]
            for span in threads.spans(len(sources), (1 << 21) // len(targets)):
                values = called(self._function, self._X[sources[span]], others)
                out[slots[span], offset : offset + len(targets)] = values

        return LookedUp(lookup, rows, FLOAT64)


def is_costly(X: Rows) -> bool:
    """Whether kernel values among these rows are worth keeping."""
    return Frame(Kernel("poly"), X).cost > _WORTH_CACHING


def called(function: Callable[..., Any], A: Rows, B: Rows) -> Array:
    """The user's kernel between two sets of rows, checked."""
    values = np.asarray(dense(function(A, B)), dtype=np.float64)
    if values.shape != (A.shape[0], B.shape[0]):
        raise ValueError(
            f"The kernel function returned shape {values.shape} for {A.shape[0]} and {B.shape[0]} rows. "
            "It must return one value for each pair of rows."
        )
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity.")
    return values
