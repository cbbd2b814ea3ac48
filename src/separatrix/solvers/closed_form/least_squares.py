"""Weighted least squares with a free intercept: min sum of weight * (w0 + w.z - t)^2 + ridge * |w|^2.

Where many w do equally well, the one chosen is the shortest on standardised columns, or bounded ones
for words, so that it doesn't depend on their units. The smaller of the two Gram matrices is factorised
once. Sparse data too large for either is solved by conjugate gradients, until the gradient has fallen to
1e-8 of its first. With a ridge, it is the problem of scikit-learn's RidgeClassifier.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.matrix import threads
from separatrix.matrix.basis import Basis
from separatrix.matrix.columns import Columns
from separatrix.matrix.design import Design
from separatrix.matrix.scatter import ClassSums, centred
from separatrix.matrix.types import Array, Rows
from separatrix.solvers import costs
from separatrix.solvers.closed_form.pseudoinverse import Pseudoinverse, finite_squares
from separatrix.solvers.elimination import Passes, Resolved, in_memory, is_sound, resolved, without_scatter
from separatrix.solvers.linear_systems import conjugate_gradients
from separatrix.solvers.monitor import Monitor
from separatrix.solvers.result import Convergence, report

_TOLERANCES = 1e-8, 1e-12  # Of conjugate gradients: the gradient's length, as a share of its first.
_MOST_STEPS = 20_000
_SOUND_PIVOT = 1e-7


def by_class(passes: Passes, first: Resolved, targets: Array, ridge: float) -> Array:
    """One row (w0, w) for each row of `targets`, which gives t for each class. `first` has the rows' sums."""
    planes, is_sure = _from_sums(first.sums, targets, ridge)
    if is_sure or (basis := (found := resolved(passes, first)).basis) is None:
        return planes
    penalty = ridge * (basis.mixes.T @ basis.mixes).toarray() if ridge else 0.0
    return basis.to_raw(_from_sums(found.sums, targets, penalty)[0])


def _from_sums(sums: ClassSums, targets: Array, ridge: float | Array) -> tuple[Array, bool]:
    (mean, offsets), total = centred(sums.counts, sums.means), sums.counts.sum()
    weighted = sums.counts[:, None] * offsets
    scatter = sums.within.sum(axis=0) + offsets.T @ weighted
    columns = _Columns(scatter, ridge)
    W = columns.solve(weighted.T @ targets.T)
    planes = np.column_stack([targets @ sums.counts / total - mean @ W, W.T])
    return planes, is_sound(columns.inverse, mean, scatter.diagonal() / total)


