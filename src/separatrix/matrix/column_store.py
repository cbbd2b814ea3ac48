"""Copies of chosen columns of a design, stored column by column."""

from typing import Any

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.column_loops import Columns
from separatrix.matrix.compiled.instructions import prefetch
from separatrix.matrix.compiled.jit import jit
from separatrix.matrix.design import Design
from separatrix.matrix.types import Array

_FILLED = 0.22  # A sparse column with a larger share of the rows is quicker to read with its zeros.
_TILE = 64  # Dense rows that are transposed at a time.


class ColumnStore:
    """Column 0 is all ones, and column j + 1 is column j of X plus `origin[j + 1]`, which may centre it.

    A column is copied when it is first asked for. The room for the others is reserved but never touched.
    """

    def __init__(self, design: Design, dtype: Any) -> None:
        n, d = design.shape
        self._design, self._used = design, n
        self.origin = np.concatenate([[1.0], design.block.remainder - design.centre])
        self._values = np.zeros(n + design.n_stored, dtype)
        self._rows = np.empty(len(self._values) if design.is_sparse else 0, np.uint32)
        self._starts, self._stops = np.zeros((2, d + 1), np.uint64)
        self._values[:n], self._stops[0] = 1, n
        if design.is_sparse:
            self._spans = threads.spans(n, -(-n // min(threads.available(), 1 + design.n_stored // 200_000)))
            self._counts = threads.run(lambda span: _count(design.block.part(span).rows, d), self._spans)

    def take(self, chosen: Array, lines: Array) -> Columns:
        if len(new := chosen[self._stops[chosen] == 0]):
            self._copy(np.unique(new))
        return Columns(self._values, self._rows, self._starts[chosen], self._stops[chosen], lines)

    def _copy(self, new: Array) -> None:
        block, (n, d), source = self._design.block, self._design.shape, new - 1
        if self._design.is_sparse:
            counts = np.array([each[source] for each in self._counts], np.intp)
            is_full = counts.sum(axis=0) > _FILLED * n
            starts = self._reserve(new, np.where(is_full, n, counts.sum(axis=0)))
            firsts, slots = starts + ~is_full * (counts.cumsum(axis=0) - counts), np.zeros(d, np.uint32)
            slots[source] = np.arange(1, len(new) + 1)

            def task(part: int) -> None:
                span = self._spans[part]
                _copy_sparse(
                    block.part(span).rows, span.start, slots, firsts[part], is_full, self._values, self._rows
                )

            threads.run(task, range(len(self._spans)))
        else:
            first = self._reserve(new, np.full(len(new), n))[0]
            out = self._values[first : self._used].reshape(len(new), n)
            spans = threads.spans(n, max(_TILE, n // 8, threads.WORTH_A_THREAD // len(new)))
            threads.run(lambda span: _copy_dense(*block.rows, source, span.start, span.stop, out), spans)

    def _reserve(self, new: Array, lengths: Array) -> Array:
        stops = self._used + lengths.cumsum()
        self._starts[new], self._stops[new], self._used = stops - lengths, stops, int(stops[-1])
        if self._used > len(self._values):  # Only zeros that are filled in can cause this.
            self._values, self._rows = (np.pad(each, (0, self._used)) for each in (self._values, self._rows))
        return stops - lengths


@jit
def _count(csr: Any, width: int) -> Array:
    _, columns, starts = csr
    counts = np.zeros(width, np.uint32)
    for place in range(starts[0], starts[-1]):
        counts[columns[place]] += 1
    return counts


@jit
def _copy_sparse(
    csr: Any, first_row: int, slots: Array, ends: Array, is_full: Array, values: Array, rows: Array
) -> None:
    """`slots` numbers the wanted columns from 1, and `ends` says where the next value of each goes."""
    source, columns, starts = csr
    wanted = np.empty(len(slots) + 1, np.uint64)
    for i in range(len(starts) - 1):
        count = 0
        for place in range(starts[i], starts[i + 1]):  # No branch, for it couldn't be predicted.
            wanted[np.uint64(count)] = place
            count += slots[columns[place]] != 0
        for k in range(count):
            slot = np.uint64(slots[columns[wanted[k]]] - 1)
            at = np.uint64(ends[slot] + is_full[slot] * (first_row + i))
            values[at], rows[at * np.uint64(not is_full[slot])] = source[wanted[k]], first_row + i
            ends[slot] += not is_full[slot]


@jit
def _copy_dense(X: Array, centre: Array, chosen: Array, start: int, stop: int, out: Array) -> None:
    for top in range(start, stop, _TILE):
        for a in range(len(chosen)):
            j, later = np.uint64(chosen[a]), np.uint64(chosen[min(a + 4, len(chosen) - 1)])
            for i in range(np.uint64(top), np.uint64(min(top + _TILE, stop))):
                prefetch(X, i * np.uint64(X.shape[1]) + later)
                out[a, i] = X[i, j] - centre[j]
