"""The data as linear solvers see it: Z = (X - centre) / scale, never formed.

Every pass over the rows is a function summed over blocks. The blocks depend on the data's shape
alone and are added in order, so results don't depend on the number of threads. A solver with a compiled
loop of its own gets the rows through `passes`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from separatrix.matrix import empty_columns, magnitudes, threads
from separatrix.matrix.blocks import Block, block_of
from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.products import add_upper_gram, fill, multiply_chosen, ordered_sum, shared_spans
from separatrix.matrix.rowwise import row_entry, row_span
from separatrix.matrix.types import Array, Rows

_LARGEST_SQUARE = 1e290  # Leaves room to sum over the rows.


@dataclass(frozen=True)
class Design:
    """Made by `Design.of(X)`. Results are float64. `rows` arguments are arrays of row numbers."""

    block: Block  # For this package alone.
    scale: Array

    @staticmethod
    def of(X: Rows) -> "Design":
        """X as it stands: centre 0 and scale 1."""
        return Design(block_of(X), np.ones(X.shape[1]))

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.block.shape

    @property
    def centre(self) -> Array:
        return self.block.centre

    @cached_property
    def n_stored(self) -> int:
        """The values that one pass reads."""
        return self.block.n_stored

    @property
    def is_sparse(self) -> bool:
        return self.block.is_sparse

    def about(self, centre: Array | None = None, scale: Array | None = None) -> "Design":
        """The same X with another centre or positive scale, in the units of X. None keeps this design's."""
        block = self.block if centre is None else self.block.moved(np.array(centre, np.float64))
        return Design(block, self.scale if scale is None else np.array(scale, np.float64))

    def standardised(self, weights: Array | None = None) -> "Design":
        """With mean 0 and variance 1 in each column. Constant columns become 0, with scale 1."""
        mean, variance = self.moments(weights)
        return self.about(mean, np.where(variance > 0, np.sqrt(variance), 1.0))

    def centred(self) -> "Design":
        """About a point near the ordinary values' mean, which an intercept absorbs. Once moved, it stays."""
        return self._moved_to_the_mean or self

    @cached_property
    def _moved_to_the_mean(self) -> "Design | None":
        if self.centre.any():
            return None
        sample, shares = _sample(self.shape[0]), np.zeros(self.shape[0])
        shares[sample] = 1 / len(sample)
        mean = self.multiply_transposed(shares) * self.scale
        if abs(mean).max() > 100 * self._small_value:  # A fill value in the centre would erase its column.
            some = self.take(sample)
            if (wild := some.wild) is not None:
                kept = len(sample) - np.bincount(wild.col, minlength=len(mean))
                mean = some.with_cells(wild, 0).block.multiply_transposed(np.ones(len(sample))) / kept
        # Sparse rows pay for a centre at every visit, and text gains nothing by it.
        return None if self.is_sparse and mean @ mean < 0.15 * self.typical_square else self.about(mean)

    @cached_property
    def _small_value(self) -> float:
        return magnitudes.small_value(self.block.rows, self.shape[0], self.centre - self.block.remainder)

    @cached_property
    def _survey(self) -> tuple[Array, Any]:
        return magnitudes.survey(self.block.rows, self.shape, self._small_value)

    @property
    def sizes(self) -> Array:
        """Each column's largest magnitude in the block's `rows`, wild cells aside. It is positive."""
        return self._survey[0]

    @cached_property
    def wild(self) -> Any:
        """The cells of the block's `rows` that dwarf the rest of their column, as a COO array, or None."""
        limit = magnitudes.GAP * self._small_value - (0 if self.is_sparse else abs(self.centre).max())
        count = self.sum_blocks(lambda block, _: magnitudes.count_beyond(block.values, limit))
        return self._survey[1] if count else None

    def with_cells(self, cells: Any, values: Array | float) -> "Design":
        """A copy with other values in the places of `cells`, such as `wild`."""
        return Design(self.block.with_cells(cells.row, cells.col, values), self.scale)

    def take(self, rows: Array) -> "Design":
        """A copy of some rows, with the same centre and scale."""
        return Design(self.block.take(rows), self.scale)

    @cached_property
    def is_scaled(self) -> bool:
        return bool((self.scale != 1).any())

    def _over_scale(self, W: Array) -> Array:
        """W, of shape (d,) or (d, k), with each row divided by its column's scale. It may be W itself."""
        return (W.T / self.scale).T if self.is_scaled else W

    def to_raw(self, w: Array, intercept: Any) -> tuple[Array, Any]:
        """The weights and intercept that give on X the scores that these give on Z. w is (d,) or (d, k)."""
        w = (w.T / self.scale).T
        return w, intercept - self.centre @ w

    def from_raw(self, w: Array, intercept: Any) -> tuple[Array, Any]:
        """The inverse of `to_raw`."""
        return (w.T * self.scale).T, intercept + self.centre @ w

    def sum_blocks(self, task: Callable[[Block, slice], Any], size: int = 0, effort: float = 1) -> Any:
        """The sum of `task(block, span)` over blocks of rows, on threads. Blocks are centred, not scaled.

        A task returns a new array of about `size` values, a number, a tuple of these or None, and may write
        to `span` of outer arrays. `effort` is the work on each stored value, in multiply-adds.
        """
        work = (2 if self.is_sparse else 1) * (self.n_stored + 4 * self.shape[0])
        spans = shared_spans(self.shape[0], effort * work, size)
        if len(spans) == 1:
            return task(self.block, spans[0])
        return ordered_sum(threads.run(lambda span: task(self.block.part(span), span), spans))

    def moments(self, weights: Array | None = None) -> tuple[Array, Array]:
        """The weighted mean and variance of each column of X itself. Constant columns get exactly 0."""
        n, d = self.shape
        shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
        # Sums are taken about a guess: first one row, and then, if that row was an outlier, the mean.
        first = int(shares.argmax())
        guess = self.block.part(slice(first, first + 1)).moments(np.ones(1), np.zeros(d))[0]
        shift, square = self._moments_about(guess, shares)
        if not square.max() < _LARGEST_SQUARE:
            column = np.argmin(square < _LARGEST_SQUARE)
            raise ValueError(f"The squares of column {column} (counting from 0) overflow. Rescale it.")
        if (shift**2 > (1 - 1e-6) * square).any():
            guess += shift
            shift, square = self._moments_about(guess, shares)
        return self.centre - self.block.remainder + guess + shift, np.maximum(square - shift**2, 0)

    def squares(self, weights: Array | None = None) -> Array:
        """The weighted mean square of each column of Z."""
        mean, variance = self.moments(weights)
        return (variance + (mean - self.centre) ** 2) / self.scale**2

    def _moments_about(self, guess: Array, shares: Array) -> Array:
        return self.sum_blocks(lambda block, span: block.moments(shares[span], guess), 4 * len(guess))

    def row_squares(self) -> Array:
        """The squared length of each row of Z."""
        squares, factors, remainder = np.empty(self.shape[0]), 1 / self.scale, self.block.remainder

        def task(block: Block, span: slice) -> None:
            _row_squares(block.rows, np.arange(block.shape[0]), factors, remainder, squares[span])

        self.sum_blocks(task)
        return np.maximum(squares + np.sum((factors * remainder) ** 2), 0)

    @cached_property
    def typical_square(self) -> float:
        """The mean squared length of a sample of the rows of X - centre, far ones aside; 1 in place of 0."""
        remainder, rows = self.block.remainder, _sample(self.shape[0], 16)
        squares = np.empty(len(rows))
        _row_squares(self.block.rows, rows, np.ones(len(remainder)), remainder, squares)
        squares = np.sort(squares) + remainder @ remainder
        if not squares[-1] < _LARGEST_SQUARE:
            self.moments()  # Refuses the column at fault.
        is_leap = (squares[1:] / 1e6 > squares[:-1]) & (squares[:-1] > self._small_value**2 / 1e6)
        square = squares[: is_leap.argmax() + 1 if is_leap.any() else None].mean()
        return float(square) if square > 0 else 1.0

    def multiply(self, W: Array, rows: Array | None = None) -> Array:
        """Z @ W, for W of shape (d,) or (d, k). For a vector, it may be Z[rows], which are not copied."""
        W = np.require(self._over_scale(W), np.float64, ["C", "W"])
        out = np.empty((self.shape[0] if rows is None else len(rows), *W.shape[1:]))
        if rows is not None:
            spans = shared_spans(len(rows), len(rows) * self.n_stored // self.shape[0], 0)
            threads.run(lambda span: multiply_chosen(self.block.rows, rows[span], W, out[span]), spans)
            return out - self.block.remainder @ W
        self.sum_blocks(lambda block, span: block.multiply(W, out[span]), effort=1 + W[0].size / 4)
        return out

    def multiply_transposed(self, R: Array) -> Array:
        """Z.T @ R, for R of shape (n,) or (n, k). Rows where a vector R is 0 are not read."""
        R = np.require(R, np.float64, ["C", "W"])
        k = R[0].size
        if R.shape[1:] == (1,):
            return self.multiply_transposed(R[:, 0])[:, None]
        total = self.sum_blocks(
            lambda block, span: block.multiply_transposed(R[span]), k * self.shape[1], 1 + k / 4
        )
        return self._over_scale(total)

    def gram(
        self,
        weights: Array | None = None,
        rows: Array | None = None,
        *,
        ones: bool = False,
        dtype: Any = np.float64,
    ) -> Array:
        """The sum of weight * z z' over `rows`, with one weight for each of those rows.

        With `ones`, z is (1, z). With float32 for `dtype`, it takes half the time and is good to 1e-6.
        """
        n, d = self.shape
        chosen = np.arange(n) if rows is None else np.array(rows, np.intp)
        each = np.ones(len(chosen)) if weights is None else np.require(weights, np.float64, ["C", "W"])
        factors, length = 1 / self.scale, self.n_stored / n
        spans = shared_spans(len(chosen), len(chosen) * length * (2 + length / 16), d * d)
        parts = threads.run(lambda span: self.block.gram(chosen[span], each[span], factors, dtype), spans)
        gram = ordered_sum(parts)
        return gram if ones else gram[1:, 1:].copy()

    def add_to_gram(self, gram: Array, weights: Array, rows: Array) -> None:
        """Add what `gram` gives with `ones`, in place. What lies below the diagonal may be left behind."""
        if not self.is_sparse and len(gram) >= 400:
            add_upper_gram(self.block, rows, weights, 1 / self.scale, gram)
        elif len(rows):
            gram += self.gram(weights, rows, ones=True, dtype=gram.dtype)

    def dense(self, rows: Array | None = None, *, ones: bool = False, dtype: Any = np.float64) -> Array:
        """Rows of Z, or (1, Z), filled in. The caller keeps them few."""
        chosen = np.arange(self.shape[0]) if rows is None else np.array(rows, np.intp)
        out = np.empty((len(chosen), self.shape[1] + ones), dtype)
        fill(self.block, chosen, np.ones(len(chosen)), 1 / self.scale, out)
        return out

    def joined(self, extra: Array) -> "Design":
        """A copy with a few more rows of Z at the end."""
        return Design(self.block.joined(extra * self.scale), self.scale)

    def used_columns(self, rows: Array) -> tuple[Array, "Design"]:
        """The columns in which these rows store something, and the design of just those rows and columns."""
        design = self.take(rows)
        if not self.is_sparse:
            return np.arange(self.shape[1]), design
        columns = empty_columns.used_columns(design.block.rows.columns, self.shape[1])
        return columns, design.of_columns(columns)

    def of_columns(self, columns: Array) -> "Design":
        """A copy of some columns, which are in order."""
        return Design(self.block.of_columns(columns), self.scale[columns])

    def row_gram(self) -> Array:
        """Z @ Z.T, for data with more columns than rows."""
        return self.block.row_gram(self.scale)


def _sample(n: int, least: int = 64) -> Array:
    count = min(n, 512, max(least, n // 8))
    return np.arange(count) * n // count


@fast_jit
def _row_squares(rows: Any, chosen: Array, factors: Array, remainder: Array, out: Array) -> None:
    """The sum of (factors * (row - remainder))^2, less that of (factors * remainder)^2."""
    for k, i in enumerate(chosen):
        total = 0.0
        start, stop = row_span(rows, i)
        for place in range(start, stop):
            column, value = row_entry(rows, i, place)
            total += value * factors[column] * ((value - 2 * remainder[column]) * factors[column])
        out[k] = total
