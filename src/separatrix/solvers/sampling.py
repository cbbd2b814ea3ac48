"""Samples of rows that are the same in every run."""

from typing import Any

import numpy as np

from separatrix.matrix.compiled.jit import jit
from separatrix.matrix.types import Array

_FACTOR, _HALF = np.uint64(6364136223846793005), np.uint64(32)  # Of Knuth's linear congruential generator.
_INCREMENT = np.uint64(1442695040888963407)


def by_importance(importance: Array, size: float | None) -> tuple[Array, Any]:
    """About `size` rows, drawn by importance, and the factors by which they stand for the rest; or all."""
    if size is None:
        return np.arange(len(importance)), 1.0
    rate, rows = size / max(importance.sum(), 1e-290), np.empty(len(importance) + 1, np.intp)
    rows = rows[: _draw(importance, rate, rows)]
    return rows, np.maximum(1, 1 / (rate * importance[rows]))


def by_class(labels: Array, weights: Array, totals: Array, size: float) -> tuple[Array, Array] | None:
    """Rows that favour small classes, and weights that stand for all; None if a class is missed."""
    importance = (totals**-0.5)[labels]
    importance *= weights
    rows, factors = by_importance(importance, size)
    is_whole = np.bincount(labels[rows], minlength=len(totals)).all()
    return (rows, weights[rows] * factors) if is_whole else None


@jit
def shuffle(order: Array, length: int, seed: np.uint64) -> None:
    """The first `length` entries, by Fisher and Yates on a linear congruential generator."""
    for k in range(1, length):
        seed = seed * _FACTOR + _INCREMENT
        other = ((seed >> _HALF) * np.uint64(k + 1)) >> _HALF
        order[k], order[other] = order[other], order[k]


@jit
def shuffled_runs(order: Array, run: int, seed: np.uint64) -> None:
    """Fill `order` with all the rows, in shuffled runs of neighbours, which memory serves faster."""
    for i in range(len(order)):
        order[i] = i
    shuffle(order, len(order) // run, seed)
    for k in range(len(order) // run - 1, -1, -1):
        first = run * np.int64(order[k])
        for i in range(run):
            order[run * k + i] = first + i


@jit
def seed_of(seed: int, epoch: int) -> np.uint64:
    """A seed for `shuffle` that is unlike those of nearby seeds and epochs."""
    state = (np.uint64(seed) * _FACTOR + np.uint64(epoch)) * _FACTOR
    return (state ^ (state >> _HALF)) * _FACTOR + _INCREMENT


@jit
def _draw(importance: Array, rate: float, rows: Array) -> int:
    """Keep each row with chance rate * importance. The golden ratio's multiples are the random numbers."""
    count = 0
    for i in range(len(importance)):
        rows[count] = i
        count += ((i + 1) * 2654435769 & 0xFFFFFFFF) < rate * 2.0**32 * importance[i]
    return count
