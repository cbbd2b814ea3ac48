"""A summary of each column, which can be kept up as more rows come."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from separatrix.matrix.blocks import Block
from separatrix.matrix.compiled.jit import jit
from separatrix.matrix.design import Design
from separatrix.matrix.rowwise import row_entry, row_span
from separatrix.matrix.types import Array

_FARTHEST = 3.0  # How far from its mean a bounded column reaches.
_RARE, _MANY = 8.0, 1000  # A rarely used column reaches beyond this many standard deviations.
_SAME_UNITS = 100  # Rare columns whose sizes differ by more than this are not in the same units.


@dataclass(frozen=True)
class Columns:
    """Those of two sets of rows add with `+`. `low` and `high` are the mean where nothing needs them."""

    weight: float
    mean: Array
    variance: Array
    low: Array
    high: Array

    @staticmethod
    def of(design: Design, weights: Array, needs_extremes: bool) -> "Columns":
        """In the units of X."""
        mean, variance = design.moments(weights)
        low, high = _extremes(design) if needs_extremes or len(mean) > _MANY else (mean, mean)
        return Columns(float(weights.sum()), mean, variance, low, high)

    def __add__(self, other: "Columns") -> "Columns":
        weight, move = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        variance = share * other.variance + (1 - share) * (self.variance + share * move**2)
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Columns(weight, self.mean + share * move, variance, low, high)

    def each(self, convert: Callable[[Array], Array]) -> "Columns":
        return Columns(self.weight, *map(convert, (self.mean, self.variance, self.low, self.high)))

    def scale(self, is_bounded: bool) -> Array:
        """The standard deviations, or `bounded` ones, to take steps on. Like rare columns share one."""
        scale = self.bounded() if is_bounded or self.are_words else self.deviations
        if self.are_words:
            rare = np.sort(scale.compress(self._is_rare))  # Partitioning is slow among so many equal values.
            if (shared := rare[-len(rare) // 100]) < _SAME_UNITS * rare[len(rare) // 10]:
                scale = np.maximum(scale, shared)
        return np.where(self.varies, scale, 1.0)

    def bounded(self) -> Array:
        """The standard deviations, raised so that no value lies far out."""
        return np.maximum(self.deviations, self._peaks / _FARTHEST)

    @cached_property
    def are_words(self) -> bool:
        """Whether very many columns are rarely used. Standardising would magnify those, which overfits."""
        return bool(np.count_nonzero(self._is_rare) > _MANY)

    @cached_property
    def deviations(self) -> Array:
        return np.sqrt(self.variance)

    @cached_property
    def varies(self) -> Array:
        """Not so of a constant whose last digits differ from row to row."""
        return self.deviations > 4 * np.finfo(np.float64).eps * abs(self.mean)

    @cached_property
    def _peaks(self) -> Array:
        return np.maximum(self.high - self.mean, self.mean - self.low)

    @cached_property
    def _is_rare(self) -> Array:
        return self._peaks > _RARE * self.deviations


def _extremes(design: Design) -> tuple[Array, Array]:
    found: list[tuple[Array, Array]] = []

    def task(block: Block, _: slice) -> None:
        found.append(_block_extremes(block.rows, *block.shape, block.is_sparse))

    design.sum_blocks(task, 3 * design.shape[1])
    (lows, highs), origin = zip(*found, strict=True), design.centre - design.block.remainder
    return reduce(np.minimum, lows) + origin, reduce(np.maximum, highs) + origin


@jit
def _block_extremes(rows: Any, n: int, d: int, is_sparse: bool) -> tuple[Array, Array]:
    low, high, counts = np.full(d, np.inf), np.full(d, -np.inf), np.zeros(d if is_sparse else 0)
    for i in range(n):
        start, stop = row_span(rows, i)
        for place in range(start, stop):
            column, value = row_entry(rows, i, place)
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
            if is_sparse:
                counts[column] += 1
    for j in range(len(counts)):
        if counts[j] < n:  # Takes in the zeros that aren't stored.
            low[j], high[j] = min(low[j], 0.0), max(high[j], 0.0)
    return low, high
