"""The compiled loops that work out kernel values.

Every formula is a function of t = x.y + bias(x) + bias(y) (see `points`). Target rows are packed
into panels, one vector wide, column by column. A panel meets six source rows at a time in
registers; the formula is applied, and the values are summed or stored, while they are in L1.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from separatrix.matrix.compiled import simd
from separatrix.matrix.compiled.jit import borrowing, jit
from separatrix.matrix.compiled.simd import add_to, exp2, lanes, load, load_one, maximum, splat, store
from separatrix.matrix.kernels import tails
from separatrix.matrix.kernels.tails import Compressed, Meeting
from separatrix.matrix.types import Array

EXPONENTIAL, EXPONENTIAL_OF_DIFFERENCES, POWER, TANH = range(4)

TILE = 192 if simd.VECTOR_BYTES == 64 else 96  # Sources whose values for a panel stay in L1: whole sixes.


class Formula(NamedTuple):
    code: int
    parameter: float  # The degree of a power, or the factor on t that comes from differences.


class Differences(NamedTuple):
    """Marks a head whose rows meet by their differences, not their products."""

    factor: float = -0.5


class Grid(NamedTuple):
    """Marks a head of integers, two in each float32's place, whose products take half the instructions."""

    factor: float


class Points(NamedTuple):
    """Rows placed in a `Frame`."""

    head: Array
    bias: Array
    tail: Compressed
    squares: Array  # Each row's squared length.
    unseen: Array  # The part of it in columns that the frame's own rows lack.
    form: Differences | Grid | None  # A type, so that only the loop for this one is compiled.


class Sources(NamedTuple):
    points: Points
    rows: Array
    sixes: Array  # Their heads, as panels six wide,
    picks: Array | None  # perhaps without their zeros: see `squeeze`.
    by_column: Compressed  # Their tails.


class Terms(NamedTuple):
    """Weighted sums of sources. Each run (sum, first term, end) stays within one tile of sources."""

    runs: Array
    places: Array
    coefficients: Array


class Sink(NamedTuple):
    """Source s's values go to `stored[slots[s], offset:]` if there are slots, and `terms` go to `sums`."""

    stored: Array
    slots: Array
    offset: int
    sums: Array
    terms: Terms


