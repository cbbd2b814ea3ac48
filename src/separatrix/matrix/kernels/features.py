"""Nystroem features as a design: row i is W'K(basis, x_i), worked out a tile at a time and never stored.

A product applies W to the vector, not to the rows, so a pass costs rows x basis rows kernel values.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.design import Design
from separatrix.matrix.kernels.basis import CalledValues, FormulaValues
from separatrix.matrix.products import ordered_sum
from separatrix.matrix.types import Array

Values = CalledValues | FormulaValues

_TASK = 1e8  # Multiply-adds: a few milliseconds.
_TILE_ROWS, _STRIP = 1024, 256
_MOST_GRAMS = 1 << 24  # The values in the partial sums of a Gram matrix.
_FLOAT32_ERROR = 1e-2  # Of a row of features, as a share of its length.


class KernelFeatures(Design):
    """The features of some `rows` of the values' X. It has a design's products, but no cells to survey."""

    def __init__(self, values: Values, whitening: Array, rows: Array | None = None) -> None:
        self._values, self._whitening = values, whitening
        self._rows = np.arange(values.X.shape[0]) if rows is None else rows
        self._rough: Values | None = None
        vars(self).update(
            shape=(len(self._rows), whitening.shape[1]), scale=np.ones(whitening.shape[1]), wild=None
        )

    @property
    def centre(self) -> Array:
        return np.zeros(self.shape[1])

    def centred(self) -> "KernelFeatures":
        return self

    def take(self, rows: Array) -> "KernelFeatures":
        """Nothing is copied."""
        part = KernelFeatures(self._values, self._whitening, self._rows[rows])
        part._rough = self._rough
        return part

    def of_columns(self, columns: Array) -> "KernelFeatures":
        return KernelFeatures(self._values, self._whitening[:, columns], self._rows)

    def allow_float32(self) -> "KernelFeatures":
        """Give this, and what is taken from it, a `rough` twin, unless W magnifies rounding too much."""
        if (rough := self._values.in_float32()) is not None:
            sample = self._sample
            with np.errstate(over="ignore", invalid="ignore"):
                errors = (rough.tile(sample) - self._values.tile(sample)) @ self._whitening
                if np.sum(errors**2) < _FLOAT32_ERROR**2 * len(sample) * self.typical_square:
                    self._rough = rough
        return self

    @property
    def rough(self) -> "KernelFeatures":
        """The same features, at over twice the speed where float32 is allowed."""
        return self if self._rough is None else KernelFeatures(self._rough, self._whitening, self._rows)

    @property
    def _sample(self) -> Array:
        return self._rows[:: -(-len(self._rows) // 64)].copy()

    @cached_property
    def typical_square(self) -> float:
        squares = np.sum((self._values.tile(self._sample) @ self._whitening) ** 2, axis=1)
        return float(squares.mean()) or 1.0

    def multiply(self, W: Array, rows: Array | None = None) -> Array:
        chosen = self._rows if rows is None else self._rows[rows]
        coefficients, out = np.atleast_2d((self._whitening @ W).T), np.empty((W[0].size, len(chosen)))

        def task(span: slice) -> None:
            out[:, span] = self._values.times(chosen[span], coefficients)

        self._run(task, self._spans(len(chosen)))
        return out[0] if W.ndim == 1 else out.T

    def multiply_transposed(self, R: Array) -> Array:
        if R.ndim == 2:
            return np.column_stack([self.multiply_transposed(column) for column in R.T])
        used = np.flatnonzero(R)
        rows, factors = self._rows[used], R[used]
        sums = self._run(lambda span: self._values.summed(rows[span], factors[span]), self._spans(len(used)))
        return ordered_sum(sums) @ self._whitening if sums else np.zeros(self.shape[1])

    def gram(
        self,
        weights: Array | None = None,
        rows: Array | None = None,
        *,
        ones: bool = False,
        dtype: Any = np.float64,
    ) -> Array:
        """No weight is negative. A `rough` design's is always in float32."""
        chosen, order = self._rows if rows is None else self._rows[rows], self.shape[1] + 1
        roots = np.ones(len(chosen)) if weights is None else np.sqrt(weights)

        def task(span: slice) -> Array:
            gram = np.zeros((order, order))
            for piece in threads.spans(span.stop - span.start, _TILE_ROWS):
                threads.checkpoint()
                tile = self._filled(chosen[span][piece], dtype)
                tile *= roots[span][piece, None].astype(tile.dtype)
                gram += np.dot(tile.T, tile)
            return gram

        most = min(16, len(chosen) // _TILE_ROWS, _MOST_GRAMS // order**2)
        count = 1 << max(1, most.bit_length() - 1)
        gram = ordered_sum(
            self._run(task, threads.spans(len(chosen), -(-len(chosen) // count)))
            or [np.zeros((order, order))]
        )
        return gram if ones else gram[1:, 1:].copy()

    def squares(self, weights: Array | None = None) -> Array:
        weights = np.ones(self.shape[0]) if weights is None else weights
        return self.gram(weights / weights.sum()).diagonal()

    def dense(self, rows: Array | None = None, *, ones: bool = False, dtype: Any = np.float64) -> Array:
        chosen = self._rows if rows is None else self._rows[rows]
        out = np.empty((len(chosen), self.shape[1] + ones), dtype)

        def task(span: slice) -> None:
            out[span] = self._filled(chosen[span], dtype)[:, 1 - ones :]

        self._run(task, threads.spans(len(chosen), _TILE_ROWS // 2))
        return out

    def _filled(self, rows: Array, dtype: Any) -> Array:
        """(1, features), by strips of W, which skip the zeros below its diagonal."""
        values = self._values.tile(rows)
        tile = np.ones((len(rows), self.shape[1] + 1), values.dtype)
        for strip, part in self._strips(values.dtype):
            np.matmul(values[:, : len(part)], part, out=tile[:, 1:][:, strip])
        return tile if tile.itemsize <= np.dtype(dtype).itemsize else tile.astype(dtype)

    def _strips(self, dtype: Any) -> list[tuple[slice, Array]]:
        skipped = len(self._whitening) - self.shape[1]  # By `of_columns`.
        strips = threads.spans(self.shape[1], _STRIP)
        return [(strip, self._whitening[: strip.stop + skipped, strip].astype(dtype)) for strip in strips]

    def _spans(self, n_rows: int) -> list[slice]:
        most = max(64, int(_TASK / (self._values.cost * len(self._whitening))))
        return threads.spans(n_rows, min(most, 1 << 14))

    def _run(self, task: Callable[[slice], Any], spans: list[slice]) -> list[Any]:
        return threads.run(task, spans) if self._values.is_thread_safe else [task(span) for span in spans]
