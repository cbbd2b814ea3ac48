"""Drives the compiled loops: packs targets, prepares sources, and shares the work between threads."""

from typing import Any

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.compiled import simd
from separatrix.matrix.kernels import loops, tails
from separatrix.matrix.kernels.loops import Points, Sink, Sources, Terms
from separatrix.matrix.kernels.points import Frame
from separatrix.matrix.kernels.tails import Compressed, Meeting
from separatrix.matrix.types import Array

_PACKING_COST = 40  # Of one value, in multiply-adds.
_SPARSE_TILE = 960  # Whole tiles. Each costs a visit to every sparse column of a panel.


def one_sum(coefficients: Array, dtype: Any) -> Terms:
    count = len(coefficients)
    runs = [(0, first, min(first + loops.TILE, count)) for first in range(0, count, loops.TILE)]
    return Terms(np.array(runs, np.intp).reshape(-1, 3), np.arange(count), coefficients.astype(dtype))


def many_sums(sums: Array, places: Array, coefficients: Array, dtype: Any) -> Terms:
    """Term t adds `coefficients[t]` times the source at `places[t]` to sum `sums[t]`."""
    keys = places // loops.TILE * (sums.max(initial=0) + 1) + sums
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    runs = np.column_stack([sums[order][firsts], firsts, np.append(firsts, len(order))[1:]])
    return Terms(runs.astype(np.intp), places[order].astype(np.intp), coefficients[order].astype(dtype))


def sources(frame: Frame, points: Points, rows: Array) -> Sources:
    """The chosen rows, ready to meet any targets."""
    indptr, dtype = points.tail.indptr, points.head.dtype
    count = int((indptr[rows + 1] - indptr[rows]).sum()) if frame.n_tail else 0
    by_column = Compressed(
        np.zeros(frame.n_tail + 2, np.int64), np.empty(count, np.int32), np.empty(count, dtype)
    )
    sixes = np.empty((-(-len(rows) // 6), points.head.shape[1] + 1, 6), dtype)
    picks = np.zeros(sixes.shape, np.uint32) if frame.has_sparse_head and points.form is None else None

    def prepare(span: slice | None) -> None:
        if span is None:
            tails.invert(points.tail, rows, by_column)
            return
        loops.pack(points.head, points.bias, rows[6 * span.start : 6 * span.stop], sixes[span])
        if picks is not None:
            loops.squeeze(sixes[span], picks[span])

    threads.run(
        prepare, [None] * (count > 0) + [*threads.shares(len(sixes), 6 * _PACKING_COST * sixes.shape[1])]
    )
    return Sources(points, rows, sixes, picks, by_column)


class Targets:
    """The chosen rows, packed into panels by the tasks that first use them."""

    def __init__(self, frame: Frame, points: Points, rows: Array) -> None:
        self._frame, self._dtype, self._count = frame, points.head.dtype, len(rows)
        self._width = width = simd.padded(1, self._dtype)
        self._panels = simd.aligned((-(-len(rows) // width), points.head.shape[1] + 1, width), self._dtype)
        self._points, self._rows, self._is_packed = points, rows, False

    def write(self, sources: Sources, out: Array, slots: Array, offset: int) -> None:
        """Put each source's values in `out[slot, offset:]`, which needs room for whole vectors."""
        self._sweep(sources, Sink(out, slots, offset, np.empty((0, 0)), one_sum(np.empty(0), self._dtype)))

    def sums(self, sources: Sources, terms: Terms, n_sums: int = 1) -> Array:
        """One row for each sum, one column for each target."""
        sums = np.zeros((n_sums, simd.padded(self._count, self._dtype)))
        self._sweep(sources, Sink(np.empty((0, 0), self._dtype), np.empty(0, np.intp), 0, sums, terms))
        return sums[:, : self._count]

    def _sweep(self, sources: Sources, sink: Sink) -> None:
        frame, width, points = self._frame, self._width, self._points
        formula, must_pack = frame.formula, not self._is_packed
        height = _SPARSE_TILE if frame.n_tail > loops.TILE else loops.TILE

        def sweep(span: slice) -> None:
            rows, panels = self._rows[span.start * width : span.stop * width], self._panels[span]
            if must_pack:  # Should two callers both do this, they write the same values.
                loops.pack(points.head, points.bias, rows, panels)
            meeting = self._meeting(rows, sources) if frame.n_tail else None
            tile = simd.aligned((height * width,), self._dtype)
            loops.sweep(panels, span.start * width, sources, formula, sink, meeting, tile)

        work_each = width * (
            len(sources.rows) * frame.cost + must_pack * _PACKING_COST * points.head.shape[1]
        )
        threads.run(sweep, threads.shares(len(self._panels), work_each))
        self._is_packed = True

    def _meeting(self, rows: Array, sources: Sources) -> Meeting:
        tail, width, n_tail = self._points.tail, self._width, self._frame.n_tail
        most = min(width * int((tail.indptr[rows + 1] - tail.indptr[rows]).max()), n_tail)
        room = simd.aligned((most, width), self._dtype), np.empty((most, 2), np.intp)
        marks, numbers = np.zeros(n_tail // 64 + 1, np.uint64), np.empty(n_tail, np.int32)
        return Meeting(rows, tail, self._points.unseen, sources.by_column, marks, numbers, *room)
