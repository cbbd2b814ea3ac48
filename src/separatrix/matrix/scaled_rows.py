"""Visits to the rows of a scaled design, each against several vectors of weights.

A dense row is centred and scaled once a visit, into a buffer of whole vectors. Sparse values are scaled
beforehand, and then make ordinary `Visits`. The functions on a row are for compiled code only.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from separatrix.matrix.compiled import simd
from separatrix.matrix.compiled.instructions import prefetch
from separatrix.matrix.compiled.lines import LINE, lane_sum, line_of, load_line, widened
from separatrix.matrix.design import Design
from separatrix.matrix.passes import Visits, settle, visit_add, visit_offset
from separatrix.matrix.rowwise import CONTRACTED, if_sparse, scalar_dot
from separatrix.matrix.sparse import SparseBlock
from separatrix.matrix.types import Array

_NARROW = 3 * LINE  # Up to this many columns, whole vectors would be mostly padding.
_if_sparse = partial(if_sparse, options=CONTRACTED, kind=Visits)


class _Dense(NamedTuple):
    X: Array
    centre: Array
    factors: Array


def scaled_rows(design: Design) -> Any:
    """Z, as the functions below take it."""
    if isinstance(design.block, SparseBlock):
        return Visits.of(Design(design.block.scaled(design.scale), np.ones(len(design.scale))))
    return _Dense(design.block.X, widened(design.centre), widened(1 / design.scale))


def vectors(rows: Any, W: Array) -> tuple[Array, Array]:
    """A copy of the weights, one vector a line, and a buffer: what a loop over the rows works in."""
    if isinstance(rows, Visits):
        return widened(rows.vector(W)), np.empty(0)
    return widened(W), widened(np.zeros(W.shape[1]))


def _begin_sparse(visits: Any, i: int, coming: int, buffer: Array) -> None:
    # A fixed number of requests: a loop of varying length would cost a wrong guess at its end.
    start = np.int64(visits.rows.starts[coming])
    for line in range(3):
        prefetch(visits.rows.values, start + LINE * line)
        prefetch(visits.rows.columns, start + LINE * line)
    prefetch(visits.shifts, coming)


@_if_sparse(_begin_sparse)
def begin_row(rows: Any, i: int, coming: int, buffer: Array) -> None:
    """Make row i the one that `buffer` stands for, and ask memory for a row that is coming."""
    X, centre, factors = rows
    d = X.shape[1]
    for j in range(0, d, LINE):
        prefetch(X, coming * d + j)
        centred = load_line(X, i * d + j, d - j) - load_line(centre, j, LINE)
        simd.store(buffer, j, centred * load_line(factors, j, LINE))
    prefetch(X, coming * d + d - 1)


@_if_sparse(lambda visits, i, buffer, W, k: scalar_dot(visits.rows, i, W[k]) - visit_offset(visits, i, W[k]))
def times_row(rows: Any, i: int, buffer: Array, W: Array, k: int) -> float:
    """The row times the weights in W[k]."""
    width = len(buffer)
    if rows.X.shape[1] <= _NARROW:
        line = load_line(buffer, 0, LINE) * load_line(W, k * width, LINE)
        for j in range(LINE, rows.X.shape[1], LINE):
            line = line + load_line(buffer, j, LINE) * load_line(W, k * width + j, LINE)
        return lane_sum(line)
    lanes, at = simd.lanes(buffer), k * width
    even = odd = simd.splat(buffer, 0.0)  # Two sums, which don't wait for each other.
    for j in range(0, width - lanes, 2 * lanes):
        even = even + simd.load(buffer, j) * simd.load(W, at + j)
        odd = odd + simd.load(buffer, j + lanes) * simd.load(W, at + j + lanes)
    if width // lanes % 2:
        even = even + simd.load(buffer, width - lanes) * simd.load(W, at + width - lanes)
    return lane_sum(even + odd)


@_if_sparse(lambda visits, i, buffer, step, W, k: visit_add(visits, i, step, W[k]))
def add_row(rows: Any, i: int, buffer: Array, step: float, W: Array, k: int) -> None:
    """Add step * the row to the weights in W[k]."""
    width, steps = len(buffer), simd.splat(buffer, step)
    if rows.X.shape[1] <= _NARROW:
        for j in range(0, rows.X.shape[1], LINE):
            simd.add_to(W, k * width + j, line_of(step) * load_line(buffer, j, LINE))
        return
    for j in range(0, width, simd.lanes(buffer)):
        simd.store(W, k * width + j, simd.load(W, k * width + j) + steps * simd.load(buffer, j))


@_if_sparse(lambda visits, vector: settle(visits, vector))
def settle_weights(rows: Any, vector: Array) -> None:
    """Make a line of W start with its weights. Dense rows leave them so."""
