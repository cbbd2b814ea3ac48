"""Columns in which being missing tells the classes apart, beyond what the table's values tell."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, xlogy

from separatrix.matrix.types import Array, Rows

LEVEL = 0.001  # The chance that a table whose gaps mean nothing gets a column for one.

_MOST_CELLS = 2_000_000
_MOST_COLUMNS = 200


def telling_gaps(X: Array, labels: Array, encoded: Callable[[Array], Rows]) -> tuple[int, ...]:
    """The columns whose gaps get a 0/1 column of their own. `encoded` prepares rows without such columns."""
    if not np.isnan(X.sum()):
        return ()
    is_gap, labels = np.isnan(X), np.unique(labels, return_inverse=True)[1]
    # Columns that are always missing together need only one.
    patterns = {np.packbits(is_gap[:, j]).tobytes(): j for j in np.flatnonzero(is_gap.any(axis=0))[::-1]}
    distinct, sizes = np.sort(list(patterns.values())), np.bincount(labels)
    counts = gaps_by_class(is_gap[:, distinct], labels, len(sizes))
    found = distinct[list(unevenly_missing(counts, sizes))].tolist()
    if not found:
        return ()
    # A sample could only lose the evidence of a few gaps, so a long table goes by the first test alone.
    if X.size > _MOST_CELLS:
        return tuple(found)
    values = encoded(X)
    if sparse.issparse(values) or values.shape[1] > min(_MOST_COLUMNS, len(X) / 4):
        return tuple(found)
    p_values = _p_given(values, is_gap[:, found], labels)
    return tuple(j for j, p in zip(found, p_values, strict=True) if p < 10 * LEVEL)


def gaps_by_class(is_gap: Array, labels: Array, n_classes: int) -> Array:
    """A line of counts for each class."""
    rows, columns = is_gap.nonzero()
    width = is_gap.shape[1]
    return np.bincount(labels[rows] * width + columns, minlength=n_classes * width).reshape(n_classes, width)


def unevenly_missing(counts: Array, sizes: Array) -> tuple[int, ...]:
    """The columns of `gaps_by_class` that fail the G-test of independence, with Bonferroni's correction."""
    seen = np.array([counts, sizes[:, None] - counts])
    expected = seen.sum(axis=1, keepdims=True) * sizes[:, None] / sizes.sum()
    statistics = 2 * (xlogy(seen, seen) - xlogy(seen, expected)).sum(axis=(0, 1))
    level = LEVEL / max(1, int(np.count_nonzero(counts.any(axis=0))))
    return tuple(np.flatnonzero(chdtrc(len(sizes) - 1, statistics.clip(min=0)) < level).tolist())


def _p_given(values: Array, is_gap: Array, labels: Array) -> Array:
    """The score test of each column of gaps, added to a least-squares fit of the classes to the values."""
    centred = values - values.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    variances, axes = np.linalg.eigh(centred.T @ centred)
    is_kept = variances > 1e-10
    basis = centred @ (axes[:, is_kept] / np.sqrt(variances[is_kept]))
    gaps = is_gap - is_gap.mean(axis=0)
    gaps -= basis @ (basis.T @ gaps)
    # One class against the rest, for each class. The clearest counts, with Bonferroni's correction.
    members = sparse.csr_matrix((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    sizes = np.bincount(labels)
    unexplained = sizes * (1 - sizes / len(labels)) - ((members @ basis) ** 2).sum(axis=1)
    shares = (members @ gaps) ** 2 / (np.outer(unexplained, (gaps**2).sum(axis=0)).clip(0) + 1e-9)
    n_tests = len(sizes) if len(sizes) > 2 else 1
    return n_tests * chdtrc(1, (len(labels) - basis.shape[1]) * shares.max(axis=0))
