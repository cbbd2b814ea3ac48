"""Products with rows, so that a compiled loop is written once for dense and sparse data.

A solver's loop gets its `rows` from `passes` and hands them to the functions here, which are for compiled
code only. Sums are float64 whatever the data.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable

from separatrix.matrix.compiled.instructions import IN_ORDER, add_run, prefetch
from separatrix.matrix.compiled.lines import LINE, lane_sum, line_of, load_line, store_line
from separatrix.matrix.types import Array

# Reference counts would cost a short row as much as its arithmetic.
_INLINED: Any = {**IN_ORDER, "_nrt": False}
CONTRACTED: Any = {**_INLINED, "fastmath": {"contract"}}
REORDERED: Any = {**_INLINED, "fastmath": {"reassoc", "contract", "nsz"}}
_ONE, _NEXT = np.uint64(1), np.uint64(16)
_AHEAD = 256  # Values of a row to ask for. The processor sees the pattern and fetches the rest.


class DenseRows(NamedTuple):
    """X - centre, for X in C order."""

    X: Array
    centre: Array


class SparseRows(NamedTuple):
    """CSR. The indices are unsigned, so that loops need no test for negative ones."""

    values: Array
    columns: Array
    starts: Array


def if_sparse(sparse: Callable[..., Any], options: Any = _INLINED, kind: type = SparseRows) -> Any:
    """Compile the decorated function, or `sparse` in its place where the first argument is of that kind."""

    def register(dense: Callable[..., Any]) -> Any:
        choose = overload(dense, strict=False, jit_options=options)
        choose(lambda *arguments: sparse if arguments[0].instance_class is kind else dense)
        return dense

    return register


@if_sparse(lambda rows, i: (rows.starts[i], rows.starts[i + 1]))
def row_span(rows: Any, i: Any) -> tuple[Any, Any]:
    """The range of places that row i stores."""
    return np.uint64(0), np.uint64(rows.X.shape[1])


@if_sparse(lambda rows, i, place: (rows.columns[place], np.float64(rows.values[place])))
def row_entry(rows: Any, i: Any, place: Any) -> tuple[int, float]:
    """The column and the value at one of row i's places."""
    return place, rows.X[i, place] - rows.centre[place]


def _sparse_prefetch(rows: Any, i: Any) -> None:
    start = np.int64(rows.starts[i])
    for place in range(start, min(np.int64(rows.starts[i + 1]) + 7, start + _AHEAD), 8):
        prefetch(rows.values, place)
        prefetch(rows.columns, place)


@if_sparse(_sparse_prefetch)
def row_prefetch(rows: Any, i: Any) -> None:
    """Start loading row i. Loops that visit rows at random call this a few visits ahead."""
    for place in range(0, min(rows.X.shape[1] + 7, _AHEAD), 8):
        prefetch(rows.X, i * rows.X.shape[1] + place)


@register_jitable(**REORDERED)
def _vector_dot(rows: Any, i: Any, w: Array) -> float:
    total = 0.0
    start, stop = row_span(rows, i)
    for place in range(start, stop):
        column, value = row_entry(rows, i, place)
        total += value * w[column]
    return total


@register_jitable(**CONTRACTED)
def scalar_dot(rows: SparseRows, i: Any, w: Array) -> float:
    """`row_dot` without vector gathers, in two sums that don't wait for each other."""
    values, columns, starts = rows
    place, stop, even, odd = starts[i], starts[i + 1], 0.0, 0.0
    while place + _ONE < stop:
        even += np.float64(values[place]) * w[columns[place]]
        odd += np.float64(values[place + _ONE]) * w[columns[place + _ONE]]
        place += _ONE + _ONE
    if place < stop:
        even += np.float64(values[place]) * w[columns[place]]
    return even + odd


def _sparse_dot(rows: Any, i: Any, w: Array) -> float:
    is_short = rows.starts[i + 1] - rows.starts[i] < 32  # Gathering into vectors pays only on long rows.
    return scalar_dot(rows, i, w) if is_short else _vector_dot(rows, i, w)


@if_sparse(_sparse_dot)
def row_dot(rows: Any, i: Any, w: Array) -> float:
    """Row i times w."""
    return _vector_dot(rows, i, w)


