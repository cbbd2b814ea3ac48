"""Wild cells clipped to where solvers can work with them, and the way back.

A huge value either leaves its row far on its own side, or forces the weights that meet it to be about 0.
A value that is merely large does the same, to within the ratio of the ordinary values to it. So a problem
is solved with the wild cells clipped, and the answer adjusted. Callers must check that on the true rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lstsq
from scipy.sparse.csgraph import connected_components

from separatrix.matrix.design import Design
from separatrix.matrix.magnitudes import GAP, cells_beyond
from separatrix.matrix.types import Array

_EPS = np.finfo(float).eps
_MOST_VALUES = 5e7  # In the patches, which are filled in.
_NEGLIGIBLE = 1e-9  # In a score.
_MOST_MATCHED = 200
_HEADROOM = 1e3  # How far above the others a still larger value stays.


@dataclass(frozen=True)
class _Patch:
    """Wild cells that are linked by shared rows and columns, times z. Patches share no rounding."""

    rows: Array
    columns: Array
    sizes: Array
    true: Array
    clipped: Array

    def weights(self, w: Array, error: float) -> Array:
        """The nearest weights that give no true row less than `w` gives it clipped.

        That holds even if scores are out by `error` of their terms, unless rows are held from both sides.
        """
        found, wanted, is_held, worst = w, self.clipped @ w, np.zeros(len(self.rows), bool), np.inf
        while True:  # Each turn holds more rows, or gains about 15 digits.
            rounding = error * (abs(self.true) @ abs(found))
            lack = wanted - self.true @ found + rounding
            is_new = (lack > _NEGLIGIBLE) & ~is_held
            if not is_new.any() and not _NEGLIGIBLE < lack.max() < worst / 2:
                return self.weights(w, 0) if error and lack.max() > _NEGLIGIBLE else found
            is_held, worst = is_held | is_new, np.inf if is_new.any() else lack.max()
            found = (
                found + _shortest(self.true[is_held] / self.sizes, (lack + rounding)[is_held]) / self.sizes
            )


@dataclass(frozen=True)
class Clipping:
    """`design` is the true one with its wild cells clipped."""

    design: Design
    ordinary: Design  # With 0 for the wild cells.
    _sizes: Array
    _signs: Array
    _patches: list[_Patch]

    def restored(self, plane: Array) -> Array:
        """The plane (w0, w) for the true rows."""
        w = plane[1:] / self.design.scale
        for patch in self._patches:
            w[patch.columns] = patch.weights(w[patch.columns], (len(w) + 2) * _EPS)
        return np.append(plane[0], w * self.design.scale)

    def restored_planes(self, coef: Array, labels: Array) -> Array:
        """The nearest (k, d) weights that give each true row the leads that it had clipped. Zeros stay 0."""
        coef, classes = coef.copy(), np.eye(max(2, len(coef)))[:, int(len(coef) == 1) :]
        for patch in self._patches:
            lines, places = coef[:, patch.columns].nonzero()
            pairs, others = (labels[patch.rows, None] != np.arange(len(classes))).nonzero()
            rows, columns = patch.rows[pairs], patch.columns[places]
            signs = (classes[labels[rows]] - classes[others])[:, lines] * self._signs[rows, None]
            true, clipped = (cells[np.ix_(pairs, places)] * signs for cells in (patch.true, patch.clipped))
            leads = _Patch(rows, columns, patch.sizes[places], true, clipped)
            coef[lines, columns] = leads.weights(coef[lines, columns], (len(columns) + 2) * _EPS)
        return coef

    def restored_alphas(self, alphas: Array, caps: Array) -> Array:
        """Alphas for the true rows with nearly the same sums of z alpha (1, x)."""
        signs, own, room = self._signs, alphas.copy(), np.clip(caps - alphas, 0, alphas)
        for patch in self._patches:
            part = alphas[patch.rows]
            # A row with no alpha may have to take over from a lesser one, so each starts with a trace.
            start = np.maximum(part, 1e-9 * (part @ abs(patch.clipped)).max() / abs(patch.true).max(axis=1))
            own[patch.rows] = matched(start, patch.true, part @ patch.clipped, caps[patch.rows])
            room[patch.rows] = 0
        # That moved the sums over those rows' other cells, which matters in large columns. Free rows make up.
        change, free = signs * (alphas - own), np.flatnonzero(room)
        sizes = self._sizes
        large = np.flatnonzero((abs(change).sum() * sizes) ** 2 > 1e-7 * alphas.sum())
        large = np.sort(large[np.argsort(-sizes[large])[:_MOST_MATCHED]])
        if len(large) and len(free):
            roots, rows = np.sqrt(room[free]), self.ordinary.take(free).of_columns(large).dense(ones=True)
            lack = np.append(change.sum(), self.ordinary.multiply_transposed(change)[large])
            rows[:, 0], lack[0] = 1e3 * sizes.max(), 1e3 * sizes.max() * lack[0]  # Balance comes first.
            steps = lstsq(rows.T * roots, lack, 1e-14, lapack_driver="gelsy")[0]
            own[free] = np.clip(own[free] + signs[free] * roots * steps, 0, caps[free])
        return own


def among_others(design: Design) -> Any:
    """The wild cells, or None, without those of columns that hold nothing else: they are in other units."""
    if (wild := design.wild) is None:
        return None
    is_kept = design.with_cells(wild, 0).moments()[1][wild.col] > 0
    places = wild.row[is_kept], wild.col[is_kept]
    return sparse.coo_array((wild.data[is_kept], places), wild.shape) if is_kept.any() else None


def rows_beyond(design: Design, limits: Array) -> Array:
    """The rows that have a cell beyond its column's limit, in the terms of `Design.sizes`."""
    return np.unique(cells_beyond(design.block.rows, np.arange(design.shape[0]), limits)[0])


