"""One compiled pass over a block of rows: the logistic loss, its gradient and the rows' curvatures."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.compiled.simd import exp2, lanes, load, store
from separatrix.matrix.rowwise import rows_add, rows_dot, tile_add, tile_room, tile_scores
from separatrix.matrix.types import Array

LOG2_E = 1 / np.log(2)
_BINARY_TILE, _TILE = 64, 256  # Rows at most, and a whole number of vectors.


@register_jitable(fastmath=False)  # Or it would inherit its caller's, which undoes the rounding in exp2.
def _exp2_in_place(values: Array, count: int) -> None:
    """2**x for the first `count` values, all at most 0. The array's length is whole vectors."""
    for start in range(0, count, lanes(values)):
        store(values, start, exp2(load(values, start)))


@register_jitable(forceinline=True, error_model="numpy", fastmath={"contract"})
def _log1p_to_1(x: float) -> float:
    """log(1 + x) for x from 0 to 1, in a form that vectorises: 2 atanh(s), with s at most 1/3."""
    s = x / (2 + x)
    square, fourth, even, odd = s * s, (s * s) * (s * s), 0.0, 0.0
    for term in range(29, 0, -4):  # Two halves of the series, which don't wait for each other.
        even, odd = even * fourth + 2 / term, odd * fourth + 2 / (term + 2)
    return s * (even + square * odd)


@register_jitable(forceinline=True, error_model="numpy", fastmath={"contract"})
def _log1p(x: float) -> float:
    """The same for any positive x, whose exponent is taken out first."""
    halvings = (np.float64(1 + x).view(np.int64) >> 52) - 1023
    half = np.int64((1023 - halvings) << 52).view(np.float64)
    return halvings / LOG2_E + _log1p_to_1(x * half + (half - 1))


@fast_jit
def binary_pass(
    rows: Any, plane: Array, labels: Array, weights: Array, curvatures: Array, scores: Array, sums: Array
) -> tuple[float, Array]:
    """The loss and the class's curvature. A tile is still in the cache when it is added to the gradient."""
    powers, residuals = np.zeros(_BINARY_TILE), np.empty(_BINARY_TILE)
    loss = excess = total = 0.0
    for start in range(0, len(scores), _BINARY_TILE):
        count = min(_BINARY_TILE, len(scores) - start)
        tile, tile_curvatures = scores[start : start + count], curvatures[start:]
        tile_labels, tile_weights = labels[start:], weights[start:]
        rows_dot(rows, start, plane[1:], tile)
        for k in range(count):
            tile[k] += plane[0]
            powers[k] = -abs(tile[k]) * LOG2_E
        _exp2_in_place(powers, count)
        for k in range(count):
            e, weight, sign = powers[k], tile_weights[k], 1.0 if tile_labels[k] else -1.0
            likelier, is_right = 1 / (1 + e), tile[k] * sign > 0
            loss += weight * (_log1p_to_1(e) + (0.0 if is_right else abs(tile[k])))
            residuals[k] = -sign * weight * likelier * (e if is_right else 1.0)
            tile_curvatures[k] = weight * e * likelier * likelier
            excess, total = excess + residuals[k], total + tile_curvatures[k]
        rows_add(rows, start, residuals[:count], sums[1:])
    sums[0] = excess
    return loss, np.full(1, total)


@fast_jit
def softmax_pass(
    rows: Any,
    planes: Array,
    labels: Array,
    weights: Array,
    curvatures: Array,
    probabilities: Array,
    at: int,
    sums: Array,
) -> tuple[float, Array]:
    """Likewise. Its loops run along the rows, in the precision of `planes`.

    It fills `probabilities` from column `at`, unless that is empty. 1 - p is summed from the other classes,
    so it keeps its digits.
    """
    (width, k), n = planes.shape, len(labels)
    height, real = min(n, _TILE // 4 if k < 32 and width >= 256 else _TILE), planes.dtype.type
    powers, lines = np.empty(k * height + _TILE, real), np.empty((5, height), real)
    top, own, others, squares, weight = lines[0], lines[1], lines[2], lines[3], lines[4]
    room = tile_room(rows, height, planes[1:])
    loss, by_class = 0.0, np.zeros(k)
    for start in range(0, n, height):
        count = min(height, n - start)
        tile, label = powers[: k * count].reshape(k, count), labels[start:]
        tile_scores(rows, start, planes[1:], room, tile)
        for i in range(count):
            top[i], others[i], squares[i], weight[i] = -np.inf, 0.0, 0.0, weights[start + i]
        for c in range(k):
            intercept = planes[0, c]
            for i in range(count):
                tile[c, i] += intercept
                top[i] = tile[c, i] if tile[c, i] > top[i] else top[i]
        for i in range(count):
            loss += weights[start + i] * (top[i] - tile[label[i], i])
        for c in range(k):
            for i in range(count):
                tile[c, i] = (tile[c, i] - top[i]) * real(LOG2_E)
        for place in range(k * count, k * count + lanes(powers)):
            powers[place] = 0.0
        _exp2_in_place(powers, k * count)
        for i in range(count):
            own[i], tile[label[i], i] = tile[label[i], i], 0.0
        for c in range(k):
            for i in range(count):
                others[i] += tile[c, i]
                squares[i] += tile[c, i] * tile[c, i]
        shares, tile_curvatures = top, curvatures[start:]
        for i in range(count):
            shares[i] = 1 / (own[i] + others[i])
            variance = 2 * own[i] * others[i] + max(0.0, others[i] * others[i] - squares[i])
            tile_curvatures[i] = weight[i] * shares[i] * shares[i] * variance
            loss += weights[start + i] * _log1p(
                np.float64(others[i] if own[i] == 1 else own[i] + others[i] - 1)
            )
        if probabilities.size:
            for c in range(k):
                kept = probabilities[c, at + start :]
                for i in range(count):
                    kept[i] = tile[c, i] * shares[i]
            for i in range(count):
                probabilities[label[i], at + start + i] = own[i] * shares[i]
        for i in range(count):
            tile[label[i], i] = -others[i]
        for c in range(k):
            excess = total = real(0)
            for i in range(count):
                residual = tile[c, i] * shares[i]
                tile[c, i] = weight[i] * residual
                excess, total = excess + tile[c, i], total + abs(tile[c, i] * (real(1) - abs(residual)))
            sums[0, c], by_class[c] = sums[0, c] + excess, by_class[c] + total
        tile_add(rows, start, tile, room, sums[1:])
    return loss, by_class