@register_jitable(**REORDERED)
def row_add(rows: Any, i: Any, step: float, w: Array) -> None:
    """w += step * row i."""
    start, stop = row_span(rows, i)
    for place in range(start, stop):
        column, value = row_entry(rows, i, place)
        w[column] += step * value


@register_jitable(**REORDERED)
def row_square(rows: Any, i: Any) -> float:
    """The squared length of row i."""
    total = 0.0
    start, stop = row_span(rows, i)
    for place in range(start, stop):
        total += row_entry(rows, i, place)[1] ** 2
    return total


@register_jitable(**_INLINED)
def _prefetch_later(rows: Any, i: Any, place: Any, stop: Any, W: Array, k: int) -> None:
    """Both ends of the line of W that a later place of row i will need."""
    start = np.int64(row_entry(rows, i, min(place + _NEXT, stop - _ONE))[0]) * k
    prefetch(W, start)
    prefetch(W, start + k - 1)


@register_jitable(**_INLINED)
def row_dots(rows: Any, i: Any, W: Array, out: Array) -> None:
    """out += row i times W, which is C-ordered, with a column for each entry of `out` and its type."""
    start, stop = row_span(rows, i)
    for place in range(start, stop):
        _prefetch_later(rows, i, place, stop, W, len(out))
        column, value = row_entry(rows, i, place)
        add_run(out, 0, value, W, np.int64(column) * len(out), len(out))


@register_jitable(**_INLINED)
def row_adds(rows: Any, i: Any, steps: Array, W: Array) -> None:
    """W += the outer product of row i and `steps`, under the same conditions."""
    start, stop = row_span(rows, i)
    for place in range(start, stop):
        _prefetch_later(rows, i, place, stop, W, len(steps))
        column, value = row_entry(rows, i, place)
        add_run(W, np.int64(column) * len(steps), value, steps, 0, len(steps))


def _sparse_eight_dots(rows: Any, chosen: Array, w: Array, out: Array) -> None:
    for k in range(len(chosen)):
        out[k] = row_dot(rows, chosen[k], w)


@if_sparse(_sparse_eight_dots, REORDERED)
def eight_dots(rows: Any, chosen: Array, w: Array, out: Array) -> None:
    """`row_dot` for up to eight rows. Memory serves long dense rows up to twice as fast side by side."""
    X, last = rows.X, len(chosen) - 1
    i0, i1, i2, i3 = chosen[0], chosen[min(1, last)], chosen[min(2, last)], chosen[min(3, last)]
    i4, i5, i6, i7 = chosen[min(4, last)], chosen[min(5, last)], chosen[min(6, last)], chosen[last]
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
    for j in range(np.uint64(X.shape[1])):
        c, v = rows.centre[j], w[j]
        s0, s1, s2 = s0 + (X[i0, j] - c) * v, s1 + (X[i1, j] - c) * v, s2 + (X[i2, j] - c) * v
        s3, s4, s5 = s3 + (X[i3, j] - c) * v, s4 + (X[i4, j] - c) * v, s5 + (X[i5, j] - c) * v
        s6, s7 = s6 + (X[i6, j] - c) * v, s7 + (X[i7, j] - c) * v
    sums = s0, s1, s2, s3, s4, s5, s6, s7
    for k in range(len(chosen)):
        out[k] = sums[k]


@register_jitable(**REORDERED)
def _dot_each(rows: Any, first: int, w: Array, out: Array) -> None:
    for k in range(len(out)):
        out[k] = row_dot(rows, first + k, w)


@register_jitable(**CONTRACTED)
def _four_lines(rows: DenseRows, i: int, j: int, length: int, w: Array, sums: Any) -> Any:
    """The sums, plus w times four rows from i on, in the line of columns from j."""
    X, d, (a, b, c, e) = rows.X, len(w), sums
    for line in range(4):  # The processor doesn't see the pattern in four rows side by side.
        prefetch(X, (i + 4) * d + 4 * j + line * LINE + 2 * _AHEAD)
    at, m, v = i * d + j, load_line(rows.centre, j, length), load_line(w, j, length)
    a, b = a + (load_line(X, at, length) - m) * v, b + (load_line(X, at + d, length) - m) * v
    c, e = c + (load_line(X, at + 2 * d, length) - m) * v, e + (load_line(X, at + 3 * d, length) - m) * v
    return a, b, c, e


