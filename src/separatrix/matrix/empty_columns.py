"""Sparse rows most of whose columns are empty, as those of hashed words are."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from separatrix.matrix.types import Array, Rows


def used_columns(indices: Array, width: int) -> Array:
    """The columns that sparse entries are in, sorted; at least one. Memory never grows with `width`."""
    if not len(indices) or width > 32 * len(indices):
        ordered = np.sort(indices) if len(indices) else np.zeros(1, np.intp)
        return ordered[np.append(True, ordered[1:] != ordered[:-1])].astype(np.intp)
    is_used = np.zeros(width, bool)
    is_used[indices] = True
    return np.flatnonzero(is_used)


def places_among(columns: Array, wanted: Array, width: int) -> Array:
    """Each wanted column's place among the sorted `columns`, or -1. Memory never grows with `width`."""
    if width > max(8 * len(wanted), min(256 * len(wanted), 1 << 22)):
        places = np.searchsorted(columns, wanted)
        return np.where(np.append(columns, -1)[places] == wanted, places, -1).astype(np.int32)
    table = np.full(width, -1, np.int32)
    table[columns] = np.arange(len(columns))
    return table.take(wanted)


def on_columns(X: Rows, columns: Array) -> Rows:
    """CSR rows on sorted columns that include all those in use. No value is copied."""
    places = places_among(columns, X.indices, X.shape[1])
    return sparse.csr_array((X.data, places, X.indptr), (X.shape[0], len(columns)))


@dataclass(frozen=True)
class Narrowed:
    """The columns that planes are fitted on, and X on those. An empty column's weight is 0 anyway."""

    X: Rows
    columns: Array | slice
    width: int

    @staticmethod
    def whole(X: Rows) -> "Narrowed":
        return Narrowed(X, slice(None), X.shape[1])

    @staticmethod
    def of(X: Rows, n_classes: int, *held: Array) -> "Narrowed":
        """Without the empty columns, where that pays. Those in which any of `held` is not 0 stay too."""
        width = X.shape[1]
        if not sparse.issparse(X) or 4 * width * (n_classes - 1) <= X.nnz:
            return Narrowed.whole(X)
        others = [np.flatnonzero((each.reshape(-1, width) != 0).any(axis=0)) for each in held]
        columns = used_columns(np.concatenate([X.indices, *others]) if held else X.indices, width)
        # Values that overflow are refused by their column's number, so that must not change.
        if 2 * len(columns) > width or not abs(X.data).max(initial=0) < np.float64(1e100):
            return Narrowed.whole(X)
        return Narrowed(on_columns(X, columns), columns, width)

    def without_rows(self) -> "Narrowed":
        """One that can still widen planes, and doesn't keep X alive."""
        return Narrowed(self.X[:0].copy(), self.columns, self.width)

    def widened(self, values: Array) -> Array:
        """A copy with 0 for the columns left out. Sparse rows score soonest from planes in Fortran order."""
        wide = np.zeros((*values.shape[:-1], self.width), order="F" if sparse.issparse(self.X) else "C")
        wide[..., self.columns] = values
        return wide
