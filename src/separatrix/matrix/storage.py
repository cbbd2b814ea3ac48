"""Plain questions about rows, answered alike for dense and sparse storage."""

from typing import Any

import numpy as np
from scipy import sparse

from separatrix.matrix import threads
from separatrix.matrix.types import Array, Rows


def canonical(X: Any) -> Rows:
    """Sparse rows with sorted, unrepeated columns. The caller's matrix is never altered."""
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def dense(X: Rows) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def multiply_tall(X: Array, W: Array, out: Array) -> None:
    """`out[:] = X @ W`, in pieces small enough for OpenBLAS to skip its packing, which doubles the time."""
    height = 1_000_000 // max(1, W.size)
    whole = len(X) // height * height if W.ndim == 2 and 16 <= height < len(X) else 0
    whole *= X.flags.c_contiguous and out.flags.c_contiguous
    W = np.ascontiguousarray(W) if len(X) >= 64 else W
    if whole:
        np.matmul(X[:whole].reshape(-1, height, len(W)), W, out=out[:whole].reshape(-1, height, W.shape[1]))
    np.matmul(X[whole:], W, out=out[whole:])


def used_columns(indices: Array, width: int) -> Array:
    """The columns that sparse entries are in, sorted; at least one. Memory never grows with `width`."""
    if not len(indices) or width > 8 * len(indices):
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


def without_empty_columns(X: Rows) -> tuple[Array, Rows]:
    """The columns in which CSR rows store something, and the rows on those alone. No value is copied."""
    columns = used_columns(X.indices, X.shape[1])
    places = places_among(columns, X.indices, X.shape[1])
    return columns, sparse.csr_array((X.data, places, X.indptr), (X.shape[0], len(columns)))


def first_non_finite(X: Rows) -> tuple[int, int] | None:
    """The row and column of the first NaN or infinity."""
    values = X.data if sparse.issparse(X) else X
    flat = values.ravel(order="K")

    def seems_finite(span: slice) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(np.dot(flat[span], flat[span])))

    if all(threads.run(seems_finite, threads.spans(flat.size, 1 << 20))):
        return None
    is_finite = np.isfinite(values)
    if is_finite.all():  # It was the squares that overflowed.
        return None
    first = int(np.argmin(is_finite))
    if sparse.issparse(X):
        return int(np.searchsorted(X.indptr, first, side="right")) - 1, int(X.indices[first])
    return divmod(first, X.shape[1])
