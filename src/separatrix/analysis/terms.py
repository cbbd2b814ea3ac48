"""The model matrix. In each row a term fills one column, that of its cell, with a product of numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from separatrix.analysis.expressions import Factor
from separatrix.matrix import memory, threads
from separatrix.matrix.types import Array, Rows
from separatrix.preparation.encoding import sparse_rows
from separatrix.preparation.notes import quoted

REFERENCE = -1  # The column of a cell that has none.
_MOST_CELLS = 20_000


@dataclass(frozen=True)
class Levels:
    """A category's levels, and the position of the one that the others are set against."""

    names: tuple[str, ...]
    reference: int


@dataclass(frozen=True)
class Term:
    """A main effect or an interaction. Its cells are the combinations of its categories' levels.

    Attributes
    ----------
    factors : the labels of them all, in the formula's order.
    numbers : the factors that are not categories.
    columns : for each cell, its column of the model matrix, or `REFERENCE`. It has an axis a category.
    """

    factors: tuple[str, ...]
    numbers: tuple[Factor, ...]
    categories: dict[str, Levels]
    columns: Array

    @property
    def label(self) -> str:
        return ":".join(self.factors)

    @property
    def own_columns(self) -> Array:
        return self.columns[self.columns != REFERENCE]

    @property
    def variables(self) -> list[str]:
        return [*self.categories, *(name for factor in self.numbers for name in factor.columns.values())]

    def cell_names(self) -> list[str]:
        """Such as "arm=drug:age", in the order of `columns.flat`."""
        cells = {name: [f"{name}={level}" for level in each.names] for name, each in self.categories.items()}
        return list(map(":".join, product(*(cells.get(name, [name]) for name in self.factors))))

    def cells(self, values: Mapping[str, Any]) -> Any:
        """Each row's position in `columns.flat`; one number if all rows share it."""
        cells = 0
        for name, levels in self.categories.items():
            cells = cells * len(levels.names) + values[name]
        return cells

    def entries(self, values: Mapping[str, Any], by: str | None = None) -> tuple[Any, Any]:
        """Each row's column, and its value there or else that value's derivative in the variable `by`."""
        pairs = [factor.evaluate(values, by) for factor in self.numbers]
        if by is None:
            entries = pairs[0][0] if len(pairs) == 1 else math.prod((x for x, _ in pairs), start=1.0)
        else:
            entries = sum(
                math.prod((x for x, _ in pairs[:k] + pairs[k + 1 :]), start=slope)
                for k, (_, slope) in enumerate(pairs)
            )
        return self.columns.ravel()[self.cells(values)], entries


def coded(
    formula: Sequence[tuple[Factor, ...]], levels: Mapping[str, Levels], has_intercept: bool
) -> list[Term]:
    """Treatment coding, by R's rule: a category loses its reference if earlier terms span the rest."""
    terms: list[Term] = []
    spanned: list[tuple[set[str], set[str]]] = [(set(), set())] * has_intercept
    width = 0
    for factors in formula:
        categories = {f.label: levels[f.label] for f in factors if f.is_bare and f.label in levels}
        numbers = tuple(factor for factor in factors if factor.label not in categories)
        for factor in numbers:
            if names := [name for name in factor.columns.values() if name in levels]:
                raise ValueError(
                    f"{factor.label} needs numbers, and {quoted(names[0])} is a category. "
                    "If it holds numbers, give --number."
                )
        labels = {factor.label for factor in numbers}
        shape = [len(each.names) for each in categories.values()]
        if math.prod(shape) > _MOST_CELLS:
            raise ValueError(
                f"{':'.join(categories)} has {math.prod(shape):,} levels, too many for a coefficient each."
            )
        earlier = [others for those, others in spanned if those == labels]
        is_used = np.ones(shape, bool)
        for axis, (name, each) in enumerate(categories.items()):
            if any(categories.keys() - {name} <= others for others in earlier):
                np.moveaxis(is_used, axis, 0)[each.reference] = False
        if categories and earlier and is_used.all():
            is_used[tuple(each.reference for each in categories.values())] = False
        columns = np.where(is_used, width - 1 + is_used.cumsum().reshape(shape), REFERENCE)
        terms.append(Term(tuple(factor.label for factor in factors), numbers, categories, columns))
        spanned.append((labels, set(categories)))
        width += int(is_used.sum())
    return terms


def column_names(terms: Sequence[Term]) -> list[str]:
    pairs = (pair for term in terms for pair in zip(term.cell_names(), term.columns.flat, strict=True))
    return [name for name, column in pairs if column != REFERENCE]


def model_matrix(terms: Sequence[Term], values: Mapping[str, Array], rows: Array) -> Rows:
    """Without the intercept, and sparse if many levels make it so. `rows` are their numbers in messages."""
    n, width = len(rows), sum(len(term.own_columns) for term in terms)
    is_sparse = width > 100 + 10 * len(terms)
    memory.require(n * (2 * len(terms) if is_sparse else width), "This model", "Use fewer terms or rows.")
    X = np.empty((n, len(terms) if is_sparse else width))
    places = np.empty(X.shape if is_sparse else 0, np.int32)

    def fill(span: slice) -> None:
        own, size = {name: column[span] for name, column in values.items()}, span.stop - span.start
        lines = np.zeros((X.shape[1] + 1, size))  # The last takes the reference cells' entries.
        for k, term in enumerate(terms):
            with np.errstate(all="ignore"):
                columns, entries = term.entries(own)
            if not (is_finite := np.isfinite(entries)).all():
                row = rows[span][is_finite.argmin()]
                raise ValueError(f"{term.label} is infinite or undefined in row {row}.")
            if is_sparse:
                lines[k], places[span, k] = entries * (columns != REFERENCE), np.maximum(columns, 0)
            else:
                lines[columns, np.arange(size) if term.categories else slice(None)] = entries
        X[span] = lines[:-1].T

    threads.run(fill, threads.spans(n, 8200))  # A power of two would put all lines in one cache set.
    return sparse_rows(X, places, width) if is_sparse else X
