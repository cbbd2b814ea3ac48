"""A block of sparse rows."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from separatrix.matrix import threads
from separatrix.matrix.compiled.jit import fast_jit, frozen, jit
from separatrix.matrix.products import multiply_vector, multiply_vector_transposed, tiled_gram
from separatrix.matrix.rowwise import SparseRows, row_adds, row_dots, row_entry, row_span
from separatrix.matrix.types import Array, Rows

_DENSE_ENOUGH = 0.15  # Above this share of stored values, BLAS on filled-in tiles beats sparse loops.


@dataclass(frozen=True)
class SparseBlock:
    """CSR rows less `remainder`, which is taken from the results, so that zeros stay zeros."""

    rows: SparseRows
    remainder: Array
    centre: Array
    has_remainder: bool
    is_sparse: ClassVar[bool] = True

    @staticmethod
    def of(X: Rows) -> "SparseBlock":
        origin = np.zeros(X.shape[1])
        return SparseBlock(rows_of(X), origin, origin, False)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows.starts) - 1, len(self.centre)

    @property
    def n_stored(self) -> int:
        return len(self.values)

    @property
    def values(self) -> Array:
        return self.rows.values[self.rows.starts[0] : self.rows.starts[-1]]

    def csr(self) -> Rows:
        values, columns, starts = self.rows
        span = slice(starts[0], starts[-1])
        parts = values[span], columns[span].view(np.int32), (starts - starts[0]).astype(np.int64)
        return sparse.csr_matrix(parts, shape=self.shape)

    def moved(self, centre: Array) -> "SparseBlock":
        """Columns that hug a distant centre would cancel later. They are nearly full, so centre them now."""
        remainder = centre - (self.centre - self.remainder)
        values, columns, starts = self.rows
        n = self.shape[0]
        places = np.concatenate([np.arange(*starts[i : i + 2].tolist()) for i in np.arange(7) * n // 7])
        middle = remainder[columns[places]]
        is_near = abs(values[places] - middle) < abs(middle) / 64
        near, votes = np.unique(columns[places][is_near], return_counts=True)
        far = near[votes > 3]
        rows = self.rows
        if len(far):
            parts = np.tile(remainder[far], n), np.tile(far, n), np.arange(n + 1) * len(far)
            rows, remainder[far] = rows_of(self.csr() - sparse.csr_matrix(parts, self.shape)), 0
        return SparseBlock(rows, remainder, centre, bool(remainder.any()))

    def scaled(self, scale: Array) -> "SparseBlock":
        """The whole block over `scale`, with a float64 copy of its values."""
        (values, columns, _), factors, out = self.rows, 1 / scale, np.empty(len(self.rows.values))
        spans = threads.spans(len(values), threads.WORTH_A_THREAD)
        threads.run(lambda span: _scale(values[span], columns[span], factors, out[span]), spans)
        rows = self.rows._replace(values=frozen(out))
        return SparseBlock(rows, self.remainder * factors, self.centre * factors, self.has_remainder)

    def part(self, span: slice) -> "SparseBlock":
        return replace(self, rows=self.rows._replace(starts=self.rows.starts[span.start : span.stop + 1]))

    def take(self, chosen: Array) -> "SparseBlock":
        return replace(self, rows=SparseRows(*map(frozen, take_sparse(self.rows, chosen))))

    def of_columns(self, columns: Array) -> "SparseBlock":
        rows = rows_of(self.csr()[:, columns])
        return SparseBlock(rows, self.remainder[columns], self.centre[columns], self.has_remainder)

    def with_cells(self, rows: Array, columns: Array, values: Array | float) -> "SparseBlock":
        X = self.csr().astype(np.float64)
        X[rows, columns] = values
        return replace(self, rows=rows_of(X))

    def joined(self, extra: Array) -> "SparseBlock":
        return replace(self, rows=rows_of(sparse.vstack([self.csr(), extra + self.remainder], "csr")))

    def multiply(self, W: Array, out: Array) -> None:
        (multiply_vector if W.ndim == 1 else _multiply_many)(self.rows, W, out)
        if self.has_remainder:
            out -= self.remainder @ W

    def multiply_transposed(self, R: Array) -> Array:
        out = np.zeros((self.shape[1], *R.shape[1:]))
        if self.has_remainder:
            np.multiply.outer(self.remainder, -R.sum(axis=0), out=out)
        (multiply_vector_transposed if R.ndim == 1 else _multiply_transposed_many)(self.rows, R, out)
        return out

    def gram(self, chosen: Array, weights: Array, factors: Array, dtype: Any) -> Array:
        n, d = self.shape
        if self.n_stored > _DENSE_ENOUGH * n * d:
            return tiled_gram(self, chosen, weights, factors, dtype)
        gram = np.zeros((d + 1, d + 1))
        _add_outer_products(self.rows, chosen, weights, gram)
        _centre_and_mirror(gram, self.remainder, factors)
        return gram

    def row_gram(self, scale: Array) -> Array:
        block, n = self.scaled(scale), self.shape[0]
        X, remainder, gram = block.csr(), block.remainder, np.empty((n, n))
        transposed, shifts = X.T.tocsr(), X @ remainder - remainder @ remainder / 2

        def task(span: slice) -> None:
            gram[span] = (X[span] @ transposed).toarray() - (shifts[span, None] + shifts)

        threads.run(task, threads.spans(n, 256))
        return gram

    def moments(self, shares: Array, guess: Array) -> Array:
        _moments(self.rows, shares, guess, sums := np.empty((2, len(guess))))
        return sums


def rows_of(X: Rows) -> SparseRows:
    columns = np.ascontiguousarray(X.indices, np.int32).view(np.uint32)
    return SparseRows(*map(frozen, (np.ascontiguousarray(X.data), columns, X.indptr.astype(np.uint64))))


def take_sparse(rows: Any, chosen: Array) -> tuple[Array, Array, Array]:
    chosen, starts = np.array(chosen, np.intp), np.zeros(len(chosen) + 1, np.uint64)
    np.cumsum(rows.starts[chosen + 1] - rows.starts[chosen], out=starts[1:])
    values, columns = np.empty(starts[-1], rows.values.dtype), np.empty(starts[-1], np.uint32)
    spans = threads.spans(len(chosen), len(chosen) * threads.WORTH_A_THREAD // (len(values) + 1))
    threads.run(lambda span: _copy_rows(rows, chosen[span], starts[span], values, columns), spans)
    return values, columns, starts


@jit
def _copy_rows(rows: Any, chosen: Array, starts: Array, values: Array, columns: Array) -> None:
    for k in range(len(chosen)):
        start, stop = row_span(rows, chosen[k])
        for place in range(stop - start):
            values[starts[k] + place] = rows.values[start + place]
            columns[starts[k] + place] = rows.columns[start + place]


@fast_jit
def _moments(rows: SparseRows, shares: Array, guess: Array, out: Array) -> None:
    sums, total, count = np.zeros((len(guess), 4)), 0.0, 0  # A column's sums lie side by side.
    for i in range(len(shares)):
        total, count = total + shares[i], count + (shares[i] > 0)
        for place in range(rows.starts[i], rows.starts[i + 1]):
            column, value = row_entry(rows, i, place)
            deviation = value - guess[column]
            sums[column, 0] += shares[i] * deviation
            sums[column, 1] += shares[i] * deviation * deviation
            sums[column, 2] += shares[i]
            sums[column, 3] += shares[i] > 0
    for j in range(len(guess)):
        zeros = max(total - sums[j, 2], 0.0) if sums[j, 3] < count else 0.0  # Their share.
        out[0, j], out[1, j] = sums[j, 0] - zeros * guess[j], sums[j, 1] + zeros * guess[j] ** 2


@jit
def _scale(values: Array, columns: Array, factors: Array, out: Array) -> None:
    for place in range(len(out)):
        out[place] = values[place] * factors[columns[place]]


@fast_jit
def _multiply_many(rows: Any, W: Array, out: Array) -> None:
    for i in range(len(out)):
        for k in range(W.shape[1]):
            out[i, k] = 0
        row_dots(rows, i, W, out[i])


@fast_jit
def _multiply_transposed_many(rows: Any, R: Array, out: Array) -> None:
    for i in range(len(R)):
        row_adds(rows, i, R[i], out)


@fast_jit
def _add_outer_products(rows: Any, chosen: Array, weights: Array, gram: Array) -> None:
    """The upper triangle only, with a leading column of ones."""
    values, columns, starts = rows
    one = np.uint64(1)
    for k in range(len(chosen)):
        stop = starts[chosen[k] + 1]
        gram[0, 0] += weights[k]
        for place in range(starts[chosen[k]], stop):
            row, weighted = columns[place] + one, weights[k] * values[place]
            gram[0, row] += weighted
            for other in range(place, stop):
                gram[row, columns[other] + one] += weighted * values[other]


@jit
def _centre_and_mirror(gram: Array, centre: Array, factors: Array) -> None:
    total, sums = gram[0, 0], gram[0, 1:]
    for j in range(len(centre)):
        centred, row = sums[j] - total * centre[j], gram[j + 1, 1:]
        for k in range(np.uint64(j), np.uint64(len(centre))):
            row[k] = (row[k] - centred * centre[k] - centre[j] * sums[k]) * factors[j] * factors[k]
        sums[j] = centred * factors[j]
    for j in range(len(gram)):
        for k in range(j):
            gram[j, k] = gram[k, j]
