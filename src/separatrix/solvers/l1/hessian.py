"""The Hessian of the loss and the ridge in some of the weights: a matrix, or else products with the columns.

The matrix is summed over a sample of the rows, drawn in proportion to their curvature. Gradients are
always exact, so its errors cost steps and no accuracy.
"""

from typing import NamedTuple

import numpy as np

from separatrix.matrix import column_loops, threads
from separatrix.matrix.column_loops import Columns
from separatrix.matrix.compiled.jit import fast_jit, jit
from separatrix.matrix.compiled.sharing import compiled_as, driver
from separatrix.matrix.products import ordered_sum, shared_spans
from separatrix.matrix.types import Array
from separatrix.solvers.l1.losses import Point

_LARGEST_BOOST = 50.0  # More would let one row's change in the dual point exceed its residual.
LEAST_SHARE = 3 / _LARGEST_BOOST  # Of the rows, in a sample. With fewer, that cap would shrink the matrix.
_STRIP = 64  # Lines of the matrix in one product.


class Hessian(NamedTuple):
    columns: Columns
    matrix: Array  # Empty if it is not formed.
    diagonal: Array
    ridge: Array
    weights: Array  # In a row's scores it is diag(weights), less weights times probabilities' for softmax.
    probabilities: Array


@driver
def hessian_at(
    point: Point, columns: Columns, row_weights: Array, is_penalised: Array, l2: float, n_sampled: int
) -> Hessian:
    """With a matrix from about so many rows, if not 0. The columns are in the order of their lines."""
    rows, boosts = _sample(point.curvatures, n_sampled or len(row_weights))
    diagonal = column_loops.squares(columns, point.curvatures)
    matrix = _shared_matrix(point, columns, row_weights, rows, boosts) if n_sampled else np.empty((0, 0))
    rounding = 16.0 * float(np.finfo(columns.values.dtype).eps) if n_sampled else 0.0
    ridge = _add_ridge(matrix, diagonal, is_penalised, l2, rounding)
    weights = _weights(point, row_weights, rows, boosts)
    return Hessian(columns, matrix, diagonal, ridge, weights, point.probabilities)


@fast_jit
def _weights(point: Point, row_weights: Array, rows: Array, boosts: Array) -> Array:
    weights, p = np.zeros(point.scores.shape), point.probabilities
    for c in range(len(weights)):
        for s, i in enumerate(rows):
            weights[c, i] = boosts[s] * (row_weights[i] * p[c, i] if len(p) else point.curvatures[c, i])
    return weights


@fast_jit
def _add_ridge(matrix: Array, diagonal: Array, is_penalised: Array, l2: float, rounding: float) -> Array:
    """Make the matrix and the diagonal agree, with the ridge in both. Returns the ridge."""
    ridge = np.empty(len(diagonal))
    for a in range(len(ridge)):
        ridge[a] = l2 * is_penalised[a]
        if len(matrix) and matrix[a, a] > diagonal[a] / 4:  # Or the sample has missed the rows that matter.
            diagonal[a] = matrix[a, a]
        diagonal[a] += rounding * diagonal[a] + ridge[a] + 1e-200
        if len(matrix):
            matrix[a, a] = diagonal[a]
    return ridge


@fast_jit
def _matrix(point: Point, columns: Columns, row_weights: Array, rows: Array, boosts: Array) -> Array:
    (k, n), m = point.scores.shape, len(columns.lines)
    matrix, factors = np.zeros((m, m)), np.empty((k, len(rows)))
    if k > 1:  # Between classes. The blocks within a class are then overwritten.
        for c in range(k):
            for s, i in enumerate(rows):
                p = point.probabilities[c, i]
                factors[c, s] = np.sqrt(row_weights[i] * boosts[s]) * p if p > 1e-15 else 0.0
        _fill_block(matrix, column_loops.sampled(columns, rows, factors, n), 0, m, -1.0)
    for c in range(k):
        for s, i in enumerate(rows):
            factors[c, s] = np.sqrt(point.curvatures[c, i] * boosts[s])
    tile, first = column_loops.sampled(columns, rows, factors, n), 0
    for a in range(1, m + 1):
        if a == m or columns.lines[a] != columns.lines[first]:
            _fill_block(matrix, tile, first, a, 1.0)
            first = a
    return matrix


@compiled_as(_matrix)
def _shared_matrix(point: Point, columns: Columns, row_weights: Array, rows: Array, boosts: Array) -> Array:
    size = len(columns.lines) ** 2
    spans = shared_spans(len(rows), len(rows) * size / 64, size)
    return ordered_sum(
        threads.run(lambda span: _matrix(point, columns, row_weights, rows[span], boosts[span]), spans)
    )


@fast_jit
def _sample(curvatures: Array, size: int) -> tuple[Array, Array]:
    """At most `size` rows, by systematic sampling, and the inverse of each one's chance."""
    k, n = curvatures.shape
    importance, total = np.zeros(n), 1e-300
    for c in range(k):
        for i in range(n):
            importance[i] += curvatures[c, i]
            total += curvatures[c, i]
    rows, boosts, count, due = np.empty(n, np.intp), np.empty(n), 0, 0.5
    for i in range(n):
        chance = min(1.0, importance[i] * size / total) if size < n else 1.0 * (importance[i] > 1e-100)
        due += chance
        rows[count], boosts[count] = i, min(1 / chance, _LARGEST_BOOST)
        count = min(count + 1, int(due))
    return rows[:count], boosts[:count]


@jit
def _fill_block(matrix: Array, tile: Array, first: int, stop: int, sign: float) -> None:
    """The block from `first` to `stop` of sign * tile @ tile.T, at about half the cost of the whole."""
    for top in range(first, stop if tile.shape[1] else first, _STRIP):
        bottom = min(top + _STRIP, stop)
        strip = np.dot(tile[top:bottom], tile[first:bottom].T)
        for a in range(top, bottom):
            for b in range(first, a + 1):
                matrix[a, b] = matrix[b, a] = sign * strip[a - top, b - first]


@fast_jit
def to_residuals(hessian: Hessian, scores: Array) -> None:
    """Turn a change in the scores into the change in the residuals that this Hessian expects."""
    (k, n), weights, p = scores.shape, hessian.weights, hessian.probabilities
    mean = np.zeros(n)
    for c in range(len(p)):
        for i in range(n):
            mean[i] += p[c, i] * scores[c, i]
    for c in range(k):
        for i in range(n):
            scores[c, i] = weights[c, i] * (scores[c, i] - mean[i])


@fast_jit
def product(hessian: Hessian, v: Array) -> Array:
    if len(hessian.matrix):
        return np.dot(hessian.matrix, v)
    change = column_loops.combination(hessian.columns, v, *hessian.weights.shape)
    to_residuals(hessian, change)
    out = column_loops.products(hessian.columns, change)
    for a in range(len(v)):
        out[a] += hessian.ridge[a] * v[a]
    return out
