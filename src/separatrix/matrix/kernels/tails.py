"""The compiled loops for the sparse columns, or tails, of rows (see `points`).

The sources' tails are listed by column. Each column that a panel of targets uses becomes a vector, and a
multiple of it is added for every source in that column's list.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from separatrix.matrix.compiled.jit import borrowing, jit
from separatrix.matrix.compiled.simd import lanes, load, load_one, splat, store
from separatrix.matrix.types import Array

_lowest_bit: Any = trailing_zeros
_LONG_TAIL = 1e3  # Of a bias, in t's units. Past it, sparse products cancel too many digits of a distance.


class Compressed(NamedTuple):
    """A sparse matrix by rows (CSR) or by columns (CSC)."""

    indptr: Array
    indices: Array
    data: Array


class Meeting(NamedTuple):
    """The tails of some targets and of the sources, and room for one panel's columns."""

    rows: Array  # The targets, and those of `Points`' fields that follow.
    tail: Compressed
    unseen: Array
    by_column: Compressed  # The sources.
    marks: Array  # A bit for each column, left clear.
    numbers: Array  # Each marked column's place in the next two.
    vectors: Array
    lists: Array  # How far its list of sources has been read, and where that ends.


@jit
def counted(columns: Array, width: int) -> Array:
    """`np.bincount`, which would first copy them to 64 bits."""
    counts = np.zeros(width, np.uint32)
    for column in columns:
        counts[np.uintp(column)] += 1
    return counts


@jit
def split(
    rows: Compressed, homes: Array, centre: Array, scale: float, out: Any, first: int, start: int
) -> int:
    """Share CSR rows out between the points' head, from row `first`, and their tail, from `start`.

    `homes[column]` numbers the head's columns first, and is -1 for one in neither. `out.squares` gets only
    each row's squared length outside the head, and `out.tail.indptr` its count. Returns their total.
    """
    (indptr, indices, data), head, n_head, count = rows, out.head, out.head.shape[1], 0
    columns, values = out.tail.indices[start:], out.tail.data[start:]
    own = np.zeros(n_head + 1)
    for entry in range(len(data)):  # Apart from the rest, so that these misses of the cache overlap.
        columns[entry] = homes[np.uintp(indices[entry])]
    for row in range(first, first + len(indptr) - 1):
        before, in_tail, unseen = count, 0.0, 0.0
        for entry in range(np.uintp(indptr[row - first]), np.uintp(indptr[row - first + 1])):
            home, value = columns[entry], data[entry] * scale  # No branch on `home` could be predicted.
            own[min(np.uintp(np.intp(home)), np.uintp(n_head))] = data[entry]
            columns[np.uintp(count)], values[np.uintp(count)] = home - n_head, value
            in_tail += (value * (home >= n_head)) ** 2
            unseen += (value * (home < 0)) ** 2
            count += home >= n_head
        for column in range(n_head):
            head[row, column], own[column] = (own[column] - centre[column]) * scale, 0.0
        out.tail.indptr[row + 1], out.squares[row], out.unseen[row] = count - before, in_tail + unseen, unseen
    return count


@jit
@borrowing
def invert(tail: Compressed, rows: Array, out: Compressed) -> None:
    """List, for each sparse column, the places among `rows` that have it and their values."""
    (indptr, indices, data), (starts, places, values) = tail, out
    for row in rows:
        for column in indices[indptr[row] : indptr[row + 1]]:
            starts[np.uintp(column + 2)] += 1
    for column in range(1, len(starts)):
        starts[column] += starts[column - 1]
    for place, row in enumerate(rows):
        own, own_values = indices[indptr[row] : indptr[row + 1]], data[indptr[row] : indptr[row + 1]]
        for entry in range(len(own)):
            column = np.uintp(own[entry] + 1)
            slot, starts[column] = np.uintp(starts[column]), starts[column] + 1
            places[slot], values[slot] = place, own_values[entry]


@jit
@borrowing
def open_panel(meeting: Meeting, panel: int) -> int:
    """Fill in the columns that the panel shares with any source, and count them.

    They are taken in order, so that a value doesn't depend, even in its last bit, on the panel's other rows.
    """
    rows, (indptr, indices, data), _, by_column, marks, numbers, vectors, lists = meeting
    width, starts, count, one = lanes(vectors), by_column.indptr, 0, np.uint64(1)
    own = rows[panel * width : (panel + 1) * width]
    for row in own:
        for column in indices[indptr[row] : indptr[row + 1]]:
            is_shared = starts[np.uintp(column)] < starts[np.uintp(column + 1)]
            marks[np.uintp(column >> 6)] |= np.uint64(is_shared) << np.uint64(column & 63)
    for word in range(len(marks)):
        bits, marks[word] = marks[word], 0
        while bits:
            column, bits = np.intp(_lowest_bit(bits)) + 64 * word, bits & (bits - one)
            numbers[column], lists[count, 0], lists[count, 1] = count, starts[column], starts[column + 1]
            store(vectors, count * width, splat(vectors, 0.0))
            count += 1
    for lane, row in enumerate(own):
        for entry in range(indptr[row], indptr[row + 1]):
            column = indices[entry]
            if starts[np.uintp(column)] < starts[np.uintp(column + 1)]:
                vectors[np.uintp(numbers[np.uintp(column)]), lane] += data[entry]
    return count


@jit
@borrowing
def add_products(meeting: Meeting, n_columns: int, first: int, tile: Array) -> None:
    """x.y over the open panel's columns, for the tile's sources. Tiles must come in order."""
    (_, places, values), lists, width = meeting.by_column, meeting.lists, lanes(tile)
    for k in range(n_columns):
        x, entry, end = load(meeting.vectors, k * width), lists[k, 0], lists[k, 1]
        while entry < end:
            at = (places[np.uintp(entry)] - first) * width
            if at >= len(tile):
                break
            store(tile, at, load(tile, at) + x * load_one(values, entry))
            entry += 1
        lists[k, 0] = entry


@jit
@borrowing
def redo_long(
    meeting: Meeting, panel: int, heads: Array, points: Any, sources: Array, factor: float, tile: Array
) -> None:
    """Work t out again, from differences alone, where a long sparse row may be near one of the panel's."""
    width, head, bias = lanes(tile), points.head, points.bias
    (starts, columns, values), (own_starts, own_columns, own_values) = meeting.tail, points.tail
    for s, row in enumerate(sources):
        if -bias[row] * factor < _LONG_TAIL:
            continue
        for lane, target in enumerate(meeting.rows[panel * width : (panel + 1) * width]):
            if (tile[s * width + lane] - 1e-10 * bias[row]) * factor < -100:
                continue
            square, i, j = meeting.unseen[target], own_starts[row], starts[target]
            for column in range(head.shape[1]):
                square += (heads[column, lane] - head[row, column]) ** 2
            while i < own_starts[row + 1] or j < starts[target + 1]:
                mine = own_columns[i] if i < own_starts[row + 1] else 1 << 31
                theirs = columns[j] if j < starts[target + 1] else 1 << 31
                square += (
                    (own_values[i] if mine <= theirs else 0) - (values[j] if theirs <= mine else 0)
                ) ** 2
                i, j = i + (mine <= theirs), j + (theirs <= mine)
            tile[s * width + lane] = -square / 2