@if_sparse(_dot_each, REORDERED)
def rows_dot(rows: Any, first: int, w: Array, out: Array) -> None:
    """`row_dot` for each entry of `out`, on consecutive rows. Dense ones go four at a time."""
    whole, last = len(out) // 4 * 4, max(0, len(w) - 1) // LINE * LINE
    for k in range(0, whole, 4):
        sums = line_of(0.0), line_of(0.0), line_of(0.0), line_of(0.0)
        for j in range(0, last, LINE):  # Whole lines need no masks.
            sums = _four_lines(rows, first + k, j, LINE, w, sums)
        a, b, c, e = _four_lines(rows, first + k, last, len(w) - last, w, sums)
        out[k], out[k + 1], out[k + 2], out[k + 3] = lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(e)
    _dot_each(rows, first + whole, w, out[whole:])


@register_jitable(**CONTRACTED)
def _add_each(rows: Any, first: int, steps: Array, w: Array) -> None:
    for k in range(len(steps)):
        row_add(rows, first + k, steps[k], w)


@register_jitable(**CONTRACTED)
def _add_line(rows: DenseRows, first: int, j: int, length: int, steps: Array, w: Array) -> None:
    """For pairs of rows. A line of w stays in registers, where rows would wait on each other's stores."""
    X, d, m = rows.X, len(w), load_line(rows.centre, j, length)
    a, b = load_line(w, j, length), line_of(0.0)
    for k in range(0, len(steps) - 1, 2):
        at = (first + k) * d + j
        a = a + line_of(steps[np.uint64(k)]) * (load_line(X, at, length) - m)
        b = b + line_of(steps[np.uint64(k + 1)]) * (load_line(X, at + d, length) - m)
    store_line(w, j, length, a + b)


@if_sparse(_add_each, CONTRACTED)
def rows_add(rows: Any, first: int, steps: Array, w: Array) -> None:
    """`row_add` for each of the steps, on consecutive rows. Dense ones should be in the cache."""
    whole, last = len(steps) // 2 * 2, max(0, len(w) - 1) // LINE * LINE
    for j in range(0, last, LINE):
        _add_line(rows, first, j, LINE, steps, w)
    _add_line(rows, first, last, len(w) - last, steps, w)
    _add_each(rows, first + whole, steps[whole:], w)


@if_sparse(lambda rows, height, W: np.empty(W.shape[1]), IN_ORDER)
def tile_room(rows: Any, height: int, W: Array) -> Any:
    """Working space for the next two, on up to `height` consecutive rows. Dense ones take W's precision."""
    return np.empty((height, len(W)), W.dtype), np.empty_like(W)


def _sparse_tile_scores(rows: Any, first: int, W: Array, room: Any, out: Array) -> None:
    for i in range(out.shape[1]):
        for c in range(len(room)):
            room[c] = 0.0
        row_dots(rows, first + i, W, room)
        for c in range(len(room)):
            out[c, i] = room[c]


@if_sparse(_sparse_tile_scores, IN_ORDER)
def tile_scores(rows: Any, first: int, W: Array, room: Any, out: Array) -> None:
    """out = (tile @ W).T, with a line for each of W's k columns."""
    tile = room[0][: out.shape[1]]
    for i in range(len(tile)):
        for j in range(np.uint64(len(W))):
            tile[i, j] = row_entry(rows, first + i, j)[1]
    np.dot(W.T, tile.T, out)


def _sparse_tile_add(rows: Any, first: int, steps: Array, room: Any, W: Array) -> None:
    for i in range(steps.shape[1]):
        for c in range(len(room)):
            room[c] = steps[c, i]
        row_adds(rows, first + i, room, W)


@if_sparse(_sparse_tile_add, IN_ORDER)
def tile_add(rows: Any, first: int, steps: Array, room: Any, W: Array) -> None:
    """W += (steps @ tile).T, for the tile that was last scored in this room."""
    tile, product = room
    np.dot(tile[: steps.shape[1]].T, steps.T, product)
    sums, terms = W.reshape(-1), product.reshape(-1)
    for place in range(len(sums)):
        sums[place] += terms[place]