def matched(alphas: Array, A: Array, wanted: Array | float, caps: Array | float) -> Array:
    """The nearest alphas between 0 and `caps` with alphas @ A = wanted, each column to its own rounding."""
    for _ in range(20):
        lack = wanted - alphas @ A
        lack[abs(lack) < 2 * _EPS * (alphas @ abs(A))] = 0
        if not lack.any():
            break
        room = np.minimum(caps - alphas, alphas)
        alphas = np.clip(alphas + room * _shortest(A.T * room, lack), 1e-14 * alphas, caps)
    return alphas


def clippings(design: Design, signs: Array, limit: float = GAP, least: float = 0) -> Iterator[Clipping]:
    """Ways to clip the wild cells to `limit` times their column's size, or `least`. Ordinary data has none.

    The first keeps the proportions within a patch. Where fill values differ, one that keeps them just within
    each row, or each column, may serve instead.
    """
    if (wild := design.wild) is None:
        return
    rows, lines = np.unique(wild.row, return_inverse=True)
    columns, places = np.unique(wild.col, return_inverse=True)
    links = sparse.coo_array(
        (np.ones(wild.nnz), (lines, len(rows) + places)), (len(rows) + len(columns),) * 2
    )
    count, parts = connected_components(links, directed=False)
    if np.bincount(parts[: len(rows)]) @ np.bincount(parts[len(rows) :]) > _MOST_VALUES:
        return
    order = np.argsort(parts[lines], kind="stable")
    members = np.split(order, np.searchsorted(parts[lines][order], np.arange(1, count)))
    units = np.maximum(design.sizes, least)
    ratios = signs[wild.row] * wild.data / units[wild.col]
    by_row, ordinary = _largest(abs(ratios), lines), design.with_cells(wild, 0)
    tried: list[Array] = []
    for sizes, groups in (by_row, parts[lines]), (by_row, lines), (abs(ratios), places):
        levels = np.maximum(_level(np.copysign(sizes, ratios), groups), sizes / _HEADROOM)
        values = wild.data * np.minimum(1, limit / levels)
        if not any(np.allclose(values, other) for other in tried):
            tried.append(values)
            patches = [_patch(wild, cells, values, signs, units) for cells in members]
            yield Clipping(design.with_cells(wild, values), ordinary, design.sizes, signs, patches)


def _largest(values: Array, groups: Array) -> Array:
    """For each value, the largest in its group."""
    largest = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(largest, groups, values)
    return largest[groups]


def _level(values: Array, groups: Array) -> Array:
    """The magnitude that sets a weight: the largest that is opposed by one as large, or else the least."""
    opposed = np.minimum(_largest(values, groups), _largest(-values, groups))
    return np.maximum(opposed, -_largest(-abs(values), groups))


def _patch(wild: Any, cells: Array, values: Array, signs: Array, sizes: Array) -> _Patch:
    rows, lines = np.unique(wild.row[cells], return_inverse=True)
    columns, places = np.unique(wild.col[cells], return_inverse=True)
    both = np.zeros((2, len(rows), len(columns)))
    both[:, lines, places] = wild.data[cells], values[cells]
    return _Patch(rows, columns, sizes[columns], *(both * signs[rows, None]))


def _shortest(A: Array, b: Array) -> Array:
    """The shortest x with A x nearest b. Where equations can differ in direction, they count alike."""
    units = abs(A).max(axis=1 if A.shape[1] > 1 else None, keepdims=True)
    units[units == 0] = 1
    return lstsq(A / units, b / units[:, 0], 1e-12, check_finite=False, lapack_driver="gelsy")[0]
