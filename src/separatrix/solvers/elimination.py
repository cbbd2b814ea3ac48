"""Finding a basis in which the normal equations keep their digits, as Gaussian elimination would.

A factorisation of the scatter names the columns that others nearly explain, and the mixes that do. Those are
taken away on the rows themselves, and the scatter is formed again, until no column is in doubt.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import solve_triangular

from separatrix.matrix.basis import (
    Basis,
    full_columns,
    of_fill_rows,
    ordinary_rows,
    rows_that_vary,
    sample_of,
)
from separatrix.matrix.design import Design
from separatrix.matrix.distributed.rows import Chunk
from separatrix.matrix.scatter import ClassSums, centred, class_sums
from separatrix.matrix.storage import dense
from separatrix.matrix.types import Array, Rows
from separatrix.solvers.closed_form.cholesky import pivoted
from separatrix.solvers.closed_form.pseudoinverse import Pseudoinverse, resolution

Passes: TypeAlias = Callable[
    ..., Any
]  # Sums `task(chunk, *arguments)` over the rows, like `DistributedRows.sum`.

_EPS = float(np.finfo(np.float64).eps)
# The unexplained share of a column's variance at which it is in doubt; and the same once it has been mixed.
_DOUBTFUL, _DOUBTFUL_AGAIN = 1e-8, 1e-3
_NEGLIGIBLE = 1e-11  # A share of a column's spread.
_MOST_ROUNDS, _SAMPLE = 6, 2000


@dataclass(frozen=True)
class Resolved:
    """Class sums of rows in a basis, or of the rows as they are."""

    sums: ClassSums
    basis: Basis | None = None


def in_memory(X: Rows, labels: Array, weights: Array) -> Passes:
    chunk = Chunk(X, labels, weights, np.arange(len(labels)))
    return lambda task, *arguments: task(chunk, *arguments)


def without_far_rows(passes: Passes) -> Passes:
    """Passes over the `ordinary_rows`."""
    return lambda task, *arguments: passes(_on_ordinary, task, *arguments)


def _on_ordinary(chunk: Chunk, task: Callable[..., Any], *arguments: Any) -> Any:
    rows = ordinary_rows(chunk.X, chunk.labels)
    return task(chunk if rows is None else chunk.take(rows), *arguments)


def is_sound(inverse: Pseudoinverse, mean: Array, variance: Array) -> bool:
    """Whether a factorised scatter has kept its digits, so that no basis need be looked for."""
    return not inverse.null.size and inverse.least_pivot > _floors(mean, variance).max()


def summed(passes: Passes, n_classes: int, each: bool, earlier: Resolved | None = None) -> Resolved:
    """The sums of the rows, added to any earlier ones in their basis."""
    basis = earlier.basis if earlier else None
    sums = passes(_sums, basis, n_classes, each)
    return Resolved(earlier.sums + sums if earlier else sums, basis)


def resolved(passes: Passes, first: Resolved, earlier: Resolved | None = None) -> Resolved:
    """What `summed` gave, in a better basis. It is `first` itself if all that is in doubt is collinear."""
    sums, basis, kept = first.sums, first.basis, earlier and earlier.sums
    # So far from 0, the rounding in a collinear column would pass for a difference in the plain scatter.
    sizes, spreads = np.sqrt(sums.counts @ sums.means**2), _spreads(sums)
    is_blurred = ((spreads > 4 * _EPS * sizes) & (spreads < _DOUBTFUL * sizes)).any()
    for _ in range(_MOST_ROUNDS):
        replaced, less = _explained(sums, basis)
        if not len(replaced):
            break
        if basis is None:
            means, nulls = sums.means[sums.counts > 0], -less
            nulls[replaced, np.arange(len(replaced))] = 1
            # One pass along a random mix clears them all, which keeps dummy columns cheap.
            shares = np.random.default_rng(0).uniform(1, 2, len(replaced)) / spreads[replaced]
            if not (is_blurred or passes(_varied, nulls @ shares, means)):
                break
            basis = Basis.about(np.vstack([*passes(_sample), means]))
        step = basis.step(replaced, less)
        basis, kept = basis.then(step), kept and _moved(kept, step)
        sums = passes(_sums, basis, len(sums.counts), len(sums.within) > 1)
        sums = kept + sums if kept else sums
    is_new = basis is not None and (
        first.basis is not None or is_blurred or _spreads(sums)[basis.is_mixed].any()
    )
    return Resolved(sums, basis) if is_new and sums is not first.sums else first


def without_scatter(X: Rows, weights: Array) -> Basis | None:
    """A basis for data too wide for a scatter: for rows of fill values, or for sparse data's full columns."""
    some = slice(None, None, 1 + X.shape[0] // _SAMPLE)
    if (basis := of_fill_rows(X)) or not len(full := full_columns(sample := X[some])):
        return basis
    labels = np.zeros(X.shape[0], np.intp)
    rough = class_sums(Design.of(dense(sample[:, full])), labels[some], np.ones(sample.shape[0]), 1)
    if not len(_explained(rough, None)[0]):  # What a sample leaves unexplained, all the rows do too.
        return None
    passes = in_memory(dense(X[:, full]), labels, weights)
    few = resolved(passes, summed(passes, 1, each=False)).basis
    return few and few.among(full, X.shape[1])


def _floors(mean: Array, variance: Array) -> Array:
    """Far from 0, a mean is rounded by more than a small difference can bear."""
    blur = 1e5 * _EPS * mean / np.sqrt(np.where(variance > 0, variance, np.inf))
    return np.clip(blur**2, _DOUBTFUL, 1e-2)


def _spreads(sums: ClassSums) -> Array:
    offsets = centred(sums.counts, sums.means)[1]
    return np.sqrt(np.maximum(np.einsum("kjj->j", sums.within), 0) + sums.counts @ offsets**2)


def _explained(sums: ClassSums, basis: Basis | None) -> tuple[Array, Array]:
    """The columns in doubt, and for each the mix of the others that comes nearest to it."""
    (mean, offsets), spreads = centred(sums.counts, sums.means), _spreads(sums)
    variance = spreads**2 / sums.counts.sum()
    floors = _floors(mean, variance)
    if basis is not None:
        floors[basis.is_mixed] = _DOUBTFUL_AGAIN
    used = np.flatnonzero(np.sqrt(variance) > 4 * _EPS * abs(mean))
    if len(used) < 2:
        return used[:0], np.zeros((len(mean), 0))
    units = spreads * np.sqrt(floors)
    scatter = (sums.within.sum(axis=0) + (offsets.T * sums.counts) @ offsets)[np.ix_(used, used)]
    factor, order, rank = pivoted(scatter / units[used] / units[used, None], 1.0)
    basic, replaced = used[order[:rank]], used[order[rank:]]
    less = np.zeros((len(mean), len(replaced)))
    if len(replaced):
        found = solve_triangular(factor[:rank, :rank], factor[rank:, :rank].T, trans="T", lower=True)
        found *= units[replaced] / units[basic, None]
        # A factor that is whole but for rounding is made so. Then dummies and fill values cancel exactly.
        slack = _NEGLIGIBLE * spreads[replaced] / spreads[basic, None]
        whole = np.round(found) * (abs(found) > slack)
        less[basic] = np.where(abs(found - whole) <= slack, whole, found)
    return replaced, less


def _moved(sums: ClassSums, step: Basis) -> ClassSums:
    """The sums after a step, for rows that are gone. What the step leaves below rounding is 0."""
    mixes, has_rows = step.mixes.toarray(), sums.counts > 0
    within, means = mixes.T @ sums.within @ mixes, np.zeros_like(sums.means)
    noise = resolution(0) * (np.sqrt(abs(np.einsum("kjj->kj", sums.within))) @ abs(mixes)) ** 2
    is_sure = np.einsum("kjj->kj", within) > noise
    means[has_rows] = step.rows(sums.means[has_rows])
    return replace(sums, means=means, within=within * is_sure[:, None] * is_sure[:, :, None])


def _sums(chunk: Chunk, basis: Basis | None, n_classes: int, each: bool) -> ClassSums:
    X = chunk.X if basis is None else basis.rows(chunk.X)
    return class_sums(Design.of(X), chunk.labels, chunk.weights, n_classes, each)


def _varied(chunk: Chunk, w: Array, means: Array) -> int:
    return rows_that_vary(chunk.X, w, means)


def _sample(chunk: Chunk) -> list[Array]:
    return [sample_of(chunk.X)]
