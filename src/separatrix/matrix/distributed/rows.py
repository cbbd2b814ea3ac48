"""Labelled rows spread over Dask's chunks, as solvers see them: something to sum a function over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from separatrix.matrix.blocks import take_rows
from separatrix.matrix.design import Design
from separatrix.matrix.distributed import chunks
from separatrix.matrix.distributed.graphs import Recipe
from separatrix.matrix.scatter import ClassSums, class_sums, stacked
from separatrix.matrix.types import Array, Rows

MOST_SAMPLED, MOST_SAMPLED_VALUES = 50_000, 4_000_000
_FEWEST_OF_A_CLASS = 30


@dataclass(frozen=True)
class Chunk:
    """Some rows in memory, all with weight. Those of two chunks join with `+`."""

    X: Rows
    labels: Array
    weights: Array
    rows: Array  # Where each stands among all the rows.

    def take(self, chosen: Array) -> "Chunk":
        return Chunk(take_rows(self.X, chosen), self.labels[chosen], self.weights[chosen], self.rows[chosen])

    def __add__(self, other: "Chunk") -> "Chunk":
        vectors = (np.append(vars(self)[name], vars(other)[name]) for name in ("labels", "weights", "rows"))
        return Chunk(stacked([self.X, other.X]), *vectors)

    def draws(self, seed: int = 0) -> Array:
        """A uniform random number for each row, the same whenever it is asked for."""
        return np.random.default_rng([seed, self.rows[0]]).random(len(self.rows))

    def design(self, centre: Array, scale: Array | None = None) -> Design:
        return Design.of(self.X).about(centre if centre.any() else None, scale)


@dataclass
class DistributedRows:
    """`load(is_checked, *part)` makes a chunk of each of `parts`, or None of one without weight."""

    parts: Sequence[Sequence[Any]]
    load: Callable[..., Chunk | None]
    shape: tuple[int, int]  # Of the rows that have weight.
    classes: Array
    totals: Array  # The weight of each class.
    least_weight: float
    class_weights: Array
    all_classes: Array | None = None  # Of y, with those that have no weight.
    n_passes: int = 0

    @property
    def is_held(self) -> bool:
        """Whether the rows are likely to be in the workers' memory, which makes a pass cheap."""
        return not any(isinstance(each, Recipe) for each in self.parts[0][:2])

    def sum(self, task: Callable[..., Any], *arguments: Any, is_large: bool = False) -> Any:
        """One pass: the sum of `task(chunk, *arguments)`. The first also checks the values of X."""
        visit = partial(_visit, partial(self.load, self.n_passes > 0), task, arguments)
        self.n_passes += 1
        return chunks.total(chunks.each(visit, self.parts, "pass", is_large))

    def class_sums(self) -> ClassSums:
        return self.sum(_class_sums, len(self.classes))

    def sample(self, most: int = MOST_SAMPLED) -> tuple[Chunk, Array]:
        """At most about a quarter of the rows, favouring small classes, and how many each stands for."""
        n, d = self.shape
        size = min(most, max(2000, MOST_SAMPLED_VALUES // d), n / 4)
        quotas = np.maximum(size * np.sqrt(self.totals) / np.sqrt(self.totals).sum(), _FEWEST_OF_A_CLASS)
        rates = quotas / self.totals
        sample = self.sum(_drawn, rates)
        return sample, np.maximum(1, 1 / (rates[sample.labels] * sample.weights))


def _visit(load: Callable[..., Any], task: Callable[..., Any], arguments: tuple[Any, ...], *part: Any) -> Any:
    chunk = load(*part)
    return None if chunk is None else task(chunk, *arguments)


def _class_sums(chunk: Chunk, n_classes: int) -> ClassSums:
    return class_sums(Design.of(chunk.X), chunk.labels, chunk.weights, n_classes)


def _drawn(chunk: Chunk, rates: Array) -> Chunk | None:
    chosen = np.flatnonzero(chunk.draws() < rates[chunk.labels] * chunk.weights)
    return chunk.take(chosen) if len(chosen) else None
