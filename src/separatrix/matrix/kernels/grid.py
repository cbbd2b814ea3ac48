"""Rows whose values are whole steps apart, as pixels and counts are, held as 16-bit integers.

Their products are then exact, and x86 multiplies twice as many in an instruction as it does of float32.
"""

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.compiled import simd
from separatrix.matrix.compiled.jit import borrowing, fast_jit, frozen
from separatrix.matrix.types import Array

_MOST_SQUARE = 2.0**29  # Of a row, in steps. No value or product can then overflow.
_MISFIT = 1e-13  # A row's squared distance from the grid, over the mean square: the rounding of float32.


def on_grid(X: Array, centre: Array) -> tuple[Array, Array, float] | None:
    """The rows in steps from near the centre, in pairs viewed as float32; their squares; and the step."""
    (n, d), sample = X.shape, X[:: -(-len(X) // 16)].astype(np.float64)
    with np.errstate(all="ignore"):
        levels = np.unique(np.abs(sample - sample[0]))
        gaps = np.diff(levels)
        if not simd.HAS_PAIR_PRODUCTS or not len(gaps := gaps[gaps > 1e-4 * levels[-1]]):
            return None
        step = levels[-1] / np.rint(levels[-1] / gaps.min())
        if not np.abs(levels / step - np.rint(levels / step)).max() < 0.01:
            return None
        origin = sample[0] / step + np.rint((centre - sample[0]) / step)
    whole, squares, misfits = np.zeros((n, d + d % 2), np.int16), np.empty(n), np.empty(n)

    def convert(span: slice) -> None:
        rows = frozen(np.ascontiguousarray(X[span], np.float64))
        _round(rows, 1 / step, origin, whole[span], squares[span], misfits[span])

    threads.run(convert, threads.spans(n, (1 << 18) // d))
    is_exact = squares.max() < _MOST_SQUARE and misfits.max() <= _MISFIT * squares.mean()
    return (whole.view(np.float32), squares, float(step)) if is_exact else None


@fast_jit
@borrowing
def _round(X: Array, factor: float, origin: Array, whole: Array, squares: Array, misfits: Array) -> None:
    for row in range(len(X)):
        square = misfit = 0.0
        for column in range(X.shape[1]):
            value = X[row, column] * factor - origin[column]
            nearest = np.rint(value)
            whole[row, column] = np.int32(min(max(nearest, -32767.0), 32767.0))
            square, misfit = square + nearest * nearest, misfit + (value - nearest) ** 2
        squares[row], misfits[row] = square, misfit
