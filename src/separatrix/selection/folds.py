"""Stratified folds and samples that put up with rare classes and respect groups."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np

from separatrix.matrix.types import Array

Split = tuple[Array, Array]  # The training rows and the test rows.


def assigned(
    labels: Array, n_folds: int, generator: np.random.Generator, groups: Array | None = None
) -> Array:
    """Each row's fold. Rows are dealt out class by class, so even a class of two is split."""
    folds = np.empty(len(labels), np.intp)
    if groups is None:
        order = generator.permutation(len(labels))
        folds[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % n_folds
        return folds
    from sklearn.model_selection import StratifiedGroupKFold  # Slow to import.

    if n_folds > np.bincount(labels).max():  # scikit-learn refuses this, and there is nothing to stratify.
        labels = np.zeros_like(labels)
    splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=int(generator.integers(2**31)))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The caller reports rare classes.
        for fold, (_, test) in enumerate(splitter.split(labels, labels, groups)):
            folds[test] = fold
    return folds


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


def stratified_sample(labels: Array, size: int, generator: np.random.Generator) -> Array:
    """About `size` rows, sorted, in the classes' shares, but with at least ten of each if there are ten."""
    if len(labels) <= size:
        return np.arange(len(labels))
    counts = np.bincount(labels)
    quotas = np.maximum(np.round(counts * size / len(labels)), 10)
    order = generator.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    ranks = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.sort(order[ranks < np.repeat(quotas, counts)])
