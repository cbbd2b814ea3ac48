"""A block of dense rows."""

from dataclasses import dataclass
from operator import iadd
from typing import Any, ClassVar

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.compiled.jit import frozen, jit
from separatrix.matrix.products import (
    TILE,
    multiply_chosen,
    multiply_vector,
    multiply_vector_transposed,
    ordered_sum,
    shared_spans,
    tiled_gram,
)
from separatrix.matrix.rowwise import DenseRows
from separatrix.matrix.storage import multiply_tall
from separatrix.matrix.types import Array, Rows


@dataclass(frozen=True)
class DenseBlock:
    """X - centre. Each value is centred before it is used, so offsets cost no digits."""

    X: Array
    centre: Array
    is_sparse: ClassVar[bool] = False
    has_remainder: ClassVar[bool] = False

    @staticmethod
    def of(X: Rows) -> "DenseBlock":
        """X is copied only if it is not in C order."""
        if not X.flags.c_contiguous:
            source, X = X, np.empty_like(X, order="C")
            spans = threads.spans(len(X), max(64, TILE // X.shape[1]))
            threads.run(lambda span: np.copyto(X[span], source[span]), spans)
        return DenseBlock(frozen(X), np.zeros(X.shape[1]))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.X), len(self.centre)

    @property
    def n_stored(self) -> int:
        return self.X.size

    @property
    def values(self) -> Array:
        """All that is stored, flat and not centred."""
        return self.X.reshape(-1)

    @property
    def rows(self) -> Any:
        """What `rowwise` takes. These rows less `remainder` are the block."""
        return DenseRows(self.X, self.centre)

    @property
    def remainder(self) -> Array:
        return np.zeros(len(self.centre))

    def moved(self, centre: Array) -> "DenseBlock":
        return DenseBlock(self.X, centre)

    def part(self, span: slice) -> "DenseBlock":
        return DenseBlock(self.X[span], self.centre)

    def take(self, chosen: Array) -> "DenseBlock":
        return DenseBlock(frozen(take_dense(self.X, chosen)), self.centre)

    def of_columns(self, columns: Array) -> "DenseBlock":
        return DenseBlock(frozen(self.X.take(columns, 1)), self.centre[columns])

    def with_cells(self, rows: Array, columns: Array, values: Array | float) -> "DenseBlock":
        X = self.X.astype(np.float64)
        X[rows, columns] = values + self.centre[columns]
        return DenseBlock(frozen(X), self.centre)

    def joined(self, extra: Array) -> "DenseBlock":
        return DenseBlock(frozen(np.vstack([self.X, extra + self.centre])), self.centre)

    def multiply(self, W: Array, out: Array) -> None:
        if W.ndim == 1 and len(W) >= 64:
            multiply_chosen(self.rows, np.arange(len(out)), W, out)
        elif W.ndim == 1:
            multiply_vector(self.rows, W, out)
        else:
            for span, tile in self._tiles():
                multiply_tall(tile, W, out[span])

    def multiply_transposed(self, R: Array) -> Array:
        out = np.zeros((self.shape[1], *R.shape[1:]))
        if R.ndim == 1:
            multiply_vector_transposed(self.rows, R, out)
        else:
            for span, tile in self._tiles():
                out += tile.T @ R[span]
        return out

    def gram(self, chosen: Array, weights: Array, factors: Array, dtype: Any) -> Array:
        """The sum of weight * y y' over the chosen rows, for y = (1, row * factors)."""
        return tiled_gram(self, chosen, weights, factors, dtype)

    def row_gram(self, scale: Array) -> Array:
        """The products of the rows over `scale` with each other."""
        (n, d), is_scaled = self.shape, (scale != 1).any()

        def task(span: slice) -> Array:
            gram: Any = None
            buffer = np.empty((n, min(d, max(1800, 2 * n))))  # Rows a power of two apart share cache sets.
            for piece in threads.spans(span.stop - span.start, buffer.shape[1]):
                threads.checkpoint()
                panel = buffer[:, : piece.stop - piece.start]
                np.subtract(self.X[:, span][:, piece], self.centre[span][piece], out=panel)
                if is_scaled:
                    panel *= 1 / scale[span][piece]
                gram = panel @ panel.T if gram is None else iadd(gram, panel @ panel.T)
            return gram

        # It is a fit's first large job, so a second thread must also pay for waking an idle core.
        return ordered_sum(threads.run(task, shared_spans(d, n * d * (0.25 + n / 64), n * n)))

    def moments(self, shares: Array, guess: Array) -> Array:
        """The sums of share * (row - guess) and of share * (row - guess)^2, over `rows`."""
        sums = np.zeros((4, len(guess)))[:2]  # The spare lines keep threads off each other's cache lines.
        _moments(self.rows, shares, guess, *sums)
        return sums

    def _tiles(self) -> Any:
        n, d = self.shape
        height, is_centred = min(n, max(128, TILE // d)), self.centre.any()
        buffer = np.empty((height, d))
        for span in threads.spans(n, height):
            tile, spare = self.X[span], buffer[: span.stop - span.start]
            if tile.dtype != np.float64:  # NumPy subtracts slowly from another type.
                spare[:], tile = tile, spare
            yield span, np.subtract(tile, self.centre, out=spare) if is_centred else tile


def take_dense(X: Array, chosen: Array) -> Array:
    if not X.flags.c_contiguous:
        return X[chosen]
    out = np.empty((len(chosen), X.shape[1]), X.dtype)
    spans = threads.spans(len(chosen), threads.WORTH_A_THREAD // X.shape[1])
    threads.run(lambda span: X.take(chosen[span], 0, out[span], "wrap"), spans)
    return out


@jit
def _moments(rows: DenseRows, shares: Array, guess: Array, first: Array, second: Array) -> None:
    for i in range(len(shares)):
        share = shares[i]
        for j in range(len(guess)):
            deviation = rows.X[i, j] - rows.centre[j] - guess[j]
            first[j] += share * deviation
            second[j] += share * deviation * deviation
