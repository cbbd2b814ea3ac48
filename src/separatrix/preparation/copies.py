"""Copies of a row that chance can't explain, as after oversampling or a careless join.

Among a few discrete columns rows repeat by chance, and a new row would repeat them too. So only the rows
that are unlikely to repeat count as evidence, and only if they do so far more often than expected.
"""

import numpy as np
from scipy import sparse

from separatrix.matrix.duplicates import representatives
from separatrix.matrix.types import Array, Rows

_UNLIKELY = 0.1  # Expected repeats of a row, were the columns independent.
_HARMLESS = 0.01  # Copies of fewer than this share of a class's rows can't move a score by more.
_COMMON = 0.2  # A row that is this share of the table, such as one of zeros, is a usual value.
_MOST_CELLS = 2_000_000  # Chance is judged on a sample of about so many.
_GAP = -0.7310585786300049  # Stands for a missing value, which would equal nothing.


def unexplained_copies(X: Rows, labels: Array) -> Array | None:
    """A number for each row, which its copies share. None if chance explains the repeats there are."""
    n = len(labels)
    if not sparse.issparse(X) and not np.isfinite(X.sum()):
        X = np.where(np.isfinite(X), X, _GAP)
    firsts = representatives(X)
    is_copy, counts = firsts != np.arange(n), np.bincount(labels)
    if not (np.bincount(labels[is_copy], minlength=len(counts)) > _HARMLESS * counts).any():
        return None
    sizes, distinct = np.bincount(firsts, minlength=n), np.flatnonzero(~is_copy)
    is_mixed = np.bincount(firsts, labels != labels[firsts], n) > 0
    step = 1 + X.size * len(distinct) // (n * _MOST_CELLS)
    rows = distinct[::step]
    if_independent, by_neighbours = _expected_repeats(X[rows], n)
    is_unlikely = if_independent < _UNLIKELY

    def by_class(values: Array) -> Array:
        return np.bincount(labels[rows], values * is_unlikely, len(counts))

    found = by_class((sizes[rows] > 1) & ~is_mixed[rows])
    expected = by_class(-np.expm1(-np.maximum(if_independent, step * by_neighbours)))
    expected += by_class(is_mixed[rows])  # Repeats that differ in label are no copies: they show chance.
    seen, due = np.append(found, found.sum()), np.append(expected, expected.sum())  # By class, and in all.
    if not (seen > 1.5 * due + 3 * np.sqrt(due) + 2).any():
        return None
    return np.where(sizes[firsts] > _COMMON * n, np.arange(n), firsts)


def _expected_repeats(distinct: Rows, n_rows: int) -> tuple[Array, Array]:
    """How often each row would recur: were the columns independent, and going by rows one cell away.

    Columns that vary together make repeats likelier than the first says, but they make near misses too.
    """
    cells, n = sparse.coo_matrix(distinct, dtype=np.float64), distinct.shape[0]
    cells.eliminate_zeros()
    keys = _scrambled(_scrambled(cells.data.view(np.uint64)) + cells.col.astype(np.uint64))
    unseen = n**-0.5  # The count allowed for a value that no other row has.
    shares = (_tally(keys) - 1 + unseen) / n
    _, columns, n_filled = np.unique(cells.col, return_inverse=True, return_counts=True)
    of_zero = np.log((n - n_filled + unseen) / (n + unseen))
    log_chances = of_zero.sum() + np.bincount(cells.row, np.log(shares) - of_zero[columns], n)

    wholes = np.zeros(n, np.uint64)
    np.add.at(wholes, cells.row, keys)
    # Two rows share one of these keys if one cell, changed, added or taken away, is all that parts them.
    n_near = _tally(np.concatenate([wholes, wholes[cells.row] - keys])) - 1
    odds = shares / np.maximum(1 - shares, 0.5)
    return n_rows * np.exp(log_chances), n_near[:n] + np.bincount(cells.row, n_near[n:] * odds, n)


def _tally(keys: Array) -> Array:
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[places]


def _scrambled(bits: Array) -> Array:
    for _ in range(3):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits
