"""Stratified folds and samples that put up with rare classes and respect groups."""

from numbers import Integral
from typing import Any

import numpy as np

from separatrix.matrix.types import Array

Split = tuple[Array, Array]  # The training rows and the test rows.


def assigned(
    labels: Array, n_folds: int, generator: np.random.Generator, groups: Array | None = None
) -> Array:
    """Each row's fold. Rows are dealt out class by class, so even a class of two is split."""
    if groups is None:
        folds = np.empty(len(labels), np.intp)
        order = generator.permutation(len(labels))
        folds[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % n_folds
        return folds
    # A group counts for the class of its first row. Large ones go first, each to the fold that has least.
    _, firsts, groups, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    order = np.argsort(-sizes * generator.uniform(1, 2, len(sizes)))
    loads, totals, chosen = np.zeros((labels.max() + 1, n_folds), int).tolist(), [0] * n_folds, []
    for label, size in zip(labels[firsts[order]].tolist(), sizes[order].tolist(), strict=True):
        chosen.append(fold := min(zip(loads[label], totals, range(n_folds), strict=True))[2])
        loads[label][fold] += size
        totals[fold] += size
    return np.array(chosen)[np.argsort(order)][groups]


def splits_of(folds: Array) -> list[Split]:
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def planned(labels: Array, folds: Any, repeats: int, groups: Array | None, seed: int | None) -> list[Array]:
    """Each row's fold in each repeat. `folds` is a number of folds, or each row's own."""
    if repeats < 1:
        raise ValueError(f"repeats must be 1 or more, not {repeats}.")
    if isinstance(folds, Integral):
        units, noun = (len(labels), "rows") if groups is None else (len(np.unique(groups)), "groups")
        if not 2 <= int(folds) <= units:
            raise ValueError(f"Can't make {folds} folds of {units:,} {noun}. Ask for 2 to {units:,}.")
        generator = np.random.default_rng(seed)
        return [assigned(labels, int(folds), generator, groups) for _ in range(repeats)]
    given = np.unique(np.asarray(folds), return_inverse=True)[1]
    if given.shape != labels.shape:
        raise ValueError(f"folds must be a number, or one fold for each of the {len(labels):,} rows.")
    if repeats > 1 or groups is not None:
        raise ValueError("Folds that are given can't be repeated or regrouped. Leave out repeats and groups.")
    if not given.any():
        raise ValueError("The folds given put every row in the same fold.")
    return [given]


def stratified_sample(labels: Array, size: int, generator: np.random.Generator, fewest: int = 10) -> Array:
    """About `size` rows, sorted, in the classes' shares, but with `fewest` of each that has so many."""
    if len(labels) <= size:
        return np.arange(len(labels))
    counts = np.bincount(labels)
    quotas = np.maximum(np.round(counts * size / len(labels)), fewest)
    order = generator.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    ranks = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.sort(order[ranks < np.repeat(quotas, counts)])
