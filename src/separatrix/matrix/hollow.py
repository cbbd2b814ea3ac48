"""Sparse rows most of whose columns are empty, as those of hashed words are."""

import numpy as np
from scipy import sparse

from separatrix.matrix.types import Array, Rows


def without_empty_columns(X: Rows) -> tuple[Array, Rows]:
    """The columns in which CSR rows store something, and the rows on those alone. No value is copied."""
    is_used, places = np.zeros(X.shape[1], bool), np.empty(X.shape[1], X.indices.dtype)
    is_used[X.indices] = is_used[0] = True
    columns = np.flatnonzero(is_used)
    places[columns] = np.arange(len(columns))
    return columns, sparse.csr_array((X.data, places.take(X.indices), X.indptr), (X.shape[0], len(columns)))
