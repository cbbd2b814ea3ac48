"""K @ coefficients among one set of dense rows, from half of K: each value serves its row and its column."""

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.compiled import simd
from separatrix.matrix.compiled.jit import borrowing, jit
from separatrix.matrix.compiled.simd import add_to, lanes, load, load_one, splat, store
from separatrix.matrix.kernels import product
from separatrix.matrix.kernels.loops import TILE, Formula, Points, Sources, apply_formula, arguments, pack
from separatrix.matrix.kernels.points import Frame
from separatrix.matrix.types import Array

_STRIP = 768  # Rows whose panels stay in the processor's cache: whole tiles, and whole vectors.
_MOST_TASKS = 32


def own_sums(frame: Frame, points: Points, rows: Array, coefficients: Array) -> Array:
    """The tasks depend on the count of rows alone, and are added in order."""
    n, dtype = len(rows), points.head.dtype
    width, strips = simd.padded(1, dtype), threads.spans(n, _STRIP)
    padded = np.zeros(simd.padded(n, dtype), dtype)
    padded[:n] = coefficients
    sources = product.sources(frame, points, rows)

    def task(number: int) -> Array:
        sums = np.zeros(len(padded))
        for strip in strips[number::_MOST_TASKS]:
            threads.checkpoint()
            own = rows[strip]
            panels = simd.aligned((-(-len(own) // width), points.head.shape[1] + 1, width), dtype)
            pack(points.head, points.bias, own, panels)
            tiles = simd.aligned((2, TILE * width), dtype)
            _sweep(panels, sources, strip.start, padded, frame.formula, sums, *tiles)
        return sums

    return np.sum(threads.run(task, range(min(_MOST_TASKS, len(strips)))), axis=0)[:n]


@jit
@borrowing
def _sweep(
    panels: Array,
    sources: Sources,
    start: int,
    coefficients: Array,
    formula: Formula,
    sums: Array,
    tile: Array,
    mirrored: Array,
) -> None:
    """The panels hold the strip from `start`. Its values with the later rows are added to both sums."""
    width = lanes(panels)
    for first in range(start, len(sources.rows), TILE):
        count = min(TILE, len(sources.rows) - first)
        for s in range(count):
            store(mirrored, s * width, splat(tile, 0.0))
        for panel in range(len(panels)):
            arguments(panels[panel], sources, first, count, tile)
            apply_formula(tile, count, formula)
            own, even, odd = load(coefficients, start + panel * width), splat(tile, 0.0), splat(tile, 0.0)
            for s in range(count):  # Two sums take turns, so that neither waits for the other.
                values = load(tile, s * width)
                even, odd = odd, even + load_one(coefficients, first + s) * values
                store(mirrored, s * width, load(mirrored, s * width) + own * values)
            add_to(sums, start + panel * width, even + odd)
        for s in range(count if first >= start + _STRIP else 0):
            for lane in range(width):
                sums[first + s] += mirrored[s * width + lane]
