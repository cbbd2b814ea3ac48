"""Finds rows that repeat, so that a solver can treat each set as one heavier row."""

import numpy as np
from scipy import sparse

from separatrix.matrix import threads
from separatrix.matrix.blocks import take_rows
from separatrix.matrix.compiled.jit import borrowing, frozen, jit
from separatrix.matrix.types import Array, Rows


def representatives(X: Rows, labels: Array | None = None) -> Array:
    """For each row, one row that stands for all those with the same values and label."""
    n, d = X.shape
    if sparse.issparse(X):
        columns, values = X.indices.astype(np.int32, copy=False), X.data.astype(float, copy=False)
        keys = _sparse_keys(X.indptr.astype(np.int64), frozen(columns), frozen(values))
    else:
        mixer = np.sin(1.0 + np.arange(d))
        pieces = threads.spans(n, threads.WORTH_A_THREAD // d)
        keys = np.concatenate(threads.run(lambda span: np.einsum("ij,j->i", X[span], mixer), pieces))
    if labels is not None:
        keys += labels * (np.abs(keys).max() / np.e + 1)
    keys = (keys + np.zeros(1)).view(np.uint64)  # In float64, with no negative zero.
    n_bits, found = n.bit_length() + 1, np.empty(n, np.intp)
    _first_with_each(keys, np.full(1 << n_bits, -1, np.int32 if n < 2**31 else np.int64), n_bits, found)
    copies = np.flatnonzero(found != np.arange(n))

    def confirm(span: slice) -> None:
        rows = copies[span]
        firsts = found[rows]
        differs = (take_rows(X, rows) != take_rows(X, firsts)).nonzero()[0]  # Equal keys prove nothing.
        if labels is not None:
            differs = np.append(differs, np.flatnonzero(labels[rows] != labels[firsts]))
        found[rows[differs]] = rows[differs]

    threads.run(confirm, threads.spans(len(copies), (1 << 17) * n // max(1, X.size)))
    return found


@jit
def _sparse_keys(indptr: Array, indices: Array, data: Array) -> Array:
    """A hash of the column number stands in for a random vector, which could be far longer than the data."""
    keys = np.zeros(len(indptr) - 1)
    for row in range(len(keys)):
        for entry in range(indptr[row], indptr[row + 1]):
            hashed = (indices[entry] + 1) * 2654435769 & 0xFFFFFFFF
            keys[row] += data[entry] * ((hashed ^ (hashed >> 15)) * 2246822507 & 0xFFFFFFFF) * 2.0**-32
    return keys


@jit
@borrowing
def _first_with_each(keys: Array, table: Array, n_bits: int, found: Array) -> None:
    """The first place of each key, from a hash table with linear probing."""
    for place, key in enumerate(keys):
        slot = np.intp(
            (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - n_bits)
        )
        while table[slot] >= 0 and keys[table[slot]] != key:
            slot = (slot + 1) & (len(table) - 1)
        found[place] = table[slot] = place if table[slot] < 0 else table[slot]