@jit
def aligned_rows(like: Array, n_rows: int, length: int) -> Array:
    """`simd.aligned` for compiled code: empty rows of whole vectors, each starting on a cache line."""
    width = lanes(like)
    length = -(-length // width) * width
    raw = np.empty(n_rows * length + width, like.dtype)
    start = -np.intp(raw.ctypes.data) % 64 // raw.itemsize
    return raw[start : start + n_rows * length].reshape(n_rows, length)


@jit
@borrowing
def pack(head: Array, bias: Array, rows: Array, panels: Array) -> None:
    """Transpose the rows into panels, with the bias as one more column. The last row fills the gap."""
    width, d, last, out, values = panels.shape[2], head.shape[1], len(rows) - 1, panels.flat, head.flat
    for place in range(0, len(panels) * width, 2):
        a, b = rows[min(place, last)], rows[min(place + 1, last)]
        at = place // width * (d + 1) * width + place % width
        for column in range(d):
            to = np.uintp(at + column * width)
            out[to], out[to + np.uintp(1)] = (
                values[np.uintp(a * d + column)],
                values[np.uintp(b * d + column)],
            )
        out[at + d * width], out[at + d * width + 1] = bias[a], bias[b]


@jit
@borrowing
def squeeze(sixes: Array, picks: Array) -> None:
    """Move each source's nonzeros to the front. `picks` gets their places in a panel, then their count."""
    d = sixes.shape[1] - 1
    for six in range(len(sixes)):
        for lane in range(6):
            count = 0
            for column in range(d):
                value, sixes[six, column, lane] = sixes[six, column, lane], 0
                sixes[six, count, lane], picks[six, count, lane] = value, column * lanes(sixes)
                count += value != 0
            picks[six, d, 0] = max(picks[six, d, 0], count)


@jit
@borrowing
def _picked(picks: Array | None, at: int, otherwise: int) -> int:
    if picks is None:
        return otherwise
    return picks.flat[np.uintp(at)]


def _plus(form: Any, total: Any, x: Any, y: Any) -> Any:
    """One more column's term."""


@overload(_plus)
def _plus_for(form, total, x, y):  # type: ignore[no-untyped-def]
    return {
        None: lambda form, total, x, y: total + x * y,
        Differences: lambda form, total, x, y: total + (x - y) * (x - y),
        Grid: lambda form, total, x, y: simd.add_pair_products(total, x, y),
    }[getattr(form, "instance_class", None)]


def _scaled(form: Any, total: Any) -> Any:
    """The total in t's units."""


@overload(_scaled)
def _scaled_for(form, total):  # type: ignore[no-untyped-def]
    return {
        None: lambda form, total: total,
        Differences: lambda form, total: total * splat(total, form.factor),
        Grid: lambda form, total: simd.from_integers(total) * splat(total, form.factor),
    }[getattr(form, "instance_class", None)]


@jit
@borrowing
def arguments(panel: Array, sources: Sources, first: int, count: int, tile: Array) -> None:
    """t for one panel and `count` sources from `first`, a multiple of six, over the dense columns."""
    width, d, sixes, picks, form = (
        lanes(panel),
        len(panel) - 1,
        sources.sixes,
        sources.picks,
        sources.points.form,
    )
    for s in range(0, count, 6):
        t0 = t1 = t2 = t3 = t4 = t5 = splat(tile, 0.0)
        at, to, end = (first + s) * (d + 1), s * width, (first + s) * (d + 1) + 6 * d
        for k in range(_picked(picks, end, d)):
            here = k * width
            t0 = _plus(form, t0, load(panel, _picked(picks, at, here)), load_one(sixes, at))
            t1 = _plus(form, t1, load(panel, _picked(picks, at + 1, here)), load_one(sixes, at + 1))
            t2 = _plus(form, t2, load(panel, _picked(picks, at + 2, here)), load_one(sixes, at + 2))
            t3 = _plus(form, t3, load(panel, _picked(picks, at + 3, here)), load_one(sixes, at + 3))
            t4 = _plus(form, t4, load(panel, _picked(picks, at + 4, here)), load_one(sixes, at + 4))
            t5 = _plus(form, t5, load(panel, _picked(picks, at + 5, here)), load_one(sixes, at + 5))
            at += 6
        x = load(panel, d * width)  # The biases come last: they are large, and would swell the rounding.
        store(tile, to, _scaled(form, t0) + (x + load_one(sixes, end)))
        store(tile, to + width, _scaled(form, t1) + (x + load_one(sixes, end + 1)))
        store(tile, to + 2 * width, _scaled(form, t2) + (x + load_one(sixes, end + 2)))
        store(tile, to + 3 * width, _scaled(form, t3) + (x + load_one(sixes, end + 3)))
        store(tile, to + 4 * width, _scaled(form, t4) + (x + load_one(sixes, end + 4)))
        store(tile, to + 5 * width, _scaled(form, t5) + (x + load_one(sixes, end + 5)))


@jit
@borrowing
def apply_formula(tile: Array, count: int, formula: Formula) -> None:
    width, one, (code, parameter) = lanes(tile), splat(tile, 1.0), formula
    if code == POWER:
        for at in range(0, count * width, width):
            value, t = one, load(tile, at)
            for _ in range(np.intp(parameter)):
                value = value * t
            store(tile, at, value)
    elif code == TANH:
        for at in range(0, count * width, width):
            minus_t = maximum(splat(tile, 0.0) - load(tile, at), splat(tile, -20.0))
            grown = exp2(minus_t * splat(tile, -2 / np.log(2.0)))
            store(tile, at, (grown - one) / (grown + one))
    elif code == EXPONENTIAL_OF_DIFFERENCES:
        for at in range(0, count * width, width):
            store(tile, at, exp2(load(tile, at) * splat(tile, parameter)))
    else:
        for at in range(0, count * width, width):
            store(tile, at, exp2(load(tile, at)))


@jit
@borrowing
def sweep(
    panels: Array,
    start: int,
    sources: Sources,
    formula: Formula,
    sink: Sink,
    meeting: Meeting | None,
    tile: Array,
) -> None:
    """Kernel values of the panels, whose first target is at `start`, with every source, sent to the sink."""
    points, rows = sources.points, sources.rows
    stored, slots, offset, sums, (runs, places, coefficients) = sink
    width, height = lanes(panels), len(tile) // lanes(panels)
    for panel in range(len(panels)):
        run, column = 0, start + panel * width
        if meeting is not None:
            n_columns = tails.open_panel(meeting, panel)
        for first in range(0, len(rows), height):
            own = rows[first : first + height]
            arguments(panels[panel], sources, first, len(own), tile)
            if meeting is not None:
                tails.add_products(meeting, n_columns, first, tile)
                if formula.code == EXPONENTIAL_OF_DIFFERENCES:
                    tails.redo_long(meeting, panel, panels[panel], points, own, formula.parameter, tile)
            apply_formula(tile, len(own), formula)
            for s in range(len(own) if len(slots) else 0):
                store(stored, slots[first + s] * stored.shape[1] + offset + column, load(tile, s * width))
            while run < len(runs) and places[runs[run, 1]] < first + height:
                a = b = c = splat(tile, 0.0)  # They take turns, so that none waits for its last term.
                for term in range(np.uintp(runs[run, 1]), np.uintp(runs[run, 2])):
                    a, b, c = (
                        b,
                        c,
                        a + load_one(coefficients, term) * load(tile, (places[term] - first) * width),
                    )
                add_to(sums, runs[run, 0] * sums.shape[1] + column, a + b + c)
                run += 1


@jit
@borrowing
def one_row(panels: Array, head: Array, bias: Array, row: int, formula: Formula, out: Array) -> None:
    """One source's values with every target, where all columns are dense."""
    width, d = lanes(panels), head.shape[1]
    for panel in range(len(panels)):
        t, start = splat(out, 0.0), panel * (d + 1) * width
        for column in range(d):
            t = t + load(panels, start + column * width) * load_one(head, row * d + column)
        store(out, panel * width, t + (load(panels, start + d * width) + load_one(bias, row)))
    apply_formula(out, len(panels), formula)


@jit
@borrowing
def sum_rows(stored: Array, slots: Array, coefficients: Array, begin: int, end: int, sums: Array) -> None:
    """Add a weighted sum of stored rows to `sums`, between two positions that are whole vectors."""
    for first in range(0, len(slots), 8):
        for at in range(begin, end, lanes(stored)):
            total = splat(stored, 0.0)
            for s in range(first, min(first + 8, len(slots))):
                total = total + load_one(coefficients, s) * load(stored, slots[s] * stored.shape[1] + at)
            add_to(sums, at, total)


@jit
@borrowing
def gather(matrix: Array, rows: Array, columns: Array, out: Array, slots: Array, offset: int) -> None:
    """`out[slots, offset:] = matrix[rows][:, columns]`."""
    for s in range(len(rows)):
        source, target = matrix[rows[s]], out[slots[s], offset:]
        for place in range(len(columns)):
            target[place] = source[np.uintp(columns[place])]
