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


def first_non_finite(X: Rows) -> tuple[int, int] | None:
    """The row and column of the first NaN or infinity."""
    values = X.data if sparse.issparse(X) else X
    flat = values.ravel(order="K")

    def seems_finite(span: slice) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(np.dot(flat[span], flat[span])))

    if all(threads.run(seems_finite, threads.spans(flat.size, 1 << 19))):
        return None
    is_finite = np.isfinite(values)
    if is_finite.all():  # It was the squares that overflowed.
        return None
    first = int(np.argmin(is_finite))
    if sparse.issparse(X):
        return int(np.searchsorted(X.indptr, first, side="right")) - 1, int(X.indices[first])
    return divmod(first, X.shape[1])


def in_single_precision(X: Rows, error: float) -> Rows:
    """Large dense rows as float32, if that moves a typical one by less than `error`. Otherwise X itself."""
    if not isinstance(X, np.ndarray) or X.dtype != np.float64 or X.size < 500_000:
        return X
    length = np.linalg.norm(X) / np.sqrt(len(X))
    return X.astype(np.float32) if 1e-20 < length < min(error * 2**24, 1e20) else X