class LeastSquares:
    """Factorised once for a design's rows and weights, which may be 0, then solved for any targets.

    Where the design's columns are those of a basis, the ridge is on `mixes` times w.
    """

    def __init__(
        self,
        design: Design,
        weights: Array,
        ridge: float = 0.0,
        monitor: Monitor | None = None,
        mixes: Any = None,
    ) -> None:
        self._mixes = mixes if ridge else None
        self._weights, self._total, self._monitor = weights, weights.sum(), monitor or Monitor()
        mean, variance = design.moments(weights) if ridge else _moments(design, weights)
        self._mean = (mean - design.centre) / design.scale
        self._method: _Columns | _Rows | None = None
        # The work is done on columns of equal length; `_units` takes its w back to the design's units.
        lengths = np.sqrt(self._total * variance + ridge * design.scale**2)
        if ridge and costs.factorises_rows(design.shape):
            # The ridge leaves the rows to the longest columns. Magnifying others slows conjugate gradients.
            lengths = np.maximum(lengths, np.sort(lengths)[-design.shape[0]])
        scale = np.where(variance > 0, lengths, np.inf) if self._mixes is None else lengths
        is_factorised = costs.least_squares_factorises(design, ridge)
        if is_factorised and costs.factorises_rows(design.shape) and self._mixes is None:
            # Products of rows need the penalty to be the same on every column.
            even = np.where(variance > 0, design.scale, np.inf) if ridge else scale
            rows = _Rows(design.about(mean, even), weights, ridge)
            # Units too far apart drown the ridge and the small columns in those products.
            if not ridge or rows.is_sound:
                self._method, scale = rows, even
        self._design, self._units = design.about(mean, scale), design.scale / scale
        self._ridge, self._variance = ridge, variance
        if is_factorised and not costs.factorises_rows(design.shape):
            self._gram = self._design.gram(weights)
            is_plain = self._mixes is None
            penalty = ridge * self._units**2 if is_plain else self._penalised(np.eye(len(mean)))
            self._method = _Columns(self._gram, penalty)

    def better_basis(self, X: Rows) -> Basis | None:
        """A basis for X, the design's rows, if this one loses digits."""
        if not isinstance(self._method, _Columns):
            return without_scatter(X, self._weights)
        mean, scale = self._design.centre, np.where(self._variance > 0, self._design.scale, 0)
        if is_sound(self._method.inverse, mean, self._variance):
            return None
        sums = ClassSums(np.array([self._total]), mean[None], (self._gram * scale * scale[:, None])[None])
        return resolved(in_memory(X, np.zeros(X.shape[0], np.intp), self._weights), Resolved(sums)).basis

    def _penalised(self, W: Array) -> Array:
        """The ridge's part of the Hessian, times W."""
        W = (self._units * W.T).T
        W = W if self._mixes is None else self._mixes.T @ (self._mixes @ W)
        return self._ridge * (self._units * W.T).T

    def solve(self, targets: Array, sums: Array | None = None) -> tuple[Array, list[Convergence]]:
        """One row (w0, w) for each column of `targets`, and a report on each if the method iterates.

        `sums`, those of weight * target * (1, row) on a centred design, may save a pass over the rows.
        """
        level = (self._weights @ targets if sums is None else sums[0]) / self._total
        reports: list[Convergence] = []
        if isinstance(self._method, _Rows):
            W = self._method.solve(targets - level)
        elif isinstance(self._method, _Columns) and sums is not None:
            W = self._method.solve(self._units[:, None] * (sums[1:] - self._mean[:, None] * sums[0]))
        elif isinstance(self._method, _Columns):
            residuals = self._weights[:, None] * (targets - level)
            W = self._method.solve(self._design.multiply_transposed(residuals))
        else:
            solved = threads.run(self._iterate, list((targets - level).T))
            W, reports = np.column_stack([w for w, _ in solved]), [ending for _, ending in solved]
        W = W * self._units[:, None]
        return np.column_stack([level - self._mean @ W, W.T]), reports

    @property
    def least_pivot(self) -> float:
        """The least share of a column's variance that others leave unexplained; 1 if it isn't known."""
        return self._method.inverse.least_pivot if isinstance(self._method, _Columns) else 1.0

    def whitening(self) -> Array:
        """The mixes of the design's columns, one a column, that are uncorrelated and have variance 1."""
        assert isinstance(self._method, _Columns)
        mixes = (
            np.sqrt(self._total) * self._units[:, None] * self._method.factors * self._method.inverse.root()
        )
        return mixes[:, mixes.any(axis=0)]

    def _iterate(self, target: Array) -> tuple[Array, Convergence]:
        design, weights, steps = self._design, self._weights, 0

        def curved(w: Array) -> Array:
            nonlocal steps
            steps += 1
            self._monitor.out_of_time(steps, float("nan"))
            return design.multiply_transposed(weights * design.multiply(w)) + self._penalised(w)

        products = design.multiply_transposed(weights * target)
        w, gradient = np.zeros(len(products)), -products
        for tolerance in _TOLERANCES:
            accuracy, before = tolerance * np.linalg.norm(products) / (np.linalg.norm(gradient) or 1), steps
            w -= conjugate_gradients(curved, np.copy, gradient, float(accuracy), lambda: False, _MOST_STEPS)
            failed = steps - before == _MOST_STEPS
            objective = weights @ (design.multiply(w) - target) ** 2 + w @ self._penalised(w)
            gradient = curved(w) - products
            # The gap is at most this over the ridge. Unequal units can leave it wide under a short gradient.
            square = np.sum((gradient / np.where(self._units > 0, self._units, np.inf)) ** 2)
            if failed or not self._ridge or square <= _TOLERANCES[0] * self._ridge * objective:
                break
        ending = report(
            "iteration limit" if failed else "optimal", objective, float(np.sum(gradient**2)), steps
        )
        advice = "The columns are too nearly dependent for conjugate gradients. Add a ridge with alpha."
        return w, replace(ending, advice=advice if failed else "", measure="squared gradient")


def _moments(design: Design, weights: Array) -> tuple[Array, Array]:
    """The mean, and the square of the scale on which the shortest w is chosen."""
    columns = Columns.of(design, weights, needs_extremes=False)
    if costs.factorises_rows(design.shape) and columns.are_words:
        return columns.mean, np.where(columns.variance > 0, columns.bounded() ** 2, 0)
    return columns.mean, columns.variance


class _Columns:
    """The normal equations, given the scatter about the mean. The ridge is a number, diagonal or matrix."""

    def __init__(self, scatter: Array, ridge: float | Array) -> None:
        if np.ndim(ridge) == 2:
            scatter, ridge = scatter + ridge, 0.0
        squares = finite_squares(scatter.diagonal())
        self.factors = 1 / np.sqrt(np.where(squares > 0, squares + ridge, np.inf))[:, None]
        scaled = scatter * self.factors * self.factors.T
        np.fill_diagonal(scaled, 1)
        self.inverse = Pseudoinverse(scaled)

    def solve(self, products: Array) -> Array:
        return self.factors * self.inverse.solve(self.factors * products)


class _Rows:
    """The dual equations: w is a combination of the centred rows."""

    def __init__(self, design: Design, weights: Array, ridge: float) -> None:
        self._design, self._roots = design, np.sqrt(weights)[:, None]
        gram = design.row_gram()
        gram *= self._roots
        gram *= self._roots.T
        # Centring empties the direction of the roots. No target has a part along it, so fill it in.
        gram += gram.diagonal().max() / weights.sum() * self._roots * self._roots.T
        gram.flat[:: len(gram) + 1] += ridge
        self._inverse = Pseudoinverse(gram)
        self.is_sound = self._inverse.rank == len(gram) and self._inverse.least_pivot > _SOUND_PIVOT

    def solve(self, targets: Array) -> Array:
        return self._design.multiply_transposed(self._roots * self._inverse.solve(self._roots * targets))
