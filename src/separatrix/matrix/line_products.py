"""A few lines of residuals times all the rows, which BLAS does at half the speed: it copies X to pack it."""

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.blocks import Block
from separatrix.matrix.compiled.instructions import prefetch
from separatrix.matrix.compiled.jit import borrowing, jit
from separatrix.matrix.compiled.simd import add_to, lanes, load, load_one, padded, splat
from separatrix.matrix.design import Design
from separatrix.matrix.products import shared_spans
from separatrix.matrix.types import Array

_HEIGHT = 24  # Rows that are read side by side.


def line_products(design: Design, R: Array) -> Array:
    """R @ Z, for a design that is not scaled."""
    (n, d), width = design.shape, padded(1, np.float64)
    if design.is_sparse or design.block.values.dtype != np.float64 or d < width:
        return design.multiply_transposed(R.T).T
    shape, effort = (len(R), padded(d, np.float64)), 1 + len(R) / 8

    def of_rows(block: Block, span: slice) -> Array:
        _add_products(R, span.start, *block.rows, 0, d, out := np.zeros(shape))
        return out

    def of_columns(span: slice) -> None:
        _add_products(R, 0, *design.block.rows, span.start * width, span.stop * width, sums)

    if n > d:
        sums = design.sum_blocks(of_rows, len(R) * d, effort)
    else:
        sums = np.zeros(shape)
        threads.run(of_columns, shared_spans(shape[1] // width, effort * n * d, 0))
    sums[:, d - width : d] = sums[:, -width:]
    return sums[:, :d]


@jit
@borrowing
def _add_products(R: Array, start: int, X: Array, centre: Array, left: int, right: int, out: Array) -> None:
    """out += R[:, start:] @ (X - centre), in the columns from `left` to `right`.

    The last vector of `out` is for X's last columns, so it may overlap the one before.
    """
    (n, d), (k, length), width, zero = X.shape, R.shape, lanes(X), splat(X, 0.0)
    ahead = 4 * width if d > 256 else _HEIGHT * d
    for top in range(0, n, _HEIGHT):
        for first in range(left, right, width):
            column = min(first, d - width)
            middle = load(centre, column)
            for line in range(0, k, 5):
                a, s0, s1, s2, s3, s4 = line * length + start, zero, zero, zero, zero, zero
                b, c = a + length * (line + 1 < k), a + 2 * length * (line + 2 < k)
                e, f = a + 3 * length * (line + 3 < k), a + 4 * length * (line + 4 < k)
                for i in range(top, min(top + _HEIGHT, n)):
                    prefetch(X, i * d + column + ahead)
                    x = load(X, i * d + column) - middle
                    s0, s1 = s0 + x * load_one(R, a + i), s1 + x * load_one(R, b + i)
                    s2, s3 = s2 + x * load_one(R, c + i), s3 + x * load_one(R, e + i)
                    s4 = s4 + x * load_one(R, f + i)
                for place, sums in enumerate((s0, s1, s2, s3, s4)):
                    if line + place < k:
                        add_to(out, (line + place) * out.shape[1] + first, sums)
