"""Loops over the columns of a `ColumnStore`.

Dense and sparse columns share one form, so a loop over them is written and compiled once: a column with a
value for every row has no row numbers. Sums are float64 whatever is stored.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from separatrix.matrix import threads
from separatrix.matrix.compiled.instructions import prefetch
from separatrix.matrix.compiled.jit import fast_jit, jit
from separatrix.matrix.compiled.sharing import compiled_as, driver
from separatrix.matrix.products import ordered_sum, shared_spans
from separatrix.matrix.rowwise import REORDERED
from separatrix.matrix.types import Array


class Columns(NamedTuple):
    """Column a is `values[starts[a]:stops[a]]`. It pairs with line `lines[a]` of (k, n) operands."""

    values: Array
    rows: Array
    starts: Array
    stops: Array
    lines: Array


@driver
def subset(columns: Columns, chosen: Any) -> Columns:
    starts, stops, lines = columns.starts[chosen], columns.stops[chosen], columns.lines[chosen]
    return Columns(columns.values, columns.rows, starts, stops, lines)


@jit
def n_stored(columns: Columns) -> int:
    total = 0
    for a in range(len(columns.starts)):
        total += int(np.intp(columns.stops[a] - columns.starts[a]))
    return total


@register_jitable(**REORDERED)
def column_sum(columns: Columns, a: int, n: int, term: Any, operands: Any) -> Any:
    """The sum of `term(value, row, *operands)` over what column a stores."""
    start, stop, total = columns.starts[a], columns.stops[a], np.float32(0)
    if stop - start == n:
        for i in range(np.uint64(n)):
            total += term(columns.values[start + i], i, *operands)
    else:
        for place in range(start, stop):
            total += term(columns.values[place], np.uint64(columns.rows[place]), *operands)
    return total


@register_jitable(**REORDERED)
def column_prefetch(columns: Columns, a: int) -> None:
    """Start loading column a. A loop that visits columns at random calls this a few visits ahead."""
    for place in range(np.int64(columns.starts[a]), np.int64(columns.starts[a]) + 48, 16):
        prefetch(columns.values, place)
        prefetch(columns.rows, place)


@register_jitable(**REORDERED)
def _times(x: float, i: int, R: Array, line: int, is_squared: bool) -> float:
    return (np.float64(x) * x if is_squared else np.float64(x)) * R[line, i]


@register_jitable(**REORDERED)
def _add(x: float, i: int, out: Array, line: int, step: float) -> float:
    out[line, i] += step * x
    return 0.0


@register_jitable(**REORDERED)
def _are_four_full(columns: Columns, chosen: Array, at: int, n: int) -> bool:
    """Such columns can share each load and store of the line that they pair with."""
    if at + 4 > len(chosen):
        return False
    count = 0
    for k in range(at, at + 4):
        a = chosen[k]
        count += (columns.stops[a] - columns.starts[a] == n) & (columns.lines[a] == columns.lines[chosen[at]])
    return count == 4


@driver
def products(columns: Columns, R: Array) -> Array:
    """Each column times its line of R."""
    return _shared_sums(columns, R, False)


@driver
def squares(columns: Columns, weights: Array) -> Array:
    """Each column's sum of squares, under its line of the weights."""
    return _shared_sums(columns, weights, True)


@fast_jit
def _sums(columns: Columns, R: Array, is_squared: bool) -> Array:
    values, starts, n = columns.values, columns.starts, R.shape[1]
    out, chosen, a = np.empty(len(starts)), np.arange(len(starts)), 0
    while a < len(out):
        line = columns.lines[a]
        if _are_four_full(columns, chosen, a, n):
            p, q, r, s = starts[a], starts[a + 1], starts[a + 2], starts[a + 3]
            first = second = third = fourth = 0.0
            for i in range(np.uint64(n)):
                first += _times(values[p + i], i, R, line, is_squared)
                second += _times(values[q + i], i, R, line, is_squared)
                third += _times(values[r + i], i, R, line, is_squared)
                fourth += _times(values[s + i], i, R, line, is_squared)
            out[a], out[a + 1], out[a + 2], out[a + 3] = first, second, third, fourth
            a += 4
        else:
            out[a] = column_sum(columns, a, n, _times, (R, line, is_squared))
            a += 1
    return out


@compiled_as(_sums)
def _shared_sums(columns: Columns, R: Array, is_squared: bool) -> Array:
    spans = shared_spans(len(columns.lines), n_stored(columns), 0)
    return np.concatenate(threads.run(lambda span: _sums(subset(columns, span), R, is_squared), spans))


@fast_jit
def _combination(columns: Columns, w: Array, k: int, n: int) -> Array:
    values, starts, out = columns.values, columns.starts, np.zeros((k, n))
    chosen, at = np.nonzero(w)[0], 0
    while at < len(chosen):
        a = chosen[at]
        line = columns.lines[a]
        if _are_four_full(columns, chosen, at, n):
            b, c, d = chosen[at + 1], chosen[at + 2], chosen[at + 3]
            p, q, r, s, wp, wq, wr, ws = starts[a], starts[b], starts[c], starts[d], w[a], w[b], w[c], w[d]
            for i in range(np.uint64(n)):
                out[line, i] += (
                    wp * values[p + i] + wq * values[q + i] + wr * values[r + i] + ws * values[s + i]
                )
            at += 4
        else:
            column_sum(columns, a, n, _add, (out, line, w[a]))
            at += 1
    return out


@compiled_as(_combination)
def combination(columns: Columns, w: Array, k: int, n: int) -> Array:
    """The (k, n) sums of w[a] times column a, each in its line."""
    spans = shared_spans(len(w), n_stored(columns), k * n)
    return ordered_sum(threads.run(lambda span: _combination(subset(columns, span), w[span], k, n), spans))


@fast_jit
def scaled(columns: Columns, factors: Array) -> Columns:
    """A copy with each column times its line of `factors`."""
    m, n, size = len(columns.lines), factors.shape[1], n_stored(columns)
    values, rows, ends = (
        np.empty(size, columns.values.dtype),
        np.empty(size, np.uint32),
        np.zeros(m + 1, np.uint64),
    )
    for a in range(m):
        start, length, line, to = (
            columns.starts[a],
            columns.stops[a] - columns.starts[a],
            columns.lines[a],
            ends[a],
        )
        if length == n:
            for i in range(length):
                values[to + i] = columns.values[start + i] * factors[line, i]
        else:
            for k in range(length):
                rows[to + k] = i = columns.rows[start + k]
                values[to + k] = columns.values[start + k] * factors[line, i]
        ends[a + 1] = to + length
    return Columns(values, rows, ends[:m], ends[1:], columns.lines)


@fast_jit
def sampled(columns: Columns, rows: Array, factors: Array, n: int) -> Array:
    """A line for each column: its values in these rows, times its line of `factors`."""
    values, count = columns.values, len(rows)
    out = np.empty((len(columns.starts), count), values.dtype)
    places = np.full(n, -1, np.int32)
    for k in range(count):
        places[rows[k]] = k
    for a in range(len(out)):
        start, stop, line = columns.starts[a], columns.stops[a], columns.lines[a]
        if stop - start == n:
            for k in range(count):
                out[a, k] = values[start + np.uint64(rows[k])] * factors[line, k]
        else:
            for k in range(count):
                out[a, k] = 0
            for place in range(start, stop):
                at = places[columns.rows[place]]
                if at >= 0:
                    out[a, at] = values[place] * factors[line, at]
    return out
