"""Other columns with the same span as those of X, in which small differences keep their digits.

A Gram matrix squares the share of a column that the others leave unexplained, so it loses the duration
between a start and an end time, and all else beside a row of fill values. A basis replaces such a column by
what is left of it, worked out row by row. Where that is only rounding, the column becomes exactly 0.
"""

from dataclasses import dataclass, replace
from math import fsum
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from separatrix.matrix import threads
from separatrix.matrix.blocks import Block
from separatrix.matrix.compiled.jit import fast_jit
from separatrix.matrix.design import Design
from separatrix.matrix.rowwise import row_entry, row_span
from separatrix.matrix.types import Array, Rows

_FAINTEST = 1e-12  # A difference below this share of its columns' spread is rounding.
_SAMPLE, _TILE = 32, 1 << 15
_MOST_FILL_ROWS, _MOST_FULL = 20, 200


@dataclass(frozen=True)
class Basis:
    """Where `is_mixed`, the new columns are (X - origin) @ mixes. The others are those of X.

    Attributes
    ----------
    mixes : sparse and square, with the identity's columns where nothing is mixed.
    origin, spread : an ordinary row, and how far other ordinary rows lie from it in each column.
    """

    mixes: Any
    is_mixed: Array
    origin: Array
    spread: Array

    @staticmethod
    def about(sample: Array) -> "Basis":
        """The columns as they are, given a few dense rows."""
        d = sample.shape[1]
        return Basis(sparse.csr_array(sparse.identity(d)), np.zeros(d, bool), *_ordinary(sample))

    def then(self, step: "Basis") -> "Basis":
        """With a further step, which mixes this basis's columns."""
        return replace(self, mixes=self.mixes @ step.mixes, is_mixed=self.is_mixed | step.is_mixed)

    def step(self, replaced: Array, less: Any) -> "Basis":
        """The step that takes from each `replaced` column the mix of columns in a column of `less`."""
        d, less = len(self.origin), sparse.coo_array(less)
        mixes = sparse.identity(d) - sparse.coo_array((less.data, (less.row, replaced[less.col])), (d, d))
        is_mixed = np.isin(np.arange(d), replaced)
        return Basis(sparse.csr_array(mixes), is_mixed, self.origin * ~self.is_mixed, self.spread)

    def among(self, columns: Array, d: int) -> "Basis":
        """The same for d columns, of which this basis's are these."""
        placed = sparse.csr_array(
            (np.ones(len(columns)), (columns, np.arange(len(columns)))), (d, len(columns))
        )
        whole = replace(
            Basis.about(np.zeros((1, d))), origin=placed @ self.origin, spread=placed @ self.spread
        )
        less = placed @ sparse.csr_array(sparse.identity(len(columns)) - self.mixes)
        return whole.step(columns[self.is_mixed], less[:, np.flatnonzero(self.is_mixed)])

    def rows(self, X: Rows) -> Rows:
        """X in this basis, in float64. Each value is `_settled`."""
        mixed = np.flatnonzero(self.is_mixed)
        used = np.unique(self.mixes[:, mixed].nonzero()[0])
        mixes, origin, (eps, faint) = self.mixes[used][:, mixed], self.origin[used], _rounding(X)
        least, at_zero = (eps * abs(origin) + faint * self.spread[used]) @ abs(mixes), -origin @ mixes

        def mixed_with_noise(part: Rows, moved: Rows) -> tuple[Rows, Rows]:
            return moved @ mixes, (eps * abs(part) + faint * abs(moved)) @ abs(mixes)

        if sparse.issparse(X):
            X = sparse.csr_array(X, dtype=np.float64)
            part, ones = X[:, used], sparse.csr_array(np.ones((X.shape[0], 1)))
            Z, noises = mixed_with_noise(part, part - ones @ sparse.csr_array(origin[None]))
            both, sure = (Z + 1j * noises).tocoo(), np.zeros(len(mixed))  # On one pattern of entries.
            values, noise = both.data.real, both.data.imag + least[both.col]
            np.maximum.at(sure, both.col, abs(values) * (abs(values) > noise))
            values = _settled(values, noise, sure[both.col], at_zero[both.col])
            placed = sparse.csr_array((values, (both.row, mixed[both.col])), X.shape)
            return sparse.csr_array(X @ sparse.diags(1.0 * ~self.is_mixed) + placed)
        out, mixes = X.astype(np.float64, order="C"), mixes.toarray() if len(used) < 200 else mixes

        def task(span: slice) -> None:
            part = out[span].take(used, 1)
            Z, noise = mixed_with_noise(part, part - origin)
            noise, size = noise + least, abs(Z)
            out[span, mixed] = _settled(Z, noise, (size * (size > noise)).max(axis=0), at_zero)

        threads.run(task, threads.spans(len(out), max(256, _TILE // len(used))))
        return out

    def points(self, Z: Array) -> Array:
        """The inverse of `rows`, for a few dense rows."""
        return self.origin + self.covectors(Z - self.origin * ~self.is_mixed)

    def covectors(self, V: Array) -> Array:
        """V times the inverse of the mixes."""
        return splu(self.mixes.T.tocsc()).solve(V.T).T

    def to_raw(self, planes: Array) -> Array:
        """The rows (w0, w) that give on X the scores that these give on its rows in this basis."""
        W = planes[:, 1:].copy()
        # Weights that a row of equal values must cancel go on one grid, on which their sum is exact.
        summed = np.unique((self.mixes == -1).nonzero()[1])
        grid = 2 * np.spacing(abs(W[:, summed]).sum(axis=1, keepdims=True))
        W[:, summed] = np.round(W[:, summed] / grid) * grid
        raw = (W * self.is_mixed) @ self.mixes.T + W * ~self.is_mixed
        far = np.flatnonzero(self.origin)
        origin = np.append((self.origin * ~self.is_mixed)[far], -self.origin[far])
        shifts = [_exact_dot(origin, w) for w in np.hstack([W[:, far], raw[:, far]])]
        return np.column_stack([planes[:, 0] + shifts, raw])

    def from_raw(self, planes: Array) -> Array:
        """The inverse of `to_raw`."""
        W = splu(self.mixes.tocsc()).solve(planes[:, 1:].T).T
        moved = np.column_stack([planes[:, 0], W])
        moved[:, 0] += planes[:, 0] - self.to_raw(moved)[:, 0]
        return moved


@dataclass(frozen=True)
class Mixing:
    """The columns of a basis, times `turn`, which makes |w| the same in the new columns as in the old."""

    basis: Basis
    turn: Any = None

    def keeping_lengths(self, X: Rows, weights: Array) -> "Mixing":
        """With the turn that a penalty on |w| needs. A sample of the rows will do."""
        mixes = self.basis.mixes
        used = np.unique(mixes[:, np.flatnonzero(self.basis.is_mixed)].nonzero()[0])
        scale = Design.of(self.rows(X)[:, used]).standardised(weights).scale
        _, sizes, axes = np.linalg.svd(mixes[used][:, used].toarray() / scale)
        turn = sparse.lil_array(sparse.identity(X.shape[1]))
        turn[np.ix_(used, used)] = axes.T / scale[:, None] / np.maximum(sizes, 1e-16 * sizes[0])
        return replace(self, turn=turn.tocsr())

    def rows(self, X: Rows) -> Rows:
        rows = self.basis.rows(X)
        rows = rows if self.turn is None else rows @ self.turn
        return rows.sorted_indices() if sparse.issparse(rows) else rows

    def to_raw(self, planes: Array) -> Array:
        """The rows (w0, w) that give on X the scores that these give on `rows(X)`."""
        if self.turn is not None:
            planes = np.column_stack([planes[:, 0], planes[:, 1:] @ self.turn.T])
        return self.basis.to_raw(planes)


def sample_of(X: Rows) -> Array:
    """A few of the rows, dense."""
    count = min(X.shape[0], _SAMPLE)
    rows = X[np.arange(count) * X.shape[0] // count]
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, np.float64)


def far_rows(X: Rows, fewest: int = 1) -> Array:
    """The rows with at least so many wild cells, in columns that have ordinary values too."""
    design = Design.of(X).centred()
    if (wild := design.wild) is None:
        return np.zeros(0, np.intp)
    # A column of large values and zeros, or of large values and its centre, is only in other units.
    used = np.ravel((X != 0).sum(axis=0))
    used = used if design.is_sparse else np.minimum(used, (design.centre != X).sum(axis=0))
    has_others = used > np.bincount(wild.col, minlength=X.shape[1])
    return np.flatnonzero(np.bincount(wild.row[has_others[wild.col]]) >= fewest)


def ordinary_rows(X: Rows, labels: Array) -> Array | None:
    """All but the rows with several fill values. None if no row has them, or if most of a class's rows do."""
    far = far_rows(X, fewest=2)
    counts = np.bincount(labels[far])
    if not len(far) or (2 * counts > np.bincount(labels)[: len(counts)]).any():
        return None
    return np.delete(np.arange(len(labels)), far)


def full_columns(X: Rows) -> Array:
    """The columns of sparse X that are mostly stored, if they are several, and few enough to fill in."""
    full = np.flatnonzero(np.bincount(X.indices) > X.shape[0] / 2) if sparse.issparse(X) else np.arange(0)
    return full if 1 < len(full) <= min(_MOST_FULL, X.shape[0] / 2) else full[:0]


def of_fill_rows(X: Rows) -> Basis | None:
    """The basis in which no row holds the same wild value twice."""
    if not len(far := far_rows(X)) or (wild := Design.of(X).wild) is None:
        return None
    d, cells = X.shape[1], sparse.csr_array(wild)[far]
    basis = Basis.about(np.zeros((1, d)))
    uses = np.bincount(X.indices, minlength=d) if sparse.issparse(X) else np.zeros(d)
    for _ in range(_MOST_FILL_ROWS):
        rows, columns, values = sparse.find(cells)
        # The largest repeated value goes first, and stays in the emptiest column, so sparse rows stay sparse.
        order = np.lexsort((uses[columns], rows, -abs(values)))
        rows, columns, values = rows[order], columns[order], values[order]
        if not len(repeats := np.flatnonzero((np.diff(rows) == 0) & (np.diff(abs(values)) == 0))):
            break
        first = repeats[0]
        others = np.flatnonzero((rows == rows[first]) & (abs(values) == abs(values[first])))[1:]
        places = np.full(len(others), columns[first]), np.arange(len(others))
        step = basis.step(columns[others], sparse.coo_array((values[others] / values[first], places)))
        basis, cells = (
            basis.then(step),
            cells @ step.mixes @ sparse.diags(1.0 * (np.arange(d) != columns[first])),
        )
    return basis if basis.is_mixed.any() else None


def rows_that_vary(X: Rows, w: Array, others: Array) -> int:
    """How many rows of X, and of a few dense `others`, differ in x.w by more than rounding."""
    origin, spread = _ordinary(np.vstack([sample_of(X), others]))
    eps, faint = _rounding(X)
    least = (eps * abs(origin) + faint * spread) @ abs(w)
    about = np.zeros(len(w)) if sparse.issparse(X) else origin
    level, noise = (origin - about) @ w, least + faint * abs(origin - about) @ abs(w)

    def task(block: Block, _: slice) -> int:
        block.multiply(w, scores := np.empty(block.shape[0]))
        return _count_varied(block.rows, scores, w, about, (level, noise, eps, faint))

    moved = others - origin
    is_varied = abs(moved @ w) > least + (eps * abs(others) + faint * abs(moved)) @ abs(w)
    return int(Design.of(X).about(about).sum_blocks(task) + is_varied.sum())


@fast_jit
def _count_varied(rows: Any, scores: Array, w: Array, about: Array, bounds: Any) -> int:
    """The rows are X - about, and the scores are theirs."""
    level, least, eps, faint = bounds
    count = 0
    for i in range(len(scores)):
        distance, noise = abs(scores[i] - level), least
        if distance > least:
            start, stop = row_span(rows, i)
            for place in range(start, stop):
                column, value = row_entry(rows, i, place)
                noise += (eps * abs(value + about[column]) + faint * abs(value)) * abs(w[column])
            count += distance > noise
    return count


def _settled(values: Array, noise: Array, sure: Array, at_zero: Array) -> Array:
    """`noise` bounds the rounding in each value, and `sure` is its column's largest value beyond that.

    A column with no sure value is collinear, and becomes 0. In the others, noise that dwarfs the column comes
    of fill values, which are taken to cancel: the row gets what a row of zeros would.
    """
    is_lost = noise >= sure
    if not is_lost.any():
        return values
    return np.where(is_lost & (abs(values) <= noise), at_zero * (abs(at_zero) <= noise) * (sure > 0), values)


def _ordinary(sample: Array) -> tuple[Array, Array]:
    """The smallest of some rows, and the distance from it of the nearer ones. Fill values sway neither."""
    origin = sample[np.log1p(abs(sample)).sum(axis=1).argmin()]
    return origin, np.sort(abs(sample - origin), axis=0)[len(sample) // 5]


def _rounding(X: Rows) -> tuple[float, float]:
    """What rounding may do to a value, as shares of its size and of its distance from the origin."""
    eps = float(np.finfo(X.dtype if X.dtype.kind == "f" else np.float64).eps)
    return eps, max(_FAINTEST, 8 * eps)


def _exact_dot(a: Array, b: Array) -> float:
    """Each factor is split into halves whose products are exact."""
    halves = [(high := (big := 134217729.0 * v) - (big - v), v - high) for v in (a, b)]
    return fsum(np.concatenate([p * q for p in halves[0] for q in halves[1]]).tolist())
