"""Rows in the coordinates that the kernel loops work in.

Columns are scaled so that every kernel is a function of t = x.y + bias(x) + bias(y): 2**t for the
RBF kernel, t**degree for the polynomial and linear ones, tanh(t) for the sigmoid. Where a shift
does not matter they are centred first, which saves the digits that t would otherwise cancel.
Where RBF rows lie too far apart for any one centre, as with fill values, they are left as they are,
and t comes from their differences.
Columns that are often filled form a dense head, and the rest a sparse tail, so that words like
"the" go through the fast dense loop and rare ones cost only where two rows share them.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from separatrix.matrix import threads
from separatrix.matrix.compiled import simd
from separatrix.matrix.compiled.jit import frozen
from separatrix.matrix.empty_columns import places_among, used_columns
from separatrix.matrix.kernels import grid, loops, tails
from separatrix.matrix.kernels.loops import Differences, Formula, Grid, Points
from separatrix.matrix.kernels.tails import Compressed
from separatrix.matrix.storage import dense
from separatrix.matrix.types import Array, Rows

_HEAD_SHARE = 0.07  # A sparse column that is fuller than this is held as dense.
FEW_COLUMNS = 48  # Up to these, working out rows singly is not much slower than six at a time.
# In dense columns: a source's nonzero in the head, one in the tail, and looking up a panel's column there.
_PICK_COST, _TAIL_COST, _VISIT_COST = 2, 6, 0.05
_FORMULA_COST = 14
# Past these squared lengths, the greatest and the mean, x.y cancels too many digits of an RBF distance.
_FARTHEST, FAR = 1e6, 4e3
_CHUNK = 1 << 16  # Values converted at a time, which keeps the temporaries in L2.
_ENTRIES = 1 << 17  # Sparse entries split at a time.


@dataclass(frozen=True)
class Kernel:
    """A kernel given by a formula: "rbf", "poly", "sigmoid", or "linear" with these defaults."""

    name: str
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0
    device: str = "cpu"  # Or "cuda": where its values are worked out.

    @property
    def is_definite(self) -> bool:
        """Whether every matrix of its values is positive semidefinite."""
        return self.name != "sigmoid" and not (self.name == "poly" and self.coef0 < 0 and self.degree > 1)

    def diagonal(self, squares: Array) -> Array:
        """K(x, x), from the squared lengths of rows in a `Frame`."""
        if self.name == "rbf":
            return np.ones(len(squares))
        with np.errstate(over="ignore"):
            return (
                np.tanh(squares + self.coef0)
                if self.name == "sigmoid"
                else (squares + self.coef0) ** self.degree
            )

    @property
    def scale(self) -> float:
        return math.sqrt({"rbf": 2 * self.gamma / math.log(2), "linear": 1}.get(self.name, self.gamma))


class Frame:
    """The coordinates chosen for some rows, in which any rows of that width can then be placed."""

    def __init__(self, kernel: Kernel, X: Rows) -> None:
        self.kernel = kernel
        self.is_sparse = sparse.issparse(X)
        self.n_head, self.n_tail, head_cost, tail_cost = X.shape[1], 0, X.shape[1], 0.0
        is_full: Any = True
        if self.is_sparse:
            # Nothing may grow with the width, where that is far more than the entries.
            self._columns = used_columns(X.indices, X.shape[1]) if X.shape[1] > 4 * X.nnz else None
            width = X.shape[1] if self._columns is None else len(self._columns)
            shares = tails.counted(self._numbered(X.indices, X.shape[1]), width) / max(1, X.shape[0])
            is_head = shares > _HEAD_SHARE
            is_tail = (shares > 0) & ~is_head
            self.n_head, self.n_tail = int(is_head.sum()), int(is_tail.sum())
            self._homes = np.full(width + 1, -1, np.int32)  # The last is for columns never seen.
            self._homes[np.append(np.flatnonzero(is_head), np.flatnonzero(is_tail))] = np.arange(
                self.n_head + self.n_tail
            )
            in_panel = np.minimum(1, simd.padded(1, np.float32) * shares[is_tail])
            tail_cost = float(in_panel @ (_TAIL_COST * shares[is_tail] + _VISIT_COST))
            is_full = (
                shares[is_head] > 0.5
            )  # The rest have no offset to lose digits to, and keep their zeros.
            head_cost = min(self.n_head, _PICK_COST * np.where(is_full, 1, shares[is_head]).sum())
        self.has_sparse_head, self.cost = head_cost < self.n_head, _FORMULA_COST + int(head_cost + tail_cost)
        self._centre = np.zeros(self.n_head)
        self.by_differences = False
        if kernel.name in ("rbf", "linear") and X.shape[0]:
            sample = X[:: max(1, X.shape[0] // 256)]
            head = self._split(sample, 1.0, np.float64).head if self.is_sparse else sample
            with np.errstate(over="ignore"):
                middle = np.mean if kernel.name == "rbf" else np.median  # Only RBF rows can do without one.
                self._centre = np.where(is_full, middle(head.astype(np.float64, copy=False), axis=0), 0)

    @property
    def formula(self) -> Formula:
        if self.by_differences:
            return Formula(loops.EXPONENTIAL_OF_DIFFERENCES, self.kernel.scale**2)
        code = {"rbf": loops.EXPONENTIAL, "sigmoid": loops.TANH}.get(self.kernel.name, loops.POWER)
        return Formula(code, float(self.kernel.degree))

    @property
    def suits_gpu(self) -> bool:
        """Whether one is asked for, and matrix products keep enough digits."""
        return self.kernel.device == "cuda" and not self.by_differences

    def place_own(self, X: Rows, dtype: Any) -> Points:
        """Place the rows that the frame was chosen for, and settle how distances from them are found."""
        points = self.place(X, dtype)
        is_near = points.squares.max(initial=0) <= _FARTHEST and points.squares.sum() <= FAR * X.shape[0]
        if self.kernel.name == "rbf" and not (self.by_differences or is_near):
            self.by_differences, self._centre = True, np.zeros(self.n_head)
            points = self.place(X, dtype)
        return points

    def place_on_grid(self, X: Rows) -> Points | None:
        """For float32, if the rows are wide and suit it. Such points can meet only each other."""
        if (
            self.kernel.name != "rbf"
            or self.kernel.device != "cpu"
            or self.is_sparse
            or self.n_head <= FEW_COLUMNS
        ):
            return None
        if (found := grid.on_grid(X, self._centre)) is None:
            return None
        head, squares, step = found
        unit, tail = (step * self.kernel.scale) ** 2, self._split(X[:0], 1.0, np.float32).tail
        if not unit * squares.max() < FAR:
            return None
        bias = (squares * (-unit / 2)).astype(np.float32)
        return Points(head, bias, tail, squares * unit, np.zeros(len(head)), Grid(unit))

    def place(self, X: Rows, dtype: Any) -> Points:
        scale, is_rbf = 1.0 if self.by_differences else self.kernel.scale, self.kernel.name == "rbf"
        points = self._split(X, scale, dtype)
        head, bias, squares = points.head, points.bias, points.squares

        def convert(span: slice) -> None:
            with np.errstate(over="ignore"):
                if not self.is_sparse:
                    np.multiply(dense(X[span]) - self._centre, scale, out=head[span], casting="same_kind")
                in_head = np.vecdot(head[span], head[span])
                in_products = squares[span] if self.by_differences else squares[span] + in_head
                bias[span] = in_products / -2 if is_rbf else self.kernel.coef0 / 2
                squares[span] += in_head

        threads.run(convert, threads.spans(len(head), _CHUNK // max(1, self.n_head)))
        return points

    def _numbered(self, indices: Array, width: int) -> Array:
        """Column numbers as `_homes` takes them."""
        places = indices if self._columns is None else places_among(self._columns, indices, width)
        return frozen(np.ascontiguousarray(places, np.int32))

    def _split(self, X: Rows, scale: float, dtype: Any) -> Points:
        """Room for the rows, with as much filled in as `tails.split` does in a sparse frame."""
        X, n = sparse.csr_array(X) if self.is_sparse else X, X.shape[0]
        n_rows, room = (n, X.nnz) if self.is_sparse else (0, 0)
        tail = Compressed(np.zeros(1 + n_rows, np.int64), np.empty(room, np.int32), np.empty(room, dtype))
        head, form = np.empty((n, self.n_head), dtype), Differences() if self.by_differences else None
        points = Points(head, np.empty(n, dtype), tail, np.zeros(n), np.zeros(n), form)
        if not (self.is_sparse and n):
            return points

        def split(span: slice) -> slice:
            indptr = X.indptr[span.start : span.stop + 1].astype(np.int64)
            own = slice(indptr[0], indptr[-1])
            columns, data = (
                self._numbered(X.indices[own], X.shape[1]),
                np.ascontiguousarray(X.data[own], np.float64),
            )
            rows = Compressed(indptr - indptr[0], columns, frozen(data))
            count = tails.split(rows, self._homes, self._centre, scale, points, span.start, own.start)
            return slice(own.start, own.start + count)

        indptr, indices, data = tail
        end = 0
        for part in threads.run(split, threads.spans(n, n * _ENTRIES // (X.nnz + 1) + 1)):
            closed_up = slice(end, end := end + part.stop - part.start)
            indices[closed_up], data[closed_up] = indices[part], data[part]
        return points._replace(tail=Compressed(indptr.cumsum(), indices[:end], data[:end]))
