"""The kernel values among a working set's rows, in the form that SMO's inner loop reads."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from separatrix.matrix.compiled import simd
from separatrix.matrix.compiled.jit import borrowing, jit
from separatrix.matrix.kernels import loops
from separatrix.matrix.kernels.columns import Columns
from separatrix.matrix.kernels.loops import Formula
from separatrix.matrix.types import Array


class Recipe(NamedTuple):
    """What it takes to work out dense rows' values, one row at a time, inside a compiled loop."""

    head: Array
    bias: Array
    diagonal: Array
    formula: Formula


class Square(NamedTuple):
    """Row k is `values[slots[k]]`. Those marked -1 are worked out as needed, from the last three fields."""

    values: Array
    slots: Array  # And, last, the number in use.
    diagonal: Array
    recipe: Recipe
    rows: Array
    panels: Array


@cache
def no_recipe(dtype: Any) -> Recipe:
    """Empty, but of a recipe's type, so that one compiled loop serves both kinds of square."""
    return Recipe(np.empty((0, 0), dtype), np.empty(0, dtype), np.empty(0), Formula(0, 0.0))


def filled(columns: Columns) -> Square:
    size, dtype = len(columns.rows), columns.dtype
    # The padding is room for `write`, and keeps the rows' length off a power of two.
    values = simd.aligned((size, simd.padded(size + 1, dtype) + simd.padded(1, dtype)), dtype)
    slots = np.arange(size + 1)
    columns.write(columns.rows, values, slots[:-1], 0)
    values[:, size : simd.padded(size, dtype)] = 0
    return Square(
        values, slots, values.diagonal().astype(float), no_recipe(dtype), slots, np.empty((0, 0, 0), dtype)
    )


@jit
def on_demand(recipe: Recipe, rows: Array, room: Array) -> Square:
    """The values go in `room`, which starts on a cache line. Reusing it spares the faults of new pages."""
    n, length = len(rows), len(rows) + -len(rows) % simd.lanes(room)
    slots, diagonal = np.empty(n + 1, np.intp), np.empty(n)
    for k in range(n):
        slots[k], diagonal[k] = -1, recipe.diagonal[rows[k]]
    slots[n] = 0
    values = room[: n * length].reshape(n, length)
    return Square(values, slots, diagonal, recipe, rows, _packed(recipe, rows))


@jit
def _packed(recipe: Recipe, rows: Array) -> Array:
    width, depth = simd.lanes(recipe.head), recipe.head.shape[1] + 1
    count = -(-len(rows) // width)
    panels = loops.aligned_rows(recipe.head, count * depth, width).reshape(count, depth, width)
    loops.pack(recipe.head, recipe.bias, rows, panels)
    return panels


@jit
def product(recipe: Recipe, sources: Array, coefficients: Array, targets: Array) -> Array:
    """`coefficients @ K[sources, targets]`."""
    panels, sums = _packed(recipe, targets), np.zeros(len(targets))
    values = loops.aligned_rows(panels, 1, len(targets))[0]
    for place, coefficient in enumerate(coefficients):
        if coefficient:
            loops.one_row(panels, recipe.head, recipe.bias, sources[place], recipe.formula, values)
            for k in range(len(sums)):
                sums[k] += coefficient * values[k]
    return sums


@jit
def gathered(K: Array, rows: Array, recipe: Recipe) -> Square:
    """K[rows][:, rows]."""
    n = len(rows)
    values, slots, diagonal = loops.aligned_rows(K, n, n), np.arange(n + 1), np.empty(n)
    loops.gather(K, rows, rows, values, slots, 0)
    for k in range(n):
        diagonal[k], values[k, n:] = values[k, k], 0
    return Square(values, slots, diagonal, recipe, rows, np.empty((0, 0, 0)))


@jit
@borrowing
def fill(square: Square, row: int) -> None:
    """Work out a missing row."""
    slot = square.slots[row] = square.slots[-1]
    square.slots[-1] += 1
    head, bias, _, formula = square.recipe
    loops.one_row(square.panels, head, bias, square.rows[row], formula, square.values[slot])


@jit
def times(square: Square, coefficients: Array) -> Array:
    """`coefficients @ K`."""
    n, count, sums = len(coefficients), 0, np.zeros(square.values.shape[1])
    slots, weights = np.empty(n, np.intp), np.empty(n, square.values.dtype)
    for k in range(n):
        if coefficients[k]:
            if square.slots[k] < 0:
                fill(square, k)
            slots[count], weights[count], count = square.slots[k], coefficients[k], count + 1
    loops.sum_rows(square.values, slots[:count], weights, 0, n, sums)
    return sums[:n]
